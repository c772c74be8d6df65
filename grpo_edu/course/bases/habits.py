"""Giving the shipped base a habit, by a short fine-tune on sums that are written in one way."""

import random
from collections.abc import Callable, Sequence

from grpo_edu.tasks.built_in.digits import as_problem, draw_digits
from grpo_edu.training import Policy, load_policy
from grpo_edu.training.studies.supervised import fine_tune

Writer = Callable[[Sequence[int], random.Random], str]  # the digits -> a completion


def with_habit(
    write: Writer,
    digits: tuple[int, int],
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
) -> Policy:
    """`digits` is the fewest and the most that a sum may have."""
    policy, rng = load_policy(), random.Random(0)

    def batch(step: int) -> list[tuple[str, str]]:
        sums = [draw_digits(rng, rng.randint(*digits)) for _ in range(batch_size)]
        return [(as_problem(each).prompt, write(each, rng)) for each in sums]

    fine_tune(policy, batch, steps=steps, learning_rate=learning_rate)
    return policy
