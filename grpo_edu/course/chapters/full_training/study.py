"""SmolLM2 on `sentences`: GRPO as it comes, its remedies, and other methods."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from grpo_edu.algorithms import RECIPES, dapo_loss
from grpo_edu.course.chapters.alternatives.experiments import REJECTION
from grpo_edu.course.experiments.studies import Study
from grpo_edu.course.experiments.text_measures import frozen, perplexity, quality
from grpo_edu.tasks import sentences
from grpo_edu.tasks.built_in.sentences import follows_rules, with_the_held_out_rule, words_of
from grpo_edu.training import Policy, Run, sample_groups
from grpo_edu.training.rollouts import Rollout, flat
from grpo_edu.training.runs.defaults import CPU_MODEL
from grpo_edu.training.sampling.policy_sampler import PolicySampler

SETTINGS = {"model": CPU_MODEL, "steps": None, "max_completions": 2560, "warmup_steps": 2}
NO_KL = replace(RECIPES["grpo"], beta=0.0)


def frame_of(rollout: Rollout) -> str:
    """The completion's words, with those that the prompt asked for blanked."""
    given = {str(word).lower() for word in rollout.problem.answer.values()} - {"the"}
    return " ".join("_" if word in given else word for word in words_of(rollout.text))


def measure(run: Run) -> dict[str, Any]:
    """On 2 samples of each held-out prompt, and 4 of each with the held-out rule.

    `first_groups` has the completions of one prompt from each step of training.
    """
    assert run.policy is not None
    task, seed = sentences(), run.config["settings"]["seed"]
    rollouts = flat(sample_groups(run.policy, task, group_size=2, seed=seed))
    new = flat(sample_groups(run.policy, task, with_the_held_out_rule(), group_size=4, seed=seed))
    return {
        "held_out_rule": fmean(rollout.score.correct for rollout in new),
        "distinct_frames": len(set(map(frame_of, rollouts))) / len(rollouts),
        **quality(run.policy, [rollout.text for rollout in rollouts]),
        "texts": [[r.problem.answer, r.text, r.score.correct] for r in rollouts + new],
        "first_groups": [_first_group(lines) for lines in run.kept_rollouts.steps.values()],
    }


def _first_group(lines: bytes) -> list[str]:
    rows = map(json.loads, lines.splitlines())
    return [row["completion"] for row in rows if row["group"] == 0]


def follows_rules_and_reads_well(completion: str, answer: Any, truncated: bool) -> float:
    """The untrained model must also find it likely."""
    is_right = follows_rules(completion, answer, truncated)
    return float(is_right and perplexity(frozen(CPU_MODEL), [completion]) < 200)


class BaseSampler(PolicySampler):
    """It always samples the untrained model. So to imitate its right answers is plain SFT."""

    def update_weights(self, policy: Policy) -> None:
        self.policy = replace(frozen(CPU_MODEL), savings=policy.savings)


VARIANTS = {
    "beta 0.04": RECIPES["grpo"],
    "beta 0.2": replace(NO_KL, beta=0.2),
    # A KL penalty is an entropy bonus plus a pull towards the reference. This is the first alone.
    "entropy bonus": replace(NO_KL, entropy_coef=0.04),
    "4 updates": replace(NO_KL, loss=partial(dapo_loss, eps_high=0.2), minibatches=4),
    "4 updates, clip-higher": replace(NO_KL, loss=dapo_loss, minibatches=4),
}
METHODS = {
    "Dr. GRPO": RECIPES["dr_grpo"],
    "DAPO": RECIPES["dapo"],
    "GSPO": RECIPES["gspo"],
    # One update a step, as GRPO has. So the two differ only in where the advantages come from.
    "PPO": replace(RECIPES["ppo"], beta=0.0, minibatches=1, epochs=1),
    "rejection sampling": REJECTION,
}


def arms() -> Mapping[str, Mapping[str, Any]]:
    shared = SETTINGS | {"task": "sentences", "recipe": NO_KL}
    others = {label: shared | {"recipe": each} for label, each in (VARIANTS | METHODS).items()}
    fixed = replace(sentences(), reward=follows_rules_and_reads_well)  # the verifier stays
    return {
        "GRPO": shared,
        "untrained": shared | {"steps": 0},
        "stricter reward": shared | {"task": fixed},
        **others,
        "SFT on the base's right answers": shared | {"recipe": REJECTION, "sampler": BaseSampler()},
        "GRPO, stopped early": shared | {"max_completions": 256},  # at about SFT's accuracy
    }


STUDIES = [
    Study(
        "sentences",
        arms,
        measure,
        learning_rates=(2e-5, 4e-5, 8e-5),
        columns={
            "accuracy": "held-out accuracy",
            "entropy": "entropy",
            "distinct_frames": "distinct frames",
            "perplexity": "perplexity",
            "held_out_rule": "held-out rule",
            "unrelated_perplexity": "perplexity on unrelated text",
        },
        tuned_as={
            **dict.fromkeys(
                ("untrained", "stricter reward", "GRPO, stopped early", *VARIANTS), "GRPO"
            ),
            "SFT on the base's right answers": "rejection sampling",
        },
        seeds={"GRPO": range(5)},
        explored="GRPO",
    )
]
