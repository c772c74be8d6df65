"""Each recording stores a short run of each arm. If today's code gives another, it is stale."""

from dataclasses import replace

import pytest

from grpo_edu.algorithms import RECIPES, dr_grpo_advantages, grpo_advantages
from grpo_edu.course import load_recording
from grpo_edu.course.experiments import all_experiments
from grpo_edu.course.experiments.recordings import RECORDINGS
from grpo_edu.course.record import plan, probe
from grpo_edu.training import Policy
from grpo_edu.training.runs import train
from grpo_edu.training.studies.trials import HELD_OUT, arm_keywords

EXPERIMENTS = all_experiments()
# `make test` repeats one arm from each chapter, and `make long` every arm of every recording.
IN_MAKE_TEST = {
    "maze_bonus": "group mean, 3",
    "group_size_8": "G = 8, rate 0.003",
    "reinforce_plus_plus": "REINFORCE++",
    "difficulty_bands": "flat reward",
    "maze_updates_tuned": "clip, 16",
    "kl_weight": "β = 0.2, reward",
    "equal_updates": "grpo, 4 updates",
    "process_credit": "process",
    "room_to_pad": "constant, 20",
    "length_limit": "soft penalty, 33",
    "routing_replay": "routing replay, 32",
    "cold_start": "cold start first",
    "sloppy_verifier": "sloppy",
    "stale_sampler": "masked, 32",
    "tool_mask": "loss mask, 32",
    "exploration_remedies": "MaxRL",
    "alternatives": "DPO, offline",
    "reward_scale": "GDPO, 10",
    "weak_tests": "shown test",
}


def differences(stored, now, tolerance, where=""):
    """Where `now` lacks or contradicts what is stored. New keys are no difference."""
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        stored, now = dict(enumerate(stored)), dict(enumerate(now))
    if isinstance(stored, dict) and isinstance(now, dict):
        for key, value in stored.items():
            yield from differences(value, now.get(key, "missing"), tolerance, f"{where}/{key}")
    elif now != (pytest.approx(stored, **tolerance) if isinstance(stored, float) else stored):
        yield f"{where}: {stored} then, {now} now"


def stale_parts(stored, now):
    # Processors round differently, which can flip a sampled token and all that follows. So the
    # first step, which no update precedes, must be close; what comes later, only near.
    def first_step(result):
        return {key: column[0] for key, column in result["history"].items()}

    # Savings change only the speed. If one changed more, the history would show it.
    stored = stored | {"settings": {k: v for k, v in stored["settings"].items() if k != "savings"}}
    exact = {key: stored[key] for key in ("recipe", "task", "weights_hash", "settings")}
    return [
        *differences(exact, now, {"rel": 1e-9}),
        *differences(first_step(stored), first_step(now), {"rel": 0.01, "abs": 1e-4}),
        *differences(stored, now, {"rel": 0.1, "abs": 0.03}),
    ]


def test_every_experiment_has_a_recording_and_no_other_is_shipped():
    assert {path.stem for path in RECORDINGS.glob("*.json")} == set(EXPERIMENTS)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_recording_has_its_experiments_plan(name):
    experiment, details = EXPERIMENTS[name], load_recording(name).details
    assert plan(experiment).items() <= details.items()
    assert len(experiment.seeds) >= 5 and not {*experiment.seeds} & {*experiment.tuning_seeds}


def magnifies_rounding(experiment, arm, result):
    """As a run does that is falling apart. On another processor, its later steps then differ."""
    rate = result["settings"]["learning_rate"]
    others = (probe(experiment, arm | {"learning_rate": rate * x}) for x in (1.00001, 1.0001))
    return any(stale_parts(result, other | {"settings": result["settings"]}) for other in others)


def only_the_first_step(result):
    return result | {"history": {k: v[:1] for k, v in result["history"].items()}, "results": {}}


def check_arm(experiment, label, **instead):
    details, arms = load_recording(experiment.name).details, arm_keywords(experiment.arms(), {})
    assert list(arms) == list(details["arms"])
    stored, now = details["arms"][label]["probe"] | instead, probe(experiment, arms[label])
    if isinstance(arms[label].get("model"), Policy):  # just fine-tuned, so its last bits vary
        stored |= {"weights_hash": now["weights_hash"]}
    stale = stale_parts(stored, now)
    if stale and magnifies_rounding(experiment, arms[label], now):
        stale = stale_parts(only_the_first_step(stored), only_the_first_step(now))
    assert not stale, f"{label} is stale. Run: {details['command']}"


@pytest.mark.parametrize(("name", "label"), IN_MAKE_TEST.items())
def test_todays_code_still_gives_an_arm_from_each_chapter(name, label):
    check_arm(EXPERIMENTS[name], label)


def test_todays_code_still_trains_with_each_recipe_as_recorded(monkeypatch):
    # Evaluation takes most of the time, and all the arms share its code.
    monkeypatch.setattr(train, "evaluate", lambda *_: dict.fromkeys(HELD_OUT, 0.0))
    for label in EXPERIMENTS["recipes"].arms():
        check_arm(replace(EXPERIMENTS["recipes"], measure=None), label, results={})


@pytest.mark.long
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_todays_code_still_gives_every_arm(name):
    for label in EXPERIMENTS[name].arms():
        check_arm(EXPERIMENTS[name], label)


def test_a_changed_function_is_noticed_even_under_its_old_name():
    def impostor(rewards):
        return dr_grpo_advantages(rewards)

    impostor.__name__ = grpo_advantages.__name__
    stored = load_recording("recipes").details["arms"]["grpo"]["probe"]
    now = probe(EXPERIMENTS["recipes"], {"recipe": replace(RECIPES["grpo"], advantages=impostor)})
    assert any("grad_norm" in part for part in stale_parts(stored, now))


def test_every_recipe_gains_on_every_recorded_seed():
    recording = load_recording("recipes")
    assert min(min(recording.results(name, "gain")) for name in RECIPES) >= 0.2


def test_an_arm_takes_the_rate_of_one_level_of_its_method_or_of_one_whole_arm():
    experiment = EXPERIMENTS["length_limit"]
    assert replace(experiment, tune_at="64").tuned_as("masking, 12") == "masking, 64"
    assert replace(experiment, tune_at="neither, 64").tuned_as("masking, 12") == "neither, 64"
