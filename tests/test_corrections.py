"""Importance weights, entropy methods and the alternatives to GRPO: against peers, and by hand."""

import itertools
import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import assert_same_run, close, quick, weights_of

from grpo_edu import algorithms as A
from grpo_edu import load_run
from grpo_edu.cli import main
from grpo_edu.course.bases import base_folder
from grpo_edu.diagnose import from_trl, from_verl, to_trl, to_verl
from grpo_edu.training.batch import Batch
from grpo_edu.training.loss import policy_loss
from grpo_edu.training.models.forward import Tokens

PEERS = json.loads((Path(__file__).parent / "data/peer_values.json").read_text())
PLAIN = A.Recipe("plain", A.grpo_advantages, A.ppo_loss)
ACTOR = "actor_rollout_ref.actor"
double = partial(torch.tensor, dtype=torch.float64)
each = partial(pytest.mark.parametrize, "case", ids=lambda case: str(case["config"]))


def assert_equals_the_peer(recipe, expected, **changes):
    """Through the trainer's own `policy_loss`, so the way that a recipe joins its parts counts."""
    given = {key: double(value) for key, value in PEERS["inputs"].items()} | changes
    lengths = given["mask"].sum(1).int().tolist()
    rows = [Tokens((row,), (1,) * length) for row, length in enumerate(lengths)]
    leaves = given.pop("logp").requires_grad_(), given.pop("entropy").requires_grad_()
    batch = Batch(
        rows, **given, old_values=None, returns=None, from_policy=given["mask"].bool(), exact=False
    )
    learner = SimpleNamespace(
        recipe=recipe, settings=SimpleNamespace(max_length=6), loss_takes_token_advantages=True
    )
    loss, _ = policy_loss(learner, batch, *leaves)
    close(loss.detach(), expected["loss"], 1e-7)
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
    close(torch.stack(gradients), expected["gradients"], 1e-7)


def as_overrides(config):
    sections = {"rollout_is": "algorithm.rollout_correction", "loss_mode": f"{ACTOR}.policy_loss"}
    sections |= {"kl_cov": sections["loss_mode"], "ppo_kl": sections["loss_mode"], "": ACTOR}
    overrides = ["algorithm.adv_estimator=grpo"]
    for key, value in config.items():
        section = next(sections[start] for start in sections if key.startswith(start))
        overrides.append(f"{section}.{key}={value}")
    return overrides


@each(PEERS["trl"])
def test_trls_settings_give_trls_loss_and_gradient_there_and_back(case):
    recipe = from_trl(case["config"]).recipe
    assert_equals_the_peer(recipe, case)
    assert_equals_the_peer(from_trl(to_trl(recipe).settings).recipe, case)


@each(PEERS["verl"])
def test_verls_settings_give_verls_loss_and_gradient_there_and_back(case):
    recipe = from_verl(as_overrides(case["config"])).recipe
    assert_equals_the_peer(recipe, case)
    assert_equals_the_peer(from_verl(to_verl(recipe).settings).recipe, case)


def test_no_two_recorded_cases_are_alike():
    for peer in ("trl", "verl"):
        assert len({round(case["loss"], 6) for case in PEERS[peer]}) == len(PEERS[peer])


def test_decoupled_ppo_is_both_peers_weights_with_no_cap():
    recipe = replace(PLAIN, loss=A.decoupled_ppo_loss)
    for case in (PEERS["trl"][2], PEERS["verl"][4]):
        assert 1e9 in case["config"].values()
        assert_equals_the_peer(recipe, case)
        assert_equals_the_peer(from_trl(to_trl(recipe).settings).recipe, case)
        assert_equals_the_peer(from_verl(to_verl(recipe).settings).recipe, case)


def test_dpo_equals_trls_and_distillation_equals_verls():
    dpo = A.Recipe("dpo", A.preference_pairs, partial(A.dpo_loss, beta=0.3))
    assert_equals_the_peer(dpo, PEERS["dpo"], advantages=double([1, 2, 3, 4, -1, -2, -3, -4]))
    distillation = A.Recipe("taught", A.reinforce_advantages, A.distillation_loss)
    assert_equals_the_peer(distillation, PEERS["distillation"])
    assert_equals_the_peer(from_verl(to_verl(distillation).settings).recipe, PEERS["distillation"])


def test_rejection_sampling_is_cross_entropy_on_the_right_completions():
    logits, tokens = torch.randn(3, 4, 5), torch.randint(5, (3, 4))
    mask, rewards = torch.arange(4) < torch.tensor([[4], [2], [1]]), torch.tensor([1.0, 0, 1])
    logp = logits.log_softmax(-1).gather(-1, tokens[..., None])[..., 0]
    labels = tokens.where(mask & (rewards[:, None] > 0), -100)
    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
    close(A.rejection_sampling_loss(logp, logp, rewards, mask), expected)
    assert A.rejection_sampling_loss(logp, logp, 0 * rewards, mask) == 0


@pytest.mark.parametrize("seed", range(5))
def test_only_the_weight_of_a_whole_sequence_is_unbiased(seed):
    torch.manual_seed(seed)
    outcomes, mask = torch.tensor(list(itertools.product(range(3), repeat=2))), torch.ones(9, 2)
    rewards = torch.rand(9)
    old, sampler = (torch.randn(2, 3).log_softmax(1)[range(2), outcomes] for _ in range(2))
    truth, chances = old.sum(1).exp() @ rewards, sampler.sum(1).exp()
    close(
        chances @ (A.importance_weights(old, sampler, mask, level="sequence")[:, 0] * rewards),
        truth,
    )
    assert abs(chances @ (A.importance_weights(old, sampler, mask)[:, 0] * rewards) - truth) > 1e-4


@pytest.mark.parametrize("p", [0.05, 0.5, 0.9])
def test_maxrl_follows_the_first_terms_of_the_series_of_log_p(p):
    """With the baseline, a group of G gives the gradient of pass@k / k, summed over k < G."""
    size, expected = 5, 0.0
    for rewards in map(double, itertools.product((0, 1), repeat=size)):
        chance, scores = (rewards * p + (1 - rewards) * (1 - p)).prod(), (rewards - p) / p / (1 - p)
        expected += chance * (A.maxrl_advantages(rewards[None], eps=0)[0] * scores).mean()
    assert expected == pytest.approx(sum((1 - p) ** (k - 1) for k in range(1, size)))


@pytest.mark.parametrize("seed", range(10))
def test_every_pair_is_a_better_and_a_worse_completion_of_one_prompt(seed):
    torch.manual_seed(seed)
    rewards = double([0, 0.5, 1, math.nan])[torch.randint(4, (5, 6))]
    labels = A.preference_pairs(rewards)
    assert not labels[rewards.isnan()].any() and labels.sum(1).eq(0).all() and labels.any()
    for pair in range(1, int(labels.max()) + 1):
        assert rewards[labels == pair].item() > rewards[labels == -pair].item()


def test_masking_an_advantage_cannot_turn_junk_in_the_padding_into_a_weight():
    old, sampler = double([[-1, math.nan]]), double([[-1, math.inf]])
    for function in (A.truncated_importance_weights, A.masked_importance_weights):
        for level in ("token", "sequence"):
            assert function(old, sampler, double([[1, 0]]), level=level).tolist() == [[1, 0]]


VARIANTS = {
    "truncated": {"importance": A.truncated_importance_weights},
    "masked": {"importance": partial(A.masked_importance_weights, level="sequence")},
    "sequence mask": {"off_policy_threshold": 0.0},
    "decoupled": {"loss": A.decoupled_ppo_loss},
    "dppo": {"loss": partial(A.dppo_loss, eps_low=0.01, eps_high=0.01)},
    "maxrl": {"advantages": A.maxrl_advantages},
    "bonus": {"entropy_coef": 0.1},
    "top entropy": {"top_entropy": 0.2},
    "kl-cov": {"loss": partial(A.kl_cov_loss, share=0.2)},
    "rejection": {"advantages": A.reinforce_advantages, "loss": A.rejection_sampling_loss},
    "dpo": {"advantages": A.preference_pairs, "loss": A.dpo_loss},
    "distillation": {"loss": A.distillation_loss},
}
STALE = {"sampler_lag": 1, "learning_rate": 1e-3, "reference": base_folder("long_winded")}


@pytest.fixture(scope="module")
def usual_weights():
    return weights_of(quick(replace(PLAIN, epochs=2), **STALE).policy.model)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_changes_what_a_run_learns_and_resumes_exactly(name, usual_weights, tmp_path):
    recipe = replace(PLAIN, epochs=2, **VARIANTS[name])
    run = quick(recipe, out=tmp_path / "whole", **STALE)
    assert (weights_of(run.policy.model) - usual_weights).abs().max() > 1e-5
    quick(recipe, steps=1, out=tmp_path / "halves", **STALE)
    quick(recipe, out=tmp_path / "halves", resume=True, **STALE)
    assert_same_run(tmp_path / "whole", tmp_path / "halves")


def test_the_flags_reach_the_recipe_and_survive_a_resume_and_an_export(tmp_path, capsys):
    out = ["--out", str(tmp_path / "run")]
    flags = "--importance masked --entropy-coef 0.01 --top-entropy 0.5 --off-policy-threshold 0.4"
    small = "--steps 1 --prompts-per-step 2 --eval-samples 1 --difficulty 3 --sampler-lag 1"
    assert main(["train", *out, *flags.split(), *small.split()]) == 0
    assert main(["train", *out, "--resume", "--steps", "2"]) == 0
    recipe = load_run(tmp_path / "run").config["recipe"]
    assert "masked_importance_weights" in str(recipe["importance"])
    names = ("entropy_coef", "top_entropy", "off_policy_threshold")
    assert [recipe[name] for name in names] == [0.01, 0.5, 0.4]

    from grpo_edu.diagnose.translate.trl_script import trl_script

    script, lost = trl_script(tmp_path / "run")
    assert "entropy_coef=0.01" in script and "use_vllm" not in script and "importance" in lost[-1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"loss": A.distillation_loss}, "needs a teacher"),
        ({"loss": A.dpo_loss}, "go together"),
        ({"advantages": A.preference_pairs}, "go together"),
        ({"loss": A.rejection_sampling_loss, "top_entropy": 0.5}, "Leave them out"),
        ({"importance": lambda old, sampler, mask: -mask}, "weight of 0 or more"),
        ({"importance": partial(A.truncated_importance_weights, level="word")}, "'token' or"),
        ({"loss": A.decoupled_ppo_loss, "importance": A.importance_weights}, "weights already"),
        ({"advantages": lambda r: A.maxrl_advantages(r - 1)}, "below 0"),
        ({"top_entropy": 1.5}, "from 0 to 1"),
    ],
)
def test_a_mix_that_would_fail_in_silence_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        quick(replace(PLAIN, **changes))


@pytest.mark.parametrize(
    ("translate", "name", "remedy"),
    [
        (to_trl, "dpo", r"DPOConfig\(loss_type='sigmoid', beta=0.1\)"),
        (to_verl, "rejection", "SFTTrainer"),
        (to_trl, "maxrl", "register_adv_est"),
        (to_trl, "dppo", "Translate it to verl"),
        (to_trl, "distillation", "DistillationTrainer"),
    ],
)
def test_what_a_trainer_lacks_is_refused_with_the_way_to_get_it(translate, name, remedy):
    with pytest.raises(ValueError, match=remedy):
        translate(replace(PLAIN, **VARIANTS[name]))


def test_what_is_lost_or_idle_among_the_corrections_is_said():
    assert "high-entropy" in str(to_verl(replace(PLAIN, top_entropy=0.2)).lost)
    assert "rollout_rs" in str(to_verl(replace(PLAIN, off_policy_threshold=0.5)).lost)
    assert "shares each token" in str(to_trl(replace(A.RECIPES["gspo"], top_entropy=0.2)).lost)
    older = from_trl({"use_vllm": True, "vllm_importance_sampling_cap": 2.0})
    assert older.recipe.importance.keywords["high"] == 2
    idle = from_trl({"vllm_importance_sampling_mode": "token_mask"})
    assert idle.recipe.importance is None and "use_vllm=True" in idle.warnings[-1]


@pytest.mark.parametrize("name", [name for name in A.RECIPES if name != "reinforce"])
def test_a_recipe_goes_to_verl_and_back(name):
    settings = {"max_length": 100, "learning_rate": 1e-3, "steps": 7, "warmup_steps": 2}
    there = to_verl(name, **settings).settings
    back = from_verl([f"{key}={value}" for key, value in there.items()])
    assert settings.items() <= back.settings.items() and not back.warnings[1:]
    assert to_verl(back.recipe, **back.settings).settings == there
    for field in ("advantages", "beta", "minibatches", "epochs", "credit", "overlong_buffer"):
        assert repr(getattr(back.recipe, field)) == repr(getattr(A.RECIPES[name], field))


def test_verls_settings_are_read_as_people_write_them():
    pasted = f"""algorithm.adv_estimator=grpo \\
        {ACTOR}.optim.lr=1e-5 {ACTOR}.entropy_coef=0.1 data.train_files="['a','b']" \\
        +algorithm.rollout_correction.rollout_is=token {ACTOR}.clip_ratio_low=null \\
        algorithm.rollout_correction.rollout_is_threshold="1_5" actor_rollout_ref.rollout.n=4"""
    result = from_verl(pasted)
    assert result.settings["learning_rate"] == 1e-5 and result.recipe.minibatches == 4
    assert result.recipe.importance.keywords == {"low": 1.0}
    assert (
        "Did you mean 'entropy_coeff'" in result.warnings[-1] and "weight_decay" in result.lost[0]
    )
    nested = {"algorithm": {"adv_estimator": "rloo"}, "actor_rollout_ref": {"rollout": {"n": 4}}}
    assert from_verl(nested).recipe.advantages is A.rloo_advantages


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"loss_type": "dapo"}, "none of verl's settings"),
        (["config.yaml"], "key=value"),
        ({"data.train_batch_size": 100}, "multiple of ppo_mini_batch_size"),
        ({f"{ACTOR}.optim.lr": "fast"}, "must be a number"),
        ({f"{ACTOR}.policy_loss.loss_mode": "geo_mean"}, "Unknown loss_mode"),
        ({"distillation.enabled": True}, "use_policy_gradient=true"),
    ],
)
def test_what_cannot_be_read_from_verl_is_refused(given, cause):
    with pytest.raises(ValueError, match=cause):
        from_verl(given)
