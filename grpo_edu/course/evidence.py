"""The table of evidence: each claim from the papers, beside what our recordings show.

`python -m grpo_edu.course.evidence docs` writes it, and the page of all its rows.
"""

import argparse
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

from grpo_edu.common.files import write_text
from grpo_edu.course.discovery import collect
from grpo_edu.course.experiments.levels import effects_by_level, label_at
from grpo_edu.course.experiments.recordings import load_recording
from grpo_edu.training.studies.comparison import Comparison, Interval

SUMMARY = """\
# Evidence

Each correction treats one failure. We made that failure worse by degrees in a tiny model, and
trained with the correction and without it. A row has the level at which it helped most, or the
worst level if it never helped. A difference comes with its 95% interval, over 5 seeds or more.

| chapter | correction | the failure | at | measure | with, without | difference | verdict |
| --- | --- | --- | --- | --- | --- | --- | --- |
{corrections}
Most tasks and base models were designed so that the effect could appear, and each chapter says
how. So a row shows that a mechanism is real, and not how much it matters in a large model. For
that, see [what happens by itself in SmolLM2](studies.md), and the table "What to believe" at the
end of its chapter.

[All the rows](evidence_rows.md) has every level, every other claim, the null results and the
method.
"""
ROWS = """\
# Evidence: all the rows

## Method

Every run uses the library's own loop. The two configurations of a row differ in one thing and
sample equally many completions, unless the row says otherwise; the one named `base` is the
untrained model. A claim is **reproduced** if the interval lies wholly on the side that the claim
predicts, **reversed** if it lies wholly on the other, and **null** if it holds 0. The intervals
are not corrected for the number of rows.

Where a best learning rate lay at an edge of its grid, the grid grew there until it didn't.
Designs and settings were chosen on seeds from 100, and the tables are from other seeds.
`length_bias`, `length_limit`, `maze_recipes` and `room_to_pad` follow up on runs that had been
seen, and so use fresh seeds. `clip_higher_skill` was extended from 12 seeds to 24 after the first
12 had been seen.

To rerun a row on any seeds and print its effect and verdict, take `NAME` from the last column:

```sh
python -m grpo_edu.course.record NAME --seeds 10 11 12 13 14 --out mine.json
```

`python -m grpo_edu.course.evidence docs` writes this page and [its summary](evidence.md) from the
recordings.

## The corrections at every level

| correction | level | compared | means | effect [95% interval] | seeds | verdict | rerun |
| --- | --- | --- | --- | --- | --- | --- | --- |
{levels}
{notes}
## Every other result

| notebook | claim | compared | measure | means | effect [95% interval] | seeds | verdict | rerun |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |
{claims}"""


@dataclass(frozen=True)
class Claim:
    """That the result `key` of `arm` is `expected` to be higher, or lower, than of `against`."""

    name: str
    _: KW_ONLY
    notebook: str  # its file's name, without .ipynb
    says: str  # the claim in a sentence, with its source
    recording: str
    arm: str
    against: str
    key: str
    measure: str  # what `key` is, in words
    expected: Literal["higher", "lower"]
    reason: str = ""  # why, if the claim isn't reproduced

    def effect(self, path: Path | None = None) -> Interval:
        return load_recording(path or self.recording).difference(self.arm, self.against, self.key)

    def verdict(self, path: Path | None = None) -> str:
        return verdict_of(self.effect(path), self.expected)


@dataclass(frozen=True)
class Correction:
    """That `method` gains on `against` as a setting makes a failure worse.

    The recording's configurations are labelled "METHOD, LEVEL", from the mildest to the worst.
    """

    name: str  # as the page shows it
    _: KW_ONLY
    notebook: str
    symptom: str  # what a run with the failure looks like
    setting: str  # what is varied, in words
    recording: str
    method: str
    against: str
    key: str = "accuracy"
    measure: str = "held-out accuracy"
    expected: Literal["higher", "lower"] = "higher"
    reason: str = ""  # a caveat; or why, if it helps at no level or reverses at one

    def effects(self, path: Path | None = None) -> dict[str, Interval]:
        recording = load_recording(path or self.recording)
        return effects_by_level(recording, self.method, self.against, self.key)

    def levels_that_help(self, path: Path | None = None) -> list[str]:
        effects = self.effects(path)
        return [d for d in effects if verdict_of(effects[d], self.expected) == "reproduced"]


def verdict_of(effect: Interval, expected: str) -> str:
    if effect.low <= 0 <= effect.high:
        return "null"
    return "reproduced" if (effect.low > 0) == (expected == "higher") else "reversed"


def all_corrections() -> list[Correction]:
    corrections = collect("experiments", "CORRECTIONS").values()
    return sorted(corrections, key=lambda correction: correction.notebook)


def all_claims() -> list[Claim]:
    claims = collect("experiments", "CLAIMS").values()
    return sorted(claims, key=lambda claim: claim.notebook)


def evidence_pages() -> dict[str, str]:
    corrections = all_corrections()
    rows = ROWS.format(
        levels="".join(_level_row(each, level) for each in corrections for level in each.effects()),
        notes="".join(f"- **{each.name}.** {each.reason}\n" for each in corrections if each.reason),
        claims="".join(map(_claim_row, all_claims())),
    )
    summary = SUMMARY.format(corrections="".join(map(correction_row, corrections)))
    return {"evidence.md": summary, "evidence_rows.md": rows}


def correction_row(correction: Correction) -> str:
    effects, helping = correction.effects(), correction.levels_that_help()
    level = max(helping, key=lambda level: abs(effects[level].mean), default=list(effects)[-1])
    verdict = verdict_of(effects[level], correction.expected)
    return _row(
        _link(correction.notebook),
        correction.name,
        correction.symptom,
        f"{correction.setting}: {level}",
        correction.measure,
        _means_at(correction, level),
        str(effects[level]),
        {"reproduced": "helps", "null": "can't tell", "reversed": "hurts"}[verdict],
    )


def _means_at(correction: Correction, level: str) -> str:
    recording = load_recording(correction.recording)
    arms = f"{correction.method}, {level}", label_at(recording, correction.against, level)
    return _means(recording, arms, correction.key)


def _level_row(correction: Correction, level: str) -> str:
    recording, effect = load_recording(correction.recording), correction.effects()[level]
    return _row(
        correction.name,
        level,
        f"{correction.method} − {correction.against}",
        _means_at(correction, level),
        str(effect),
        str(len(recording.details["seeds"])),
        f"**{verdict_of(effect, correction.expected)}**",
        f"`{correction.recording}`",
    )


def _claim_row(claim: Claim) -> str:
    recording = load_recording(claim.recording)
    return _row(
        _link(claim.notebook),
        claim.says,
        f"{claim.arm} − {claim.against}",
        f"{claim.measure} (predicted: {claim.expected})",
        _means(recording, (claim.arm, claim.against), claim.key),
        str(claim.effect()),
        str(len(recording.details["seeds"])),
        f"**{claim.verdict()}**. {claim.reason}".strip(),
        f"`{claim.recording}`",
    )


def _link(notebook: str) -> str:
    return f"[{notebook.partition('_')[0]}](../notebooks/{notebook}.ipynb)"


def _means(recording: Comparison, arms: tuple[str, str], key: str) -> str:
    means = [recording.mean(arm, key).mean for arm in arms]
    return ", ".join(f"{mean:.0f}" if abs(mean) >= 100 else f"{mean:.3f}" for mean in means)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the table of evidence.")
    parser.add_argument("folder", type=Path)
    for name, page in evidence_pages().items():
        write_text(parser.parse_args().folder / name, page)
