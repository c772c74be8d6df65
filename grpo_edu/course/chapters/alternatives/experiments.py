"""GRPO, rejection sampling, DPO and on-policy distillation on the maze, and why they rank so.

Each variant takes one thing from a method, or gives it one. All are tuned alike.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from grpo_edu.algorithms import (
    Recipe,
    dead_groups,
    distillation_loss,
    dpo_loss,
    grpo_advantages,
    ppo_loss,
    preference_pairs,
    reinforce_advantages,
    rejection_sampling_loss,
)
from grpo_edu.course.chapters.alternatives.teacher import teacher
from grpo_edu.course.evidence import Claim
from grpo_edu.course.experiments import Experiment
from grpo_edu.tasks import maze

STEPS, PROMPTS = 60, 16
GRPO = Recipe("grpo", grpo_advantages, ppo_loss)
REJECTION = Recipe("rejection sampling", reinforce_advantages, rejection_sampling_loss)
DPO = Recipe("DPO", preference_pairs, dpo_loss)
DISTILLATION = Recipe("distillation", reinforce_advantages, distillation_loss)
COLOURS = {
    "GRPO": "grpo",
    "rejection sampling": "#44AA99",
    "DPO": "#AA4499",
    "distillation": "#DDAA33",
}


def colours_of(labels: Iterable[str]) -> dict[str, str]:
    """A variant takes its method's colour."""
    return {label: COLOURS[label.partition(", ")[0]] for label in labels}


def summed_score_loss(
    logp: Tensor, old_logp: Tensor, advantages: Tensor, mask: Tensor, *, ref_logp: Tensor
) -> Tensor:
    """The teacher's scores, added up to one for the whole completion, as a reward would be."""
    return ppo_loss(logp, old_logp, ((ref_logp - old_logp) * mask).sum(1), mask)


def rewards_of_live_groups(rewards: Tensor) -> Tensor:
    return rewards * ~dead_groups(rewards)[:, None]


def positive_advantages(rewards: Tensor) -> Tensor:
    return grpo_advantages(rewards).clamp(min=0)


def signs_of_pairs(rewards: Tensor) -> Tensor:
    return preference_pairs(rewards).sign()


def methods() -> dict[str, dict[str, Any]]:
    return {
        "GRPO": {"recipe": GRPO},
        "rejection sampling": {"recipe": REJECTION},
        "DPO": {"recipe": DPO},
        "distillation": {"recipe": DISTILLATION, "reference": teacher()},
    }


def variants() -> dict[str, dict[str, Any]]:
    taught = methods()["distillation"]
    return {
        "distillation, one score": taught
        | {"recipe": replace(DISTILLATION, loss=summed_score_loss)},
        "rejection sampling, live groups": {
            "recipe": replace(REJECTION, advantages=rewards_of_live_groups)
        },
        "rejection sampling, offline": {"recipe": REJECTION, "sampler_lag": STEPS},
        "GRPO, positive advantages": {"recipe": replace(GRPO, advantages=positive_advantages)},
        "GRPO, DPO's pairs": {"recipe": replace(GRPO, advantages=signs_of_pairs)},
        "DPO, offline": {"recipe": DPO, "sampler_lag": STEPS},
    }


def arms() -> dict[str, dict[str, Any]]:
    shared = {"task": maze(), "prompts_per_step": PROMPTS, "measure_kl": False, "eval_samples": 8}
    return {label: shared | arm for label, arm in (methods() | variants()).items()}


EXPERIMENTS = [
    Experiment(
        "alternatives",
        arms,
        completions=STEPS * PROMPTS * 8,
        seeds=tuple(range(10)),
        learning_rates=(3e-4, 1e-3, 2e-3, 4e-3),
        columns=(),
    )
]
claim = partial(
    Claim,
    notebook="20_alternatives",
    recording="alternatives",
    key="accuracy",
    measure="held-out accuracy",
    expected="higher",
)
CLAIMS = [
    claim(
        "distillation_wins",
        says="With a good teacher, on-policy distillation beats GRPO",
        arm="distillation",
        against="GRPO",
    ),
    claim(
        "dense_scores",
        says="A score for each token beats their sum",
        arm="distillation",
        against="distillation, one score",
    ),
    claim(
        "grpo_beats_imitation",
        says="GRPO beats rejection sampling",
        arm="GRPO",
        against="rejection sampling",
        reason="The run is short, and a wrong path is mostly good moves.",
    ),
    claim(
        "negative_weights",
        says="GRPO's negative advantages help",
        arm="GRPO",
        against="GRPO, positive advantages",
        reason="Without them it bears a higher rate, and equals rejection sampling.",
    ),
    claim(
        "grpo_beats_dpo",
        says="GRPO beats online DPO",
        arm="GRPO",
        against="DPO",
        reason="On fresh samples and rewards of 0 or 1, their token weights are much alike.",
    ),
    claim(
        "online_dpo",
        says="DPO does better on fresh samples than on the base model's",
        arm="DPO",
        against="DPO, offline",
    ),
]
