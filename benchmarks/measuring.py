"""The time and memory of a command, in a process of its own. For Linux and macOS."""

import os
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Measured(NamedTuple):
    succeeded: bool
    seconds: float
    processor_seconds: float
    megabytes: float  # at the peak
    output: bytes  # if `stdout=subprocess.PIPE` was asked for


def measure(command: list[Any], **options: Any) -> Measured:
    start = time.perf_counter()
    process = subprocess.Popen(command, **options)
    output = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Measured(status == 0, seconds, usage.ru_utime + usage.ru_stime, megabytes, output)
