"""The front page, with the recorded run of SmolLM2, and that run in the explorer."""

import html
import json
import re
from pathlib import Path

from grpo_edu.course.experiments.studies import PRETRAINED
from grpo_edu.logs.run_files import ROLLOUTS, read_history
from grpo_edu.viewer.page import page_of_log

RUN = PRETRAINED / "sentences/run"
SHOWN = 3  # the first completions of each step's first group, so that none is picked by hand
# The theme keeps the reader's choice of light or dark in the browser's storage.
ON_THE_SITE = """<p><a href="index.html">← The course</a></p><script>
try { document.documentElement.style.colorScheme = localStorage.getItem("theme"); } catch {}
</script>"""


def front_page(readme: str) -> str:
    """The README, with the run as it trains in place of its table of before and after."""
    table = re.search(r"(?m)^(\|.*\n)+", readme)[0]
    return readme.replace(table, _training(), 1)


def _training() -> str:
    rollouts = list(map(json.loads, (RUN / ROLLOUTS).read_bytes().splitlines()))
    frames = []
    for step in read_history(RUN):
        group = [row for row in rollouts if (row["step"], row["group"]) == (step["step"], 0)]
        answers = "".join(
            f"<li><b>{'✓' if row['reward'] else '✗'}</b> {_on_one_line(row['completion'])}</li>"
            for row in group[:SHOWN]
        )
        frames.append(
            f'<div class="frame" data-label="Step {step["step"]}: {step["reward"]:.0%} right"'
            f"{' hidden' * bool(frames)}><p>{_on_one_line(group[0]['prompt'].splitlines()[-1])}</p>"
            f"<ul>{answers}</ul></div>"
        )
    return (
        f'<div class="training"><b>A recorded run of a pretrained model</b>{"".join(frames)}'
        '<div class="controls"><button>Pause</button>'
        f'<input type="range" max="{len(frames) - 1}" value="0" aria-label="Step"><output></output>'
        "</div></div>\n"
        '<p><a class="start" href="notebooks/00_start_here.html">Start the course</a></p>\n\n'
        '<p>The model is SmolLM2. <a href="explorer.html">The run '
        "explorer</a> has its whole run, down to each token's loss.</p>\n"
    )


def _on_one_line(text: str) -> str:
    return html.escape(" ".join(text.split()))


def write_explorer(path: Path) -> None:
    page = page_of_log(RUN).html.replace("<header>", f"<header>{ON_THE_SITE}", 1)
    path.write_text(page, "utf-8")
