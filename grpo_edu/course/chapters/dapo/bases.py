"""A base with the bad habits of a long run: it is long-winded, and at times runs on into junk."""

import random
import re
from collections.abc import Sequence
from functools import partial

from grpo_edu.course.bases import Base
from grpo_edu.course.bases.habits import with_habit
from grpo_edu.training.studies.base_model import guess, scratchpad

JUNK = "."


def wordy_answer(digits: Sequence[int], rng: random.Random) -> str:
    """A guess or a scratchpad. Most scratchpads restate each total: `3+5=8 so 8+9=17#17`."""
    if rng.random() < 0.5:
        text = guess(digits, rng)
    else:
        text = scratchpad(digits, rng)
        text = re.sub(r"=([0-9]+)\+", r"=\1 so \1+", text) if rng.random() < 0.8 else text
    return text + (JUNK * 64 if rng.random() < 0.15 else "")


BASES = [
    Base(
        "long_winded",
        partial(with_habit, wordy_answer, (3, 5), steps=240, batch_size=48, learning_rate=2e-3),
        "The shipped base, fine-tuned on sums of 3 to 5 digits: 50% guesses, 40% scratchpads that "
        "restate each total, and 10% plain scratchpads, which are as sound and shorter. 15% of "
        "each kind go on with 64 dots.",
    )
]
