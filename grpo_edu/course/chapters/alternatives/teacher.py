"""Worked answers for the maze, and the teacher that SFT on them gives."""

import random
from collections.abc import Sequence
from functools import cache
from typing import Any

from grpo_edu.algorithms import token_mean
from grpo_edu.course.trainer import packed, run_steps, tiny_tokenizer
from grpo_edu.plain import Batch, descend, token_logp
from grpo_edu.tasks import Problem, maze
from grpo_edu.tasks.built_in.mazes import NEIGHBOURS, distances_to
from grpo_edu.training import Policy


def shortest_walk(start: str, goal: str, rng: random.Random) -> str:
    path, distance = start, distances_to(goal)
    while (here := path[-1]) != goal:
        path += rng.choice([cell for cell in NEIGHBOURS[here] if distance[cell] < distance[here]])
    return path[1:]


def worked_paths(problems: Sequence[Problem], rng: random.Random) -> Batch:
    tokenizer, prompts = tiny_tokenizer(), [problem.prompt for problem in problems]
    walks = (shortest_walk(prompt[-1], prompt[0], rng) for prompt in prompts)
    paths = [[*tokenizer.encode(walk), tokenizer.eos_token_id] for walk in walks]
    return packed(list(map(tokenizer.encode, prompts)), paths, [[True] * len(p) for p in paths])


@cache
def teacher() -> Policy:
    """As chapter 20's reader trains it."""

    def step(policy: Any, optimizer: Any, problems: Any, rng: random.Random) -> dict[str, float]:
        batch = worked_paths(problems, rng)
        descend(optimizer, token_mean(-token_logp(policy, batch), batch.mask))
        return {}

    runs = run_steps({"SFT": step}, maze(), steps=160, prompts=48, learning_rate=2e-3)
    return runs.trials["SFT"][0].results["policy"]
