"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing_file(path: Path, *, keep_old_as: Path | None = None) -> Iterator[Path]:
    """Yield a path to write to. That file takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    yield draft
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if keep_old_as is not None and path.exists():
        os.replace(path, keep_old_as)
    os.replace(draft, path)


def write_bytes(path: Path, content: bytes, *, keep_old_as: Path | None = None) -> None:
    with replacing_file(path, keep_old_as=keep_old_as) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It takes the place of `path` once it is complete."""
    draft, old = path.with_name(f".{path.name}.draft"), path.with_name(f".{path.name}.old")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    if path.exists():
        shutil.rmtree(old, ignore_errors=True)
        os.replace(path, old)
    os.replace(draft, path)
    shutil.rmtree(old, ignore_errors=True)
