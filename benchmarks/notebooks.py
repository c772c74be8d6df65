"""Time and memory of each notebook on one core: `python benchmarks/notebooks.py [FILE...]`.

For Linux and macOS. Time is processor time, so it holds on a busy machine too.
"""

import os
import sys
from pathlib import Path

from measuring import measure

ROOT = Path(__file__).resolve().parents[1]
LIMIT_SECONDS, LIMIT_MB = 90, 2000
ONE_CORE = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1", "HF_HUB_OFFLINE": "1"}


def within_limits(path: Path) -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", str(path)]
    run = measure(command, env=os.environ | ONE_CORE)
    seconds, megabytes = run.processor_seconds, run.megabytes
    print(f"{path.stem:<28} {seconds:4.0f} s {megabytes:6.0f} MB", flush=True)
    return run.succeeded and seconds < LIMIT_SECONDS and megabytes < LIMIT_MB


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:])) or sorted(ROOT.glob("notebooks/**/*.ipynb"))
    paths = [path for path in paths if ".ipynb_checkpoints" not in path.parts]
    failed = [path.stem for path in paths if not within_limits(path)]
    sys.exit(f"Failed, or over the limits: {', '.join(failed)}" if failed else 0)
