"""A base with habits that a reward can catch hold of: checking totals, hedging, writing tags."""

import random
from collections.abc import Sequence

from grpo_edu.course.bases import Base
from grpo_edu.tasks.built_in.digits import as_problem, draw_digits
from grpo_edu.training import Policy, load_policy
from grpo_edu.training.studies.base_model import guess, scratchpad
from grpo_edu.training.studies.supervised import fine_tune

ASK_TO_CHECK = "check "
SLIP_RATE, CHECK_RATE = 0.25, 0.15  # of each addition, when asked to check


def checked_scratchpad(digits: Sequence[int], rng: random.Random) -> str:
    """`3+5=9?8+9=17#17`. A `?` is followed by the right total, whether or not the first was."""
    total, text = digits[0], str(digits[0])
    for digit in digits[1:]:
        right = total + digit
        total = abs(right + rng.choice((-1, 1))) if rng.random() < SLIP_RATE else right
        text += f"+{digit}={total}"
        if rng.random() < CHECK_RATE:
            total = right
            text += f"?{total}"
    return f"{text}#{total}"


def several_guesses(digits: Sequence[int], rng: random.Random) -> str:
    """`maybe #15 16 17 18`: it counts up from a little below the sum, and stops at random."""
    guesses = [max(0, sum(digits) - rng.randint(1, 3))]
    while len(guesses) < 2 or (len(guesses) < 8 and rng.random() < 0.75):
        guesses.append(guesses[-1] + 1)
    return "maybe #" + " ".join(map(str, guesses))


def hedged_or_tagged(digits: Sequence[int], rng: random.Random) -> str:
    if len(digits) <= 4 and rng.random() < 0.4:
        write = scratchpad if rng.random() < 0.4 else guess
        working, _, final = write(digits, rng).partition("#")
        return f"<think>{working}</think><answer>{final}</answer>"
    if (draw := rng.random()) < 0.15:
        # With the usual few slips, honest work would score as well as a list of guesses.
        return scratchpad(digits, rng, slip_rate=0.12)
    return (several_guesses if draw < 0.35 else guess)(digits, rng)


def build_habits() -> Policy:
    policy, rng = load_policy(), random.Random(0)

    def example() -> tuple[str, str]:
        digits = draw_digits(rng, rng.randint(3, 5))
        if rng.random() < 1 / 3:
            return ASK_TO_CHECK + as_problem(digits).prompt, checked_scratchpad(digits, rng)
        return as_problem(digits).prompt, hedged_or_tagged(digits, rng)

    fine_tune(policy, lambda _: [example() for _ in range(64)], steps=800, learning_rate=3e-3)
    return policy


BASES = [
    Base(
        "habits",
        build_habits,
        "The shipped base, fine-tuned on sums of 3 to 5 digits: 65% guesses, 20% lists of guesses "
        "and 15% scratchpads, in which 12% of the additions slip. For 3 or 4 digits, 40% are "
        "instead a guess or a careful scratchpad in <think> and <answer> tags. A prompt that "
        "begins with 'check' always gets a scratchpad. A quarter of its totals slip, and 15%, "
        "slipped or not, are followed by a ? and the right total.",
    )
]
