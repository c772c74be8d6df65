"""The token-level loss along the length of junk, and the overlong remedies along the limit."""

from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from grpo_edu.algorithms import RECIPES, dapo_loss
from grpo_edu.course.bases import base_folder
from grpo_edu.course.chapters.dapo.bases import JUNK
from grpo_edu.course.evidence import Correction
from grpo_edu.course.experiments import Experiment
from grpo_edu.tasks import Task, digit_sum
from grpo_edu.training import Run, sample_groups
from grpo_edu.training.metrics import Step
from grpo_edu.training.rollouts import flat

# No KL penalty, as in DAPO. With GRPO's clip range, `dapo_loss` differs only in its average.
SEQUENCE_MEAN = replace(RECIPES["grpo"], beta=0.0)
TOKEN_MEAN = replace(SEQUENCE_MEAN, loss=partial(dapo_loss, eps_high=0.2))
MASKING = replace(TOKEN_MEAN, mask_truncated=True)
SOFT_PENALTY = replace(TOKEN_MEAN, overlong_buffer=0.2)
ROOM = 64  # enough for anything that the base writes, but junk
AVERAGES = {"per-sequence mean": SEQUENCE_MEAN, "token-level loss": TOKEN_MEAN}
JUNK_LIMITS = (24, 32, 48, 64)  # junk runs to the limit, and any sum of 3 digits fits in 24
REMEDIES = {"neither": TOKEN_MEAN, "masking": MASKING, "soft penalty": SOFT_PENALTY}
LIMITS = (64, 33, 24, 12)
SHARED = {"model": base_folder("long_winded"), "measure_kl": False, "eval_samples": 1}


def log_junk(step: Step) -> dict[str, float]:
    return {"junk": fmean(JUNK in rollout.text for rollout in flat(step.sampled))}


def junk_arms() -> dict[str, dict[str, Any]]:
    shared = {**SHARED, "task": digit_sum(3), "on_step": log_junk}
    return {
        f"{method}, {limit}": {"recipe": recipe, "max_length": limit, **shared}
        for method, recipe in AVERAGES.items()
        for limit in JUNK_LIMITS
    }


def measure_junk(run: Run) -> dict[str, float]:
    return {"junk": fmean(row["junk"] for row in run.history[-5:])}


def longer_when_held_out(limit: int) -> Task:
    """Sums of 3 or 4 digits to train on, and of 5 to be tested on."""
    return replace(digit_sum((3, 4)), held_out=digit_sum(5).held_out[:120], max_length=limit)


def limit_arms() -> dict[str, dict[str, Any]]:
    return {
        f"{method}, {limit}": {"recipe": recipe, "task": longer_when_held_out(limit), **SHARED}
        for method, recipe in REMEDIES.items()
        for limit in LIMITS
    }


def measure_with_room(run: Run) -> dict[str, float]:
    seed = run.config["settings"]["seed"]
    groups = sample_groups(run.policy, longer_when_held_out(ROOM), group_size=2, seed=seed)
    return {"accuracy_with_room": fmean(rollout.score.correct for rollout in flat(groups))}


EXPERIMENTS = [
    Experiment(
        "junk_length",
        junk_arms,
        completions=960,
        measure=measure_junk,
        learning_rates=(5e-4, 1e-3, 2e-3),
        tune_at="24",
        columns=("junk",),
    ),
    Experiment(
        "length_limit",
        limit_arms,
        completions=1280,
        measure=measure_with_room,
        seeds=tuple(range(10, 20)),
        learning_rates=(3e-4, 5e-4, 1e-3),
        tuning_seeds=(100, 101, 102, 103),
        tune_at="neither, 64",  # a lower rate of its own would protect scratchpads, as masking does
        columns=("truncated", "length"),
    ),
]

overlong = partial(
    Correction,
    notebook="11_dapo",
    setting="the length limit, in tokens",
    recording="length_limit",
    against="neither",
)
CORRECTIONS = [
    Correction(
        "The token-level loss",
        notebook="11_dapo",
        recording="junk_length",
        symptom="Wrong completions run on into junk",
        setting="the limit that junk runs to, in tokens",
        method="token-level loss",
        against="per-sequence mean",
        key="junk",
        measure="share of completions with junk",
        expected="lower",
        reason="The per-sequence mean removes junk too, but more slowly.",
    ),
    overlong(
        "Overlong masking",
        symptom="Correct derivations are cut off",
        method="masking",
        key="accuracy_with_room",
        measure="held-out accuracy with room to finish",
        reason="It also forgives junk that runs to the limit, which costs a little at 64.",
    ),
    overlong(
        "The soft overlong penalty",
        symptom="Completions end just short of the limit",
        method="soft penalty",
        measure="accuracy on longer sums, at the limit",
        reason="It needs a shorter correct way. At 24 it costs a little, and at 12 it drives "
        "the reasoning out.",
    ),
]
