"""What chapter 13 measures in a model: pass@k, the majority vote, and checked totals."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from grpo_edu.course.chapters.dead_groups.experiments import shows_working
from grpo_edu.course.chapters.rewards.bases import ASK_TO_CHECK
from grpo_edu.course.experiments.measures import mean_pass_at
from grpo_edu.tasks import Problem, Task, digit_sum
from grpo_edu.tasks.built_in.digits import digits_of
from grpo_edu.theory import pass_at_k
from grpo_edu.training import Policy, Run, sample_groups
from grpo_edu.training.models.forward import Tokens, token_logp
from grpo_edu.training.rollouts import Group, Rollout, flat
from grpo_edu.training.studies.base_model import scratchpad

KS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
PROMPTS = 12  # of each kind, drawn anew for each seed
SUMS = {"familiar": (6, 8), "longer": (9, 10)}  # no training, of any kind, goes beyond 8 digits


def is_sound(rollout: Rollout) -> bool:
    return bool(shows_working(rollout.text, rollout.problem.answer, rollout.problem.prompt))


def sound_completion(problem: Problem) -> str:
    """The one correct derivation: every addition, with no arithmetic error."""
    return scratchpad(digits_of(problem.prompt), random.Random(0), slip_rate=0.0)


@torch.no_grad()
def chance_of(policy: Policy, problems: Sequence[Problem], texts: Sequence[str]) -> Tensor:
    """For each problem, the probability that the policy writes exactly that text and stops."""
    rows = [
        Tokens(policy.encode(problem.prompt), (*policy.encode(text), policy.stop_ids[0]))
        for problem, text in zip(problems, texts, strict=True)
    ]
    return token_logp(policy.model, rows).double().sum(dim=1).exp()


def vote_is_right(completions: Sequence[str], answer: str) -> float:
    """1 if `answer` is the commonest final answer. A tie is shared, as if drawn by lot."""
    votes = Counter(text.partition("#")[2] for text in completions if "#" in text)
    most = max(votes.values(), default=0)
    winners = [final for final, count in votes.items() if count == most]
    return 1 / len(winners) if answer in winners else 0.0


def vote_accuracy(groups: Sequence[Group], k: int) -> float:
    """Each group is cut into separate polls of k completions."""
    return fmean(
        vote_is_right([rollout.text for rollout in group[i : i + k]], group[0].problem.answer)
        for group in groups
        for i in range(0, len(group) - k + 1, k)
    )


def measure_coverage(run: Run) -> dict[str, Any]:
    assert run.policy is not None
    seed = run.config["settings"]["seed"]
    results: dict[str, float] = {}
    for kind, digits in SUMS.items():
        task = digit_sum(digits)
        problems = random.Random(seed).sample(task.held_out, PROMPTS)
        groups = sample_groups(run.policy, task, problems, group_size=KS[-1], seed=seed)
        sound = [sum(map(is_sound, group)) for group in groups]
        # This probability needs no sampling, so it can be measured on every held-out sum.
        exact = chance_of(run.policy, task.held_out, [sound_completion(p) for p in task.held_out])
        for k in KS:
            results |= {
                f"{kind}/pass@{k}": mean_pass_at(k, groups),
                f"{kind}/sound@{k}": fmean(pass_at_k(KS[-1], count, k) for count in sound),
                f"{kind}/exact_sound@{k}": (1 - (1 - exact) ** k).mean().item(),
                f"{kind}/vote@{k}": vote_accuracy(groups, k),
            }
    return results


def checking_task() -> Task:
    task = digit_sum((3, 5))
    train, held_out = (
        [Problem(ASK_TO_CHECK + problem.prompt, problem.answer) for problem in problems]
        for problems in (task.train, task.held_out)
    )
    return replace(task, train=train, held_out=held_out, max_length=40)  # room to check every total


def additions(completion: str, prompt: str) -> list[tuple[bool, bool, bool]]:
    """For each addition written: whether it slipped, was checked, and was right in the end."""
    total, found = digits_of(prompt)[0], []
    for digit, first, second in re.findall(r"\+([0-9])=([0-9]+)(?:\?([0-9]+))?", completion):
        right, total = total + int(digit), int(second or first)
        found.append((int(first) != right, bool(second), total == right))
    return found


def checking_habits(groups: list[Group]) -> dict[str, float]:
    steps = [step for r in flat(groups) for step in additions(r.text, r.problem.prompt)]

    def share(flags: list[bool]) -> float:
        return fmean(flags) if flags else 0.0

    return {
        "slipped": share([slipped for slipped, _, _ in steps]),
        "checked": share([checked for _, checked, _ in steps]),
        "slips_fixed": share([right for slipped, _, right in steps if slipped]),
        "checked_needlessly": share([checked for slipped, checked, _ in steps if not slipped]),
    }


def measure_checking(run: Run) -> dict[str, float]:
    seed = run.config["settings"]["seed"]
    return checking_habits(sample_groups(run.policy, checking_task(), group_size=4, seed=seed))
