"""A report's curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grpo_edu.common.figures import DOWN, LABELS, NEUTRAL, UP, as_image, new_figure
from grpo_edu.common.text import printable
from grpo_edu.diagnose.checks.evidence import Evidence, Finding
from grpo_edu.diagnose.checks.groups import mean_by

MOST_POINTS = 500
# Each panel, and the findings that it shows.
PANELS = {
    "reward": ("reward_falls",),
    "dead_groups": ("dead_groups",),
    "reward_std": ("dead_steps",),
    "length": ("wrong_answers_grow", "length_grows"),
    "truncated": ("truncation",),
    "entropy": ("entropy_collapse", "entropy_explosion"),
    "kl": ("kl_blow_up",),
    "clip_fraction": ("clip_never_acts",),
    "functions": ("constant_reward", "drowning_reward"),
}
NAMES = LABELS | {"reward_std": "std of the reward", "kl": "KL (nats per token)"}
NAMES |= {"entropy": "entropy (nats)"}


def plot_report(
    evidence: Evidence, findings: Sequence[Finding], name: str, title: str | None
) -> Any:
    kinds = dict.fromkeys(finding.kind for finding in findings)
    alarms = ", ".join(kind.replace("_", " ") for kind in kinds)
    title = title or (f"Alarms: {alarms}" if kinds else "No alarm")
    panels = [key for key in PANELS if len(evidence.series.get(key, [[]])[0]) > 1]
    varying = [key for key in panels if np.ptp(evidence.series[key][1]) > 0]
    alarming = [key for key in panels if not kinds.keys().isdisjoint(PANELS[key])]
    panels = [key for key in panels if key in (*varying, *alarming, "reward")]  # no idle flat lines
    if "dead_groups" in panels and "reward_std" in panels:
        panels.remove("reward_std")
    means = evidence.log.steps.means if evidence.log.steps and panels else {}
    panels += ["functions"] * (len(means) > 1)
    count = len(panels) + bool(evidence.groups)
    if not count:
        raise ValueError("A log of one step has no curves. Print the report instead.")
    rows = 1 if count <= 4 else 2
    source = f"From the log {printable(name)!a:.60}."
    if any(kind in PANELS[key] for key in panels for kind in kinds):
        source += " A red frame marks an alarm."
    figure, axes = new_figure(title, source, columns=-(-count // rows), rows=rows)
    for axis in axes[count:]:
        axis.set_visible(False)
    for axis, key in zip(axes, panels, strict=False):
        if key == "functions":
            _draw_functions(axis, evidence)
        else:
            _draw_series(axis, evidence, key)
        if not kinds.keys().isdisjoint(PANELS[key]):
            axis.spines[:].set(visible=True, color=DOWN, linewidth=2)
    if groups := evidence.groups:
        counts = {"live": int((~groups.dead).sum())}
        counts |= {cause: int(mask.sum()) for cause, mask in groups.causes.items()}
        axis = axes[count - 1]
        bars = axis.barh(list(counts), list(counts.values()), color=[UP, *["#999999"] * 4])
        axis.bar_label(bars, padding=2, size=8)
        axis.set(xlabel="groups", xlim=(0, 1.3 * max(counts.values())), ylim=(4.6, -0.6))
    return as_image(figure, f"Curves of a training log. {title}")


def _draw_functions(axis: Any, evidence: Evidence) -> None:
    steps = evidence.log.steps
    assert steps
    for (name, means), colour in zip(steps.means.items(), NEUTRAL, strict=False):
        x, logged = steps.columns.get("step", np.arange(len(means)) + 1), np.isfinite(means)
        axis.plot(x[logged], means[logged], color=colour, label=printable(name)[:24], lw=1.2)
    axis.legend(frameon=False, fontsize=8)
    axis.set(xlabel="step", ylabel="each reward, before its weight")


def _draw_series(axis: Any, evidence: Evidence, key: str) -> None:
    lines, label = {key: (key, NEUTRAL[0])}, NAMES[key]
    if key == "length":
        rollouts, has_history = evidence.log.rollouts, evidence.log.steps is not None
        if rollouts and {"wrong_length", "right_length"} <= evidence.series.keys():
            lines = {"wrong_length": ("wrong", DOWN), "right_length": ("right", UP)}
            has_history = False
        label = f"length ({rollouts.length_unit if rollouts and not has_history else 'tokens'})"
    for name, (legend, colour) in lines.items():
        steps, values = evidence.series[name]
        if len(steps) > MOST_POINTS and key != "kl":  # a mean would hide a spike
            bins = np.arange(len(steps)) * MOST_POINTS // len(steps)
            steps, values = (mean_by(bins, each, MOST_POINTS) for each in (steps, values))
        axis.plot(steps, values, color=colour, label=legend, lw=1.2)
    if len(lines) > 1:
        axis.legend(frameon=False, fontsize=9)
    axis.set(xlabel="step", ylabel=label)
    axis.locator_params("x", integer=True, nbins=6)
    if key in ("dead_groups", "truncated"):
        axis.set_ylim(-0.03, 1.03)
