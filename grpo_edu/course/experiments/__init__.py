"""Experiments too long to run live. A chapter lists its own in `EXPERIMENTS`, in experiments.py."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass

from grpo_edu.course.discovery import collect
from grpo_edu.course.experiments.levels import method_of
from grpo_edu.training.studies.trials import Arm, Measure


@dataclass(frozen=True)
class Experiment:
    """Arms to compare, as `compare` takes them. `arms` is a function, so that it runs on demand.

    With `learning_rates`, each arm tries each rate on the `tuning_seeds`, and is then reported on
    the `seeds` at the rate that gave the highest mean of the result `tune_on`. Where that is at an
    edge, the grid grows there by a factor of 2, up to twice.

    tune_at:  for arms labelled "METHOD, LEVEL", the one level at which each method is tuned. It
              keeps that rate at the others, so a gain there is tolerance, and not a higher peak.
              Given a whole label, all arms share that arm's rate.
    steps:    end after this many steps, or so many for each arm. `completions` is then only a cap.
    columns:  the columns of the history to store, besides the step and the completions. None: all.
    """

    name: str
    arms: Callable[[], Mapping[str, Arm]]
    _: KW_ONLY
    completions: int = 3840
    measure: Measure | None = None
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    learning_rates: tuple[float, ...] = ()
    tuning_seeds: tuple[int, ...] = (100, 101)
    tune_on: str = "accuracy"
    tune_at: str | None = None
    steps: int | Mapping[str, int] | None = None
    columns: tuple[str, ...] | None = None

    def limits(self, arm: str) -> dict[str, int | None]:
        """The keywords of `train` that end a run of this arm."""
        steps = self.steps[arm] if isinstance(self.steps, Mapping) else self.steps
        return {"steps": steps, "max_completions": self.completions}

    def tuned_as(self, arm: str) -> str:
        """The arm whose best learning rate this one takes."""
        if self.tune_at is None:
            return arm
        return self.tune_at if method_of(self.tune_at) else f"{method_of(arm)}, {self.tune_at}"


def all_experiments() -> dict[str, Experiment]:
    return collect("experiments", "EXPERIMENTS")
