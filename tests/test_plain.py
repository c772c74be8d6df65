"""The textbook loop: it learns, and given the same completions it is the engine."""

import random
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import close, weights_of
from models import ARCHITECTURES, tiny

from grpo_edu import plain, train
from grpo_edu.algorithms import RECIPES
from grpo_edu.tasks import digit_sum
from grpo_edu.training import Generation, Sampler, completion_mask
from grpo_edu.training.models.forward import Tokens, token_logp

STEPS, SEED, RATE = 4, 7, 5e-4
TASK = replace(digit_sum(), held_out=digit_sum().held_out[:2])


class Replay(Sampler):
    """Hands the engine the batches that the plain loop sampled."""

    def __init__(self, batches):
        self.batches = iter(batches)

    def sample(self, requests, temperature):
        batch = next(self.batches)
        for request, ids, attention in zip(requests, batch.ids, batch.attention, strict=True):
            assert tuple(ids[attention.bool()][: len(request.prompt)].tolist()) == request.prompt
        rows = zip(batch.tokens, batch.old_logp, batch.mask, strict=True)
        return [Generation(tokens[mask], logp[mask]) for tokens, logp, mask in rows]


@pytest.fixture(scope="module", params=["grpo", "ppo"])
def textbook(request):
    """The recipe, the weights after a few plain steps, and the batches of those steps."""
    batches, sample = [], plain.sample

    def noting(*arguments):
        batches.append(sample(*arguments))
        return batches[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain, "sample", noting)
        patch.setattr(plain, "digit_sum", lambda: TASK)
        model, *_ = plain.train(request.param, STEPS, SEED, learning_rate=RATE)
    return RECIPES[request.param], weights_of(model), batches[1:-1]  # the ends are evaluations


def gap_to(weights, base, recipe, sampler):
    """How far the engine ends from `weights`, as a share of how far training moved them."""
    options = {"learning_rate": RATE, "sampler": sampler, "progress": False}
    run = train(recipe, TASK, steps=STEPS, seed=SEED, **options)
    moved = (weights - weights_of(base.model)).norm()
    return float((weights_of(run.policy.model) - weights).norm() / moved)


def test_given_the_same_completions_the_engine_ends_with_the_same_weights(textbook, base):
    recipe, weights, batches = textbook
    assert gap_to(weights, base, recipe, Replay(batches)) < 1e-3
    # A change as small as this would show.
    assert gap_to(weights, base, replace(recipe, beta=0.02), Replay(batches)) > 1e-2


def test_with_its_own_sampler_the_engine_draws_those_completions_too(textbook, base):
    recipe, weights, _ = textbook
    assert gap_to(weights, base, recipe, None) < 1e-3


@pytest.mark.parametrize("architecture", sorted(set(ARCHITECTURES) - {"mamba"}))
def test_padding_and_the_cache_change_no_log_probability(architecture):
    model, prompts = tiny(architecture).model, [(4, 5, 6, 7, 8), (9,), (5, 5)] * 8
    stop = int(model(torch.tensor([prompts[1]])).logits[0, -1].argmax())  # so that some stop early
    batch = plain.sample(model, prompts, stop, 6, random.Random(0), temperature=0.5)
    assert torch.equal(batch.mask, completion_mask(batch.tokens, stop)) and not batch.mask.all()
    rows = zip(prompts, batch.tokens, batch.mask, strict=True)
    expected = token_logp(model, [Tokens(p, tuple(t[m].tolist())) for p, t, m in rows], 0.5)
    close(batch.old_logp, expected, 1e-4)
    close(plain.token_logp(model, batch, 0.5) * batch.mask, expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [[], pytest.param(["ppo"], marks=pytest.mark.long)], ids=["grpo", "ppo"]
)
def test_the_command_gains_on_held_out_prompts(arguments):
    command = [sys.executable, "-m", "grpo_edu.plain", *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    before, after = map(float, re.search(r"(\S+) -> (\S+)\n\Z", printed).groups())
    assert after - before >= 0.35
