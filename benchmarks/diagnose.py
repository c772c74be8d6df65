"""A million rollouts in each format, within 30 s and 1 GB: `python benchmarks/diagnose.py`.

For Linux and macOS. The logs are synthetic, and take up to 0.5 GB of the temporary folder.
"""

import csv
import json
import multiprocessing
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import measure

STEPS, PROMPTS, GROUP_SIZE = 1000, 125, 8
LIMIT_SECONDS, LIMIT_MB = 30, 1000


def rollouts() -> Iterator[dict]:
    """Every fifth group is all wrong. The others have a right and a wrong answer at least."""
    rng = random.Random(0)
    for step in range(1, STEPS + 1):
        for group in range(PROMPTS):
            for index in range(GROUP_SIZE):
                right = float(group % 5 > 0 and (index == 0 or (index > 1 and rng.random() < 0.5)))
                length = rng.randint(10, 70)
                yield {
                    "step": step,
                    "group": group,
                    "prompt": f"Question {step}.{group}: what do these numbers add up to?",
                    "completion": "word " * length,
                    "reward": right,
                    "rewards": {"right": right, "tags": 0.0},
                    "correct": right,
                    "length": length,
                    "truncated": False,
                    "kept": True,
                }


def write(path: Path) -> None:
    if path.suffix == ".parquet":
        import pyarrow
        from pyarrow import parquet

        shared = ("step", "prompt", "completion")
        rows = [
            {key: row[key] for key in shared} | row["rewards"] | {"advantage": row["reward"]}
            for row in rollouts()
        ]
        parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=1000)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            table = csv.DictWriter(file, ["step", "prompt", "completion", "reward"], "", "ignore")
            table.writeheader()
            table.writerows(rollouts())
        else:
            file.writelines(json.dumps(row) + "\n" for row in rollouts())


def within_limits(path: Path) -> bool:
    writer = multiprocessing.Process(target=write, args=(path,))  # so that its memory isn't counted
    writer.start()
    writer.join()
    command = [sys.executable, "-m", "grpo_edu", "diagnose", path, "--json"]
    run = measure(command, stdout=subprocess.PIPE)
    report, seconds, megabytes = json.loads(run.output), run.seconds, run.megabytes
    size = path.stat().st_size / 1e6
    print(f"{path.name:<20} {size:4.0f} MB file {seconds:5.1f} s {megabytes:5.0f} MB", flush=True)
    right = (report["groups"], report["dead_groups"]) == (STEPS * PROMPTS, STEPS * PROMPTS // 5)
    return right and seconds < LIMIT_SECONDS and megabytes < LIMIT_MB


if __name__ == "__main__":
    failed = []
    for name in ("rollouts.jsonl", "rollouts.csv", "completions.parquet"):
        with tempfile.TemporaryDirectory() as folder:
            failed += [] if within_limits(Path(folder, name)) else [name]
    sys.exit(f"Wrong, or over the limits: {', '.join(failed)}" if failed else 0)
