"""A task of your own, from a CSV or JSONL file of prompts and answers."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from grpo_edu.tables import Row, TableError, column_key, read_rows
from grpo_edu.tasks.answers import boxed, tagged, without_thinking
from grpo_edu.tasks.numbers import WELL_FORMED, number_reward
from grpo_edu.tasks.task import Problem, Task

PROMPT_COLUMNS = ("prompt", "question", "problem", "input", "query", "instruction")
ANSWER_COLUMNS = ("answer", "solution", "target", "ground_truth", "label", "output")
LARGEST_FILE = 200_000_000  # bytes
MOST_HELD_OUT = 256


def load_task(
    path: str | os.PathLike,
    reward: Any = None,
    *,
    prompt_column: str | None = None,
    answer_column: str | None = None,
    max_length: int = 64,
) -> Task:
    """Read prompts and answers, and hold a tenth of the prompts out (at most 256).

    `reward` is as for `Task`, and is given each answer as the file has it. Without one, answers
    that are all numbers get `number_reward`, and others `text_reward`.
    """
    path = Path(path)
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        raise TableError(f"{path} is over {LARGEST_FILE // 10**6} MB. Train on a part of it.")
    prompt_names = [column_key(prompt_column)] if prompt_column else PROMPT_COLUMNS
    answer_names = [column_key(answer_column)] if answer_column else ANSWER_COLUMNS
    wanted = (
        f"a prompt ({', '.join(prompt_names)}) and an answer ({', '.join(answer_names)}). Name "
        "the columns with --prompt-column and --answer-column."
    )

    def is_header(keys: Sequence[str]) -> bool:
        return bool({*keys} & {*prompt_names} and {*keys} & {*answer_names})

    rows = list(read_rows(path, is_header, wanted))
    if not rows:
        raise TableError(f"{path} has no rows of prompts and answers.")
    if not is_header(keys := list(rows[0].values)):
        raise TableError(f"{path} needs {wanted} Line {rows[0].line} has: {keys!a:.120}.")
    prompt_key = next(name for name in prompt_names if name in keys)
    answer_key = next(name for name in answer_names if name in keys)
    rows = [row for row in rows if any(value not in (None, "") for value in row.values.values())]
    prompts = [_prompt(row, prompt_key, path) for row in rows]
    answers = [_cell(row, answer_key, path) for row in rows]
    if reward is None:
        answers, reward = _checkable(answers, rows, path)

    train, held_out = _split(list(map(Problem, prompts, answers)), path)
    columns = {"prompt_column": prompt_key, "answer_column": answer_key}
    return Task(
        path.stem,
        train,
        held_out,
        reward,
        max_length=max_length,
        needs_pretrained=any(character.isalpha() for prompt in prompts for character in prompt),
        source={"path": str(path.resolve()), **columns},
    )


def text_reward(completion: str, answer: str) -> float:
    r"""1 if the answer in <answer> tags or \boxed{}, or else the whole completion, is `answer`.

    Letter case, spacing and a final full stop don't count.
    """

    def plain(text: str) -> str:
        return " ".join(text.casefold().split()).removesuffix(".")

    text = without_thinking(completion)
    return float(
        {plain(each) for each in [*tagged(text), *boxed(text)] or [text]} == {plain(answer)}
    )


def _cell(row: Row, key: str, path: Path) -> Any:
    value = row.values.get(key)
    if value is None or value != value or (isinstance(value, str) and not value.strip()):
        raise TableError(f"{path}, line {row.line}, has no {key}. Fill it in, or delete the row.")
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value


def _prompt(row: Row, key: str, path: Path) -> str:
    match _cell(row, key, path):
        case str(text) | [{"role": "user", "content": str(text)}]:
            return text
    raise TableError(f"{path}, line {row.line}: the {key} must be text, or one user message.")


def _checkable(answers: list[Any], rows: list[Row], path: Path) -> tuple[list[str], Any]:
    """The answers as text, and the reward that suits them."""
    texts = [_as_text(answer, row, path) for answer, row in zip(answers, rows, strict=True)]
    looks_numeric = [bool(re.fullmatch(r"[-+−$€£]*[\d.,'’\s]*\d([eE][-+]?\d+)?", t)) for t in texts]
    if sum(looks_numeric) < 0.8 * len(texts):
        return texts, text_reward
    numbers = [_number(text, row, path) for text, row in zip(texts, rows, strict=True)]
    return numbers, number_reward


def _as_text(answer: Any, row: Row, path: Path) -> str:
    if isinstance(answer, list | dict):
        raise TableError(
            f"{path}, line {row.line}: the answer {answer!r:.40} isn't text or a number. Pass a "
            "reward function that can check it (--reward FILE.py:NAME)."
        )
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return text.rpartition("#### ")[2].strip()  # GSM8K puts a worked solution before the marks


def _number(text: str, row: Row, path: Path) -> str:
    """`text` as a plain decimal or fraction."""
    where = f"{path}, line {row.line}: the answer {text!r:.40}"
    number = re.sub(r"^\+|[$€£]", "", text.replace("−", "-"))
    # A file has semicolons or tabs where it comes from a country of decimal commas.
    if row.separator not in (None, ","):
        if re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", number):
            raise TableError(
                f"{where} could have a decimal comma or a thousands comma. Write numbers with a "
                "decimal point and no grouping."
            )
        number = re.sub(r"^(-?[0-9]+),([0-9]+)$", r"\1.\2", number)
    if re.fullmatch(r"-?[0-9]{1,99}/[1-9][0-9]{0,99}", number):
        return number
    if len(number) > 100 or not (WELL_FORMED.fullmatch(number) and re.match(r"-?\.?\d", number)):
        raise TableError(
            f"{where} isn't a plain number such as -1234.5, though most answers are numbers. "
            "Mend it, or pass a reward function (--reward FILE.py:NAME)."
        )
    plain = f"{Decimal(number.replace(',', '')):f}"
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def _split(problems: list[Problem], path: Path) -> tuple[list[Problem], list[Problem]]:
    """By a hash of the prompt, so that neither the rows' order nor a repeated row matters."""

    def scrambled(problem: Problem) -> bytes:
        return hashlib.sha256(problem.prompt.encode(errors="replace")).digest()

    problems = sorted(problems, key=scrambled)
    prompts = list(dict.fromkeys(problem.prompt for problem in problems))
    if len(prompts) < 2:
        raise TableError(f"{path} needs at least two different prompts, since one is held out.")
    kept_back = set(prompts[: min(MOST_HELD_OUT, max(1, len(prompts) // 10))])
    train = [problem for problem in problems if problem.prompt not in kept_back]
    return train, [problem for problem in problems if problem.prompt in kept_back]
