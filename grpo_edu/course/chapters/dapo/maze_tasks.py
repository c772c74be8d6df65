"""The maze, with prompts whose groups are always dead."""

import string
from dataclasses import replace
from itertools import cycle, islice, product

from grpo_edu.tasks import Problem, Task
from grpo_edu.tasks.built_in.mazes import PLACES


def with_hopeless_prompts(task: Task, share: float) -> Task:
    """`share` of the training prompts ask the way to a cell that is not on the map."""
    nowhere = [letter for letter in string.ascii_lowercase if letter not in PLACES]
    hopeless = [Problem(f"{goal}<{start}", 0) for goal, start in product(nowhere, PLACES)]
    count = round(len(task.train) * share / (1 - share))
    return replace(task, train=[*task.train, *islice(cycle(hopeless), count)])
