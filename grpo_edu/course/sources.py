"""The course's own notebooks, from which student copies, grading and slides are all made."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from grpo_edu.names import unknown_name
from grpo_edu.paths import NOTEBOOKS

CHECK = re.compile(r'^check\("(\w+)", (\w+)\)', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: Path
    code: tuple[str, ...]  # the cells that a student is given
    answers: dict[str, str]  # for each exercise, the name of the function that answers it


def text_of(cell: dict[str, Any]) -> str:
    return "".join(cell.get("source", ""))


def has_tag(cell: dict[str, Any], tag: str) -> bool:
    return tag in cell.get("metadata", {}).get("tags", ())


def code_of(notebook: dict[str, Any]) -> list[str]:
    cells = (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    return [text_of(cell) for cell in cells if not has_tag(cell, "solution")]


@cache
def all_sources() -> dict[str, Source]:
    """By name, in the order of the course."""
    sources = {}
    labs = sorted(NOTEBOOKS.glob("labs/*.ipynb"), key=lambda path: (path.stem == "capstone", path))
    for path in [*sorted(NOTEBOOKS.glob("*.ipynb")), *labs]:
        code = code_of(json.loads(path.read_bytes()))
        sources[path.stem] = Source(path, tuple(code), dict(CHECK.findall("\n".join(code))))
    return sources


def chosen_sources(names: Iterable[str] | None) -> dict[str, Source]:
    """The notebooks whose names begin with any of `names`, such as 04 or lab. None: all."""
    sources = all_sources()
    if names is None:
        return sources
    starts = tuple(Path(name).stem for name in names)
    for start in starts:
        if not any(name.startswith(start) for name in sources):
            raise ValueError(unknown_name("notebook", start, sources))
    return {name: source for name, source in sources.items() if name.startswith(starts)}
