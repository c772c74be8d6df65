"""The maze's base model, which imitates a walker who knows where the goal is, but not the way."""

import math
import random
from itertools import permutations

from grpo_edu.course.bases import Base
from grpo_edu.tasks.built_in.mazes import MAX_LENGTH, NEIGHBOURS, PLACES, is_held_out
from grpo_edu.training import Policy
from grpo_edu.training.studies.supervised import fine_tune, tiny_policy

TOWARDS, BACK, OTHER = 4.0, 0.1, 1.0  # the weights of a move
STEPS, BATCH_SIZE, LEARNING_RATE = 2000, 48, 4e-3


def noisy_walk(start: str, goal: str, rng: random.Random) -> str:
    """The cells visited after `start`, until the walker arrives or runs out of room."""

    def weight(cell: str) -> float:
        if path[-2:-1] == cell:
            return BACK
        now, then = (math.dist(PLACES[each], PLACES[goal]) for each in (path[-1], cell))
        return TOWARDS if then < now else OTHER

    path = start
    while path[-1] != goal and len(path) < MAX_LENGTH:
        options = NEIGHBOURS[path[-1]]
        path += rng.choices(options, list(map(weight, options)))[0]
    return path[1:]


def build_maze_base() -> Policy:
    policy, rng = tiny_policy(num_hidden_layers=2), random.Random(0)
    every = (f"{goal}<{start}" for goal, start in permutations(PLACES, 2))
    prompts = [prompt for prompt in every if not is_held_out(prompt)]

    def batch(step: int) -> list[tuple[str, str]]:
        return [(p, noisy_walk(p[-1], p[0], rng)) for p in rng.sample(prompts, BATCH_SIZE)]

    fine_tune(policy, batch, steps=STEPS, learning_rate=LEARNING_RATE)
    return policy


BASES = [
    Base(
        "maze",
        build_maze_base,
        f"A Llama of 2 layers, trained from nothing for {STEPS} steps of {BATCH_SIZE} walks. The "
        f"walker respects the walls and stops at the goal. A move towards the goal as the crow "
        f"flies has weight {TOWARDS:g}, a move straight back {BACK:g}, and any other {OTHER:g}.",
    )
]
