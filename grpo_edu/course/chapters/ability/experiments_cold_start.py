"""A reward that the base never earns: RL straight from it, against a small fine-tune first."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from grpo_edu.course.chapters.dead_groups.experiments import SHARED
from grpo_edu.course.evidence import Claim
from grpo_edu.course.experiments import Experiment
from grpo_edu.tasks import Task, digit_sum
from grpo_edu.tasks.built_in.digits import as_problem, draw_digits
from grpo_edu.training import Policy, Run, load_policy
from grpo_edu.training.models.policy import hash_tensors
from grpo_edu.training.studies.base_model import guess, scratchpad
from grpo_edu.training.studies.supervised import fine_tune

BUDGET, DIGITS = 2560, (3, 5)
COLD_EXAMPLES, COLD_STEPS, COLD_BATCH = 128, 60, 16
# Every reading of an example is charged as one completion, repeats included.
FINE_TUNE_COST = COLD_STEPS * COLD_BATCH
TAKE_OFF_ACCURACY, WINDOW = 0.6, 5


def correct_in_brackets(completion: str, answer: str) -> float:
    """1 if the completion has one `[`, and ends with `[answer]`. Otherwise 0."""
    return float(completion.count("[") == 1 and completion.endswith(f"[{answer}]"))


def bracket_task() -> Task:
    return replace(digit_sum(DIGITS), reward=correct_in_brackets, verifier=correct_in_brackets)


def bracketed_examples(rng: random.Random, count: int) -> list[tuple[str, str]]:
    """Mostly guesses, as the base writes them, but ending in `[17]` where it would put `#17`."""
    examples = []
    for index in range(count):
        digits = draw_digits(rng, rng.randint(*DIGITS))
        text = scratchpad(digits, rng) if index % 4 == 0 else guess(digits, rng)
        examples.append((as_problem(digits).prompt, text.replace("#", "[") + "]"))
    return examples


def cold_started() -> Policy:
    policy, rng = load_policy(), random.Random(100)
    examples = bracketed_examples(rng, COLD_EXAMPLES)
    fine_tune(
        policy, lambda _: rng.sample(examples, COLD_BATCH), steps=COLD_STEPS, learning_rate=2e-3
    )
    return policy


def cost_to_take_off(history: Sequence[dict[str, Any]], spent_before: int) -> int:
    """What was spent until the last WINDOW steps averaged TAKE_OFF_ACCURACY. At most BUDGET."""
    for end in range(WINDOW, len(history) + 1):
        rows = history[end - WINDOW : end]
        if statistics.fmean(row["accuracy"] for row in rows) >= TAKE_OFF_ACCURACY:
            return min(spent_before + rows[-1]["completions"], BUDGET)
    return BUDGET


def measure_take_off(run: Run) -> dict[str, float]:
    shipped = hash_tensors(dict(load_policy().model.named_parameters()))
    fine_tuned = run.config["model"]["weights_hash"] != shipped
    return {"cost_to_take_off": cost_to_take_off(run.history, FINE_TUNE_COST * fine_tuned)}


def arms() -> dict[str, dict[str, Any]]:
    shared = {**SHARED, "task": bracket_task(), "eval_samples": 1}
    return {
        "straight from the base": shared,
        "cold start first": {**shared, "model": cold_started()},
    }


EXPERIMENTS = [
    Experiment(
        "cold_start",
        arms,
        completions=BUDGET,
        measure=measure_take_off,
        learning_rates=(3e-4, 1e-3),
    )
]

CLAIMS = [
    Claim(
        "cold_start_takes_off",
        notebook="13_what_rl_adds",
        says="Where no right answer is ever sampled, a small fine-tune first lets RL take off.",
        recording="cold_start",
        arm="cold start first",
        against="straight from the base",
        key="cost_to_take_off",
        measure="completions, plus 960 for the fine-tune, until 60% are right; capped at 2560, "
        "where the base still has none right",
        expected="lower",
    ),
    Claim(
        "cold_start_leaves_room",
        notebook="13_what_rl_adds",
        says="RL itself improves the model only after the cold start.",
        recording="cold_start",
        arm="cold start first",
        against="straight from the base",
        key="gain",
        measure="improvement in held-out accuracy during RL, after any fine-tune",
        expected="higher",
    ),
]
