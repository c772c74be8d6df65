"""What the notebooks use: plots, widgets, exercises and recorded experiments."""

from grpo_edu.course.exercises import Exercise, Mistake
from grpo_edu.course.exercises.checking import check, hint, solution
from grpo_edu.course.exercises.solved import progress
from grpo_edu.course.experiments.recordings import load_recording
from grpo_edu.course.plots.pushes import plot_pushes, token_pushes
from grpo_edu.course.widgets.explorer import explore

__all__ = [
    "Exercise",
    "Mistake",
    "check",
    "explore",
    "hint",
    "load_recording",
    "plot_pushes",
    "progress",
    "solution",
    "token_pushes",
]
