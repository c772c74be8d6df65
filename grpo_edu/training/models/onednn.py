"""Large float32 matrix products on an x86 CPU, by oneDNN.

torch's x86 builds hold two libraries that multiply matrices, and `F.linear` uses MKL. On an AMD
processor with AVX-512, oneDNN is up to three times as fast; without it, they are about level.
`torch.backends.mkldnn.enabled = False` turns this off.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

SMALLEST_WEIGHT = 2**16  # numbers. Below it, a call costs more than it saves
FEW_ROWS = 256


def suits(weight: Tensor) -> bool:
    return (
        weight.numel() >= SMALLEST_WEIGHT
        and (weight.device.type, weight.dtype) == ("cpu", torch.float32)
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
    )


def product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`, with no gradient."""
    multiply = torch.ops.mkldnn._linear_pointwise  # the operator that torch.compile uses
    # oneDNN copies its second argument into a layout of its own, so that should be the small one.
    if len(x) < FEW_ROWS and weight.is_contiguous():
        return multiply(weight, x, None, "none", [], "").T.contiguous()
    return multiply(x, weight, None, "none", [], "")


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None, weight)
        return product(x, weight)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, weight), (for_x, for_weight) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(upstream, weight.T) if for_x else None,
            product(upstream.T, x.T) if for_weight else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, up to rounding."""
    if not (x.numel() and suits(weight)):
        return F.linear(x, weight, bias)
    multiply = Product.apply if torch.is_grad_enabled() else product
    y = multiply(x.reshape(-1, x.shape[-1]).contiguous(), weight).view(*x.shape[:-1], -1)
    return y if bias is None else y + bias


@contextmanager
def using_onednn(*models: Any) -> Iterator[None]:
    """The block must hold the backward pass too, since a checkpointed layer runs again there."""
    layers: set[Any] = {
        module
        for model in models
        for module in model.modules()
        if type(module) is torch.nn.Linear
        and "forward" not in vars(module)
        and suits(module.weight)
    }
    for layer in layers:
        layer.forward = partial(linear, weight=layer.weight, bias=layer.bias)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
