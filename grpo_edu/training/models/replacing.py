"""Giving some of a model's modules another forward pass, for the length of a block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def replacing_forwards(forwards: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """Afterwards each module has what it had: its class's `forward`, or one of its own."""
    own = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module, earlier in own.items():
            del module.forward
            if earlier is not None:
                module.forward = earlier
