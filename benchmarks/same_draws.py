"""Makes `model.generate` draw with our loop's random numbers, so that luck favours neither.

The probabilities are still its own. Only the way from them to a token changes: `torch.multinomial`
becomes the first token at which their sum reaches a uniform number, as in our sampler.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor

from grpo_edu.tasks import Task
from grpo_edu.training.rollouts import draw_problems
from grpo_edu.training.settings import Settings


@contextmanager
def our_draws(task: Task, settings: Settings, step: int) -> Iterator[None]:
    rng = random.Random(f"{settings.seed}/{step}")
    draw_problems(task, settings.prompts_per_step, rng)  # the loop does this first
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    rows = settings.prompts_per_step * settings.group_size
    columns = iter((1 - torch.rand(rows, settings.max_length, generator=generator)).T)

    def multinomial(probabilities: Tensor, num_samples: int) -> Tensor:
        summed = probabilities.cumsum(1)
        return torch.searchsorted(summed, next(columns)[:, None].to(summed) * summed[:, -1:])

    with mock.patch.object(torch, "multinomial", multinomial):
        yield
