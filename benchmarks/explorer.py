"""The explorer on a run of 100,000 completions: `python benchmarks/explorer.py`. Needs Chromium."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from grpo_edu import train
from grpo_edu.viewer.page import page_of_log

with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    run, file = Path(name, "run"), Path(name, "run.html")
    # DAPO has four updates a step, so its ratios differ from token to token, and compress badly.
    train("dapo", "maze", steps=None, max_completions=100_000, out=run, checkpoint_every=1000)
    start = time.perf_counter()
    page = page_of_log(run)
    page.save(file)
    print(f"Made in {time.perf_counter() - start:.0f} s, {file.stat().st_size / 1e6:.1f} MB.")
    print(*page.notices)
    browser, seconds = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
    for _ in range(5):
        tab, start = browser.new_page(), time.perf_counter()
        tab.goto(file.as_uri())
        tab.wait_for_selector("body[data-drawn]")
        seconds.append(time.perf_counter() - start)
        tab.close()
    print(
        f"Opened and drawn in {statistics.median(seconds):.2f} s, and at most {max(seconds):.2f}."
    )
