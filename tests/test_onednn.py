"""The products by oneDNN against torch's own, which are the reference."""

import random

import pytest
import torch
import torch.nn.functional as F
from models import tiny

from grpo_edu import train
from grpo_edu.tasks import arithmetic
from grpo_edu.training.models import onednn

pytestmark = pytest.mark.skipif(not onednn.suits(torch.empty(512, 512)), reason="not an x86 build")


@pytest.mark.parametrize("seed", range(12))
def test_values_and_gradients_are_those_of_linear_in_float64(seed):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    inputs, outputs = rng.randint(256, 300), rng.randint(256, 300)
    rows = [(1,), (7,), (3, 5), (2, 300), (0,), ()][seed % 6]
    shapes = (*rows, inputs), (outputs, inputs), (outputs,), (*rows, outputs)
    x, weight, bias, upstream = (torch.randn(shape, generator=generator) for shape in shapes)
    results = []
    for linear, dtype in ((onednn.linear, torch.float32), (F.linear, torch.float64)):
        given = [each.to(dtype, copy=True).requires_grad_() for each in (x, weight, bias)]
        given[1].requires_grad_(seed < 6)  # with LoRA, the weight is frozen
        y = linear(*given)
        wanted = [each for each in given if each.requires_grad]
        results.append([y, *torch.autograd.grad(y, wanted, upstream.to(dtype))])
    for got, expected in zip(*results, strict=True):
        torch.testing.assert_close(got.double(), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("grpo", {}), ("ppo", {}), ("grpo", {"lora_rank": 2, "gradient_checkpointing": True})],
)
def test_a_run_is_the_same_with_it_and_without(recipe, settings, monkeypatch):
    calls, product = [], onednn.product
    monkeypatch.setattr(onednn, "SMALLEST_WEIGHT", 1)
    monkeypatch.setattr(onednn, "product", lambda *both: calls.append(1) or product(*both))
    task = arithmetic()
    task = type(task)(
        "odd", task.train, task.held_out[:2], lambda completion, answer: len(completion) % 2
    )

    def history():
        calls.clear()
        run = train(recipe, task, tiny("qwen2"), 2, prompts_per_step=2, progress=False, **settings)
        assert not any("forward" in vars(module) for module in run.policy.model.modules())
        return [row[key] for row in run.history for key in ("reward", "entropy", "grad_norm")]

    with_it, used = history(), len(calls)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert history() == pytest.approx(with_it, rel=1e-3) and with_it[-1] > 0
    assert used and not calls
