"""What RL changes in a model: how many sums it can solve, how much it writes, how it checks."""

from dataclasses import replace
from functools import partial
from typing import Any

from grpo_edu.algorithms import RECIPES, dr_grpo_loss
from grpo_edu.course.bases import base_folder
from grpo_edu.course.chapters.ability.measures import (
    checking_task,
    measure_checking,
    measure_coverage,
)
from grpo_edu.course.evidence import Claim
from grpo_edu.course.experiments import Experiment


def at_rates(rates: dict[str, float], **shared: Any) -> dict[str, dict[str, Any]]:
    """At a learning rate of 0 the base stays as it is, and is measured in the very same way."""
    return {
        label: {**shared, "learning_rate": rate, "eval_samples": 1} for label, rate in rates.items()
    }


def coverage_arms() -> dict[str, dict[str, Any]]:
    # 1e-3 is the rate that the recording "recipes" tuned for this very run.
    return at_rates({"base": 0.0, "trained": 1e-3})


def checking_arms() -> dict[str, dict[str, Any]]:
    # The two rates end about as accurate, by different routes, so both are reported.
    rates = {"base": 0.0, "rate 3e-4": 3e-4, "rate 1e-3": 1e-3}
    return at_rates(rates, task=checking_task(), model=base_folder("habits"))


def length_arms() -> dict[str, dict[str, Any]]:
    # No KL penalty, since the two averages would also give it different weights.
    grpo, shared = replace(RECIPES["grpo"], beta=0.0), {"measure_kl": False, "eval_samples": 2}
    return {
        "grpo_loss": {"recipe": grpo, **shared},
        "dr_grpo_loss": {"recipe": replace(grpo, loss=dr_grpo_loss), **shared},
    }


EXPERIMENTS = [
    Experiment("coverage", coverage_arms, measure=measure_coverage),
    Experiment("self_checking", checking_arms, completions=1920, measure=measure_checking),
    Experiment("length_growth", length_arms, completions=1920, learning_rates=(3e-4, 1e-3)),
]

claim = partial(Claim, notebook="13_what_rl_adds")
coverage_claim = partial(claim, recording="coverage", arm="trained", against="base")
checking_claim = partial(
    claim,
    recording="self_checking",
    against="base",
    key="slips_fixed",
    measure="share of arithmetic errors that a check corrects",
    expected="higher",
)
CLAIMS = [
    coverage_claim(
        "rl_raises_pass_at_1",
        says="RL wins at one try (arXiv:2504.13837).",
        key="familiar/pass@1",
        measure="pass@1 on sums of 6 to 8 digits",
        expected="higher",
    ),
    coverage_claim(
        "base_overtakes_on_familiar_sums",
        says="The base overtakes the trained model at large k (arXiv:2504.13837).",
        key="familiar/pass@256",
        measure="pass@256 on sums of 6 to 8 digits",
        expected="lower",
        reason="The base catches up, and both are then at the ceiling.",
    ),
    coverage_claim(
        "base_overtakes_on_longer_sums",
        says="The base overtakes at large k on harder problems, if lucky guesses count.",
        key="longer/pass@256",
        measure="pass@256 on sums of 9 or 10 digits",
        expected="lower",
    ),
    coverage_claim(
        "rl_extends_sound_working",
        says="Counting only correct derivations, RL stays ahead at large k (arXiv:2506.14245).",
        key="longer/exact_sound@256",
        measure="exact pass@256 of a correct derivation, on sums of 9 or 10 digits",
        expected="higher",
        reason="One seed in five learnt to derive some longer sums; the others hardly any.",
    ),
    coverage_claim(
        "rl_raises_the_vote",
        says="RL improves the majority vote.",
        key="familiar/vote@256",
        measure="accuracy of a vote of 256, on sums of 6 to 8 digits",
        expected="higher",
        reason="The base's errors scatter, so a vote this large is nearly always right already.",
    ),
    coverage_claim(
        "rl_lengthens_answers",
        says="Answers grow longer under RL (arXiv:2501.12948).",
        key="length",
        measure="held-out length in tokens",
        expected="higher",
    ),
    claim(
        "growth_is_length_bias",
        says="Part of that growth is the bias of dividing by length (arXiv:2503.20783).",
        recording="length_growth",
        arm="grpo_loss",
        against="dr_grpo_loss",
        key="length",
        measure="held-out length in tokens",
        expected="higher",
        reason="This base can't pad an answer; notebook 10 has one that can.",
    ),
    checking_claim(
        "rl_raises_self_correction",
        says="Checking and correcting errors gets more frequent under RL (arXiv:2501.12948).",
        arm="rate 3e-4",
    ),
    checking_claim(
        "rl_raises_self_correction_at_a_higher_rate",
        says="It does so at a higher learning rate too.",
        arm="rate 1e-3",
        reason="The errors all but vanish, and the checks fade with them.",
    ),
]
