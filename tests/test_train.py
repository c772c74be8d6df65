import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ALL_RECIPES, TASK, long_except, quick, weights_of, without_times

from grpo_edu import train
from grpo_edu.algorithms import RECIPES, token_mean
from grpo_edu.tasks import RewardError, Task, calc
from grpo_edu.training import load_policy, sample_groups
from grpo_edu.training.studies import base_model

GRPO = RECIPES["grpo"]
pytestmark = pytest.mark.filterwarnings("ignore:Dynamic sampling ran dry")


@pytest.mark.parametrize("name", long_except(ALL_RECIPES, "grpo", "ppo"))
@pytest.mark.slow
def test_every_recipe_learns_on_held_out_prompts(name):
    run = train(ALL_RECIPES[name], steps=20, seed=7, eval_samples=2, progress=False)
    # With 480 samples, the standard error of the gain is about 0.03.
    assert run.eval["after"]["accuracy"] > run.eval["before"]["accuracy"] + 0.15


def test_the_glossary_lists_exactly_the_metrics():
    text = (Path(__file__).parents[1] / "docs/metrics.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\| `(\S+)` \|", text, re.MULTILINE))
    with_a_tool = replace(TASK, tools=[calc], is_a_table=True)
    row = quick("ppo", with_a_tool, eval_every=1, sampler_lag=1, warmup_steps=1).history[0]
    assert {re.sub("/.*", "/NAME", key) for key in row} == documented - {"loss/NAME"}


def test_metrics_describe_what_was_sampled():
    steps = []
    row = quick(on_step=steps.append).history[1]
    rewards = np.array([[rollout.score.reward for rollout in g] for g in steps[1].sampled])
    assert (row["step"], row["completions"]) == (2, 64)
    assert row["reward"] == pytest.approx(rewards.mean())
    assert row["reward_std"] == pytest.approx(rewards.std(1, ddof=1).mean())
    assert row["dead_groups"] == (rewards.std(1) == 0).mean()
    assert row["length"] == steps[1].batch.mask.sum(1).mean()


def test_a_run_depends_on_its_seed_alone_and_changes_nothing_outside(base):
    before, state, threads = weights_of(base.model), torch.get_rng_state(), torch.get_num_threads()
    first = quick(model=base)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert torch.equal(weights_of(base.model), before)
    torch.manual_seed(123)
    again = quick(model=base.model, eval_samples=2)
    assert without_times(first.history) == without_times(again.history)
    assert without_times(first.history) != without_times(quick(seed=1).history)


def test_the_reference_stays_the_starting_model():
    history = quick(steps=4).history
    assert history[0]["kl"] < 1e-8 and history[-1]["kl"] > 1e-4
    assert quick("dr_grpo", measure_kl=False).history[0]["kl"] is None


def test_clipping_acts_only_with_several_updates_in_a_round():
    assert [row["clip_fraction"] for row in quick(learning_rate=1e-3).history] == [0, 0]
    row = quick(replace(GRPO, minibatches=2, epochs=3), learning_rate=1e-3).history[0]
    assert row["updates"] == 6 and row["clip_fraction"] > 0


def test_dynamic_sampling_refills_with_mixed_groups_and_is_charged_for_the_rest():
    steps = []
    task = replace(TASK, reward=[TASK.reward, lambda completion, answer: len(completion) / 100])
    run = quick("dapo", task, group_size=2, steps=3, on_step=steps.append)
    for step in steps:
        mixed = [g for g in step.sampled if g[0].score.correct != g[1].score.correct]
        assert step.kept == mixed and len(mixed) == 4
    sampled = sum(len(step.sampled) for step in steps)
    assert run.history[-1]["completions"] == 2 * sampled > 2 * 12


def test_dynamic_sampling_is_bounded_and_says_when_it_runs_dry(base):
    hopeless = replace(TASK, reward=lambda completion, answer: 0, verifier=None)
    with pytest.warns(UserWarning, match="ran dry at step 1: after 2 refills, 0 of 4"):
        run = quick(replace(RECIPES["dapo"], max_refills=2), hopeless)
    assert [(row["completions"], row["updates"]) for row in run.history] == [(96, 0), (192, 0)]
    assert torch.equal(weights_of(run.policy.model), weights_of(base.model))


@pytest.mark.parametrize("name", ["grpo", "dapo"])
def test_a_budget_of_completions_is_met_exactly(name):
    assert quick(name, steps=None, max_completions=104).history[-1]["completions"] == 104


def test_a_users_own_functions_and_task_train():
    def ranks(rewards):
        return rewards - rewards.median(1, keepdim=True).values

    def plain(logp, old_logp, advantages, mask):
        return token_mean(-advantages[:, None] * logp, mask)

    def is_long(completion, answer):
        return len(completion) > answer

    pairs = [(prompt, 6) for prompt, _ in TASK.train]
    task = Task("long", pairs, [(prompt, 6) for prompt, _ in TASK.held_out], is_long)
    run = quick(replace(GRPO, advantages=ranks, loss=plain), task, steps=40, eval_samples=16)
    assert run.eval["after"]["accuracy"] > run.eval["before"]["accuracy"] + 0.3


@pytest.mark.parametrize("name", ["ppo", "reinforce"])
def test_recipes_that_need_no_group_take_a_group_of_one(name):
    assert quick(name, group_size=1).history[-1]["completions"] == 8


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"recipe": "drgrpo"}, "Did you mean 'dr_grpo'"),
        ({"recipe": "GRPO"}, "Did you mean 'grpo'"),
        ({"task": "digitsum"}, "Did you mean 'digit_sum'"),
        ({"groupsize": 4}, "Did you mean 'group_size'"),
        ({"group_size": 1}, "group size of 1"),
        ({"steps": -1}, "steps must be a whole number"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"steps": None}, "never end"),
        ({"temperature": 0}, "temperature must be"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"max_completions": 3}, "cover one group"),
        ({"difficulty": 3}, "task's name"),
        ({"resume": True}, "needs out="),
        ({"model": "/no/such/folder"}, "Can't load the model '/no/such/folder': There is no such"),
        ({"model": 3}, "got a int"),
        (
            {"recipe": ALL_RECIPES["process"], "task": replace(TASK, step_checker=None)},
            "no step_checker",
        ),
        ({"recipe": replace(GRPO, advantages=lambda r: r.flatten())}, r"\[4, 8\]; got \[32\]"),
        ({"recipe": replace(GRPO, advantages=lambda r: r / 0)}, "returned NaN or infinity"),
        ({"recipe": replace(GRPO, loss=lambda logp, *_: logp)}, "holds one number"),
        ({"recipe": replace(GRPO, loss=lambda logp, *_: logp.sum().detach())}, "no gradient"),
        ({"recipe": replace(GRPO, loss=lambda logp, *_: logp.sum() / 0)}, "not finite"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keywords, message):
    with pytest.raises((ValueError, TypeError, FloatingPointError), match=message):
        quick(**keywords)


@pytest.mark.parametrize(
    "change", [{"loss": "grpo"}, {"epochs": 0}, {"beta": -1}, {"credit": "x"}, {"kl_in": "x"}]
)
def test_a_bad_recipe_is_refused(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        replace(GRPO, **change)


def test_a_reward_that_forgets_to_return_is_noticed():
    with pytest.raises(RewardError, match="return statement"):
        quick(task=replace(TASK, reward=lambda completion, answer: None))


def test_the_base_can_reason_but_mostly_guesses(base):
    rollouts = [rollout for group in sample_groups(base, group_size=4) for rollout in group]
    worked = [r.score.correct for r in rollouts if "=" in r.text]
    guessed = [r.score.correct for r in rollouts if "=" not in r.text]
    assert len(worked) < len(guessed) / 3
    assert np.mean(worked) > 0.7 and np.mean(guessed) < 0.3


def test_the_base_model_command_builds_a_model_and_spares_other_folders(tmp_path):
    base_model.main([str(tmp_path / "base"), "--steps", "2"])
    assert load_policy(tmp_path / "base").size == load_policy().size
    with pytest.raises(SystemExit):
        base_model.main([str(tmp_path), "--steps", "2"])
