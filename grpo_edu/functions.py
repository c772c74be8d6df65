"""A user's function: its name, its parameters, and loading it from a file."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path


def name_of(function: Callable) -> str:
    """A short name for a function, a partial, a lambda or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def parameters_of(function: Callable) -> Mapping[str, inspect.Parameter]:
    """The parameters that a caller may still set: those bound by `partial` are left out."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return {}
    bound = function.keywords if isinstance(function, partial) else {}
    return {name: parameter for name, parameter in parameters.items() if name not in bound}


def load_function(address: str) -> Callable:
    """Run the file of `FILE.py:NAME`, and return that function of it."""
    file, _, name = address.rpartition(":")
    spec = importlib.util.spec_from_file_location("user_functions", file)
    if not (spec and spec.loader and Path(file).is_file()):
        raise ValueError(f"{address!r} must be FILE.py:NAME, a Python file and a function in it.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(Path(file).resolve().parent))  # it may import its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ValueError(f"Running {file} raised {type(error).__name__}: {error}") from error
    if not callable(function := getattr(module, name, None)):
        raise ValueError(f"{file} defines no function {name!r}. Check the name after the colon.")
    return function
