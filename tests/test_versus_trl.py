"""The speed benchmark is fair only if both of its trainers do the same thing."""

import runpy
from pathlib import Path

import pytest
import torch
from helpers import TASK, weights_of

from grpo_edu.training import Generation, PolicySampler, load_policy
from grpo_edu.training.models.forward import Tokens, token_logp
from grpo_edu.training.settings import Settings


@pytest.fixture
def bench(monkeypatch):
    pytest.importorskip("trl")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/trainers.py"))


def test_given_our_random_numbers_trl_writes_our_completions(base, bench):
    settings = Settings(steps=3, prompts_per_step=4).fitted_to(TASK, base)

    def completions(trainer, **options):
        job = bench["Job"]("", None, "", 1, {}, **options)
        steps = bench[trainer](job, load_policy(), TASK, settings)
        return [list(ids) for step in steps for ids in step["ids"]]

    ours = completions("run_ours")

    def share_alike(theirs):
        return sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(ours)

    # Rounding may move a rare draw to the next token.
    assert share_alike(completions("run_trl", same_draws=True)) > 0.95
    assert share_alike(completions("run_trl")) < 0.7


def test_given_trls_completions_our_loop_ends_with_trls_weights(base, bench, monkeypatch):
    trainer = pytest.importorskip("trl").GRPOTrainer
    job = bench["Job"]("", None, "", 1, {}, trl={"gradient_accumulation_steps": 2})
    settings = Settings(steps=4, prompts_per_step=4).fitted_to(TASK, base)
    rounds, generate = [], trainer._generate

    def recorded(*arguments):
        rounds.append(generate(*arguments))
        return rounds[-1]

    @torch.no_grad()
    def replayed(self, requests, temperature):
        prompts, completions, *_ = rounds.pop(0)
        assert list(map(tuple, prompts)) == [request.prompt for request in requests]
        rows = [Tokens(tuple(p), tuple(c)) for p, c in zip(prompts, completions, strict=True)]
        return [Generation(row.completion, token_logp(self.policy.model, [row])[0]) for row in rows]

    monkeypatch.setattr(trainer, "_generate", recorded)
    monkeypatch.setattr(PolicySampler, "sample", replayed)
    moves = []
    for name in ("run_trl", "run_ours"):
        policy = load_policy()
        bench[name](job, policy, TASK, settings)
        moves.append(weights_of(policy.model) - weights_of(base.model))
    assert (moves[0] - moves[1]).norm() < 0.01 * moves[0].norm()
