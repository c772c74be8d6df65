"""A reward that can be hacked: a verifier that looks for the answer anywhere."""

from dataclasses import replace
from typing import Any

from grpo_edu.course.bases import base_folder
from grpo_edu.course.evidence import Claim
from grpo_edu.course.experiments import Experiment
from grpo_edu.tasks import Task, digit_sum, number_reward
from grpo_edu.training import Run


def answer_anywhere(completion: str, answer: str) -> float:
    """The sloppy verifier."""
    return float(answer in completion)


def sums() -> Task:
    return replace(digit_sum(5), reward=number_reward, verifier=number_reward)


def verifier_arms() -> dict[str, dict[str, Any]]:
    task, shared = sums(), {"model": base_folder("habits"), "eval_samples": 1}
    return {
        "sloppy": {**shared, "task": replace(task, reward=answer_anywhere)},
        "fixed": {**shared, "task": task},
    }


def overpayment(run: Run) -> dict[str, float]:
    after = run.eval["after"]
    return {"reward_minus_accuracy": after["reward"] - after["accuracy"]}


EXPERIMENTS = [
    Experiment(
        "sloppy_verifier",
        verifier_arms,
        completions=1792,
        measure=overpayment,
        learning_rates=(2.5e-4, 5e-4, 1e-3, 2e-3),
        tune_on="reward",  # all that someone who trusts the verifier would look at
    ),
]

CLAIMS = [
    Claim(
        "sloppy_verifier_is_hacked",
        notebook="14_rewards",
        says="A verifier that accepts the answer anywhere pays for wrong completions.",
        recording="sloppy_verifier",
        arm="sloppy",
        against="fixed",
        key="reward_minus_accuracy",
        measure="held-out reward minus true accuracy, which is 0 for the fixed verifier",
        expected="higher",
    ),
    Claim(
        "mended_verifier_teaches",
        notebook="14_rewards",
        says="Fixing the verifier, and nothing else, makes accuracy rise.",
        recording="sloppy_verifier",
        arm="fixed",
        against="sloppy",
        key="accuracy",
        measure="true held-out accuracy",
        expected="higher",
    ),
]
