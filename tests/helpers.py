"""Small models and tasks that several test files use."""

import json
import os
import random
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch

from grpo_edu import load_run, train
from grpo_edu.algorithms import RECIPES, process_advantages
from grpo_edu.tasks import digit_sum
from grpo_edu.training import Policy, load_policy
from grpo_edu.training.learner import make_learner
from grpo_edu.training.rollouts import sample_completions, score_groups
from grpo_edu.training.settings import Settings
from grpo_edu.training.studies.supervised import VOCABULARY, character_tokenizer

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
_FULL = digit_sum((3, 4))
TASK = replace(_FULL, train=_FULL.train[:64], held_out=_FULL.held_out[:4])
PROCESS = replace(RECIPES["grpo"], advantages=process_advantages, credit="process")
ALL_RECIPES = {**RECIPES, "process": PROCESS}


def long_except(cases, *kept):
    """For `parametrize`: `make test` runs the kept cases, and `make long` runs the others."""
    assert set(kept) <= set(cases)
    return [pytest.param(case, marks=() if case in kept else pytest.mark.long) for case in cases]


def quick(recipe="grpo", task=TASK, **keywords):
    """A run of two small steps."""
    small = {"steps": 2, "prompts_per_step": 4, "eval_samples": 1, "progress": False}
    return train(recipe, task, **small | keywords)


def tiny_gpt2(**changes):
    """Absolute positions, and dropout that is on unless someone turns it off."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    shape = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64, "initializer_range": 0.3}
    tokens = {"vocab_size": len(VOCABULARY), "bos_token_id": 0, "eos_token_id": 0}
    model = GPT2LMHeadModel(GPT2Config(**shape | tokens | changes))
    return Policy(model, character_tokenizer())


def learner_and_groups(recipe, task=TASK, *, double=False, **settings):
    policy = load_policy()
    if double:
        policy.model.double()
    learner = make_learner(recipe, task, policy, Settings(**settings))
    problems = task.train[:4]
    completions = sample_completions(policy, problems, learner.settings, random.Random(0))
    return learner, score_groups(task, problems, completions)


def weights_of(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def gradient_of(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def without_times(history):
    return [{key: row[key] for key in row if not key.startswith("time_")} for row in history]


def assert_same_run(folder, other):
    first, second = load_run(folder), load_run(other)
    assert torch.equal(weights_of(first.policy.model), weights_of(second.policy.model))
    assert without_times(first.history) == without_times(second.history)
    assert first.eval == second.eval
    assert (folder / "rollouts.jsonl").read_bytes() == (other / "rollouts.jsonl").read_bytes()


def close(actual, expected, tolerance=1e-6):
    expected = torch.as_tensor(expected, dtype=actual.dtype)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


@contextmanager
def running_lab(command, folder, environment=()):
    """Run a `grpo-edu lab` command on a free local port, and yield its address and token."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, token, log = f"http://127.0.0.1:{port}", secrets.token_hex(16), folder / "lab.log"
    private = {f"JUPYTER_{kind}_DIR": str(folder / kind) for kind in ("CONFIG", "RUNTIME", "DATA")}
    environment = os.environ | private | dict(environment) | {"JUPYTER_TOKEN": token}
    # JupyterLab would otherwise ask the internet for news and updates.
    (folder / "CONFIG").mkdir()
    offline = {
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    }
    settings = {"LabApp": offline, "ServerApp": {"ip": "127.0.0.1"}}
    (folder / "CONFIG/jupyter_server_config.json").write_text(json.dumps(settings))
    command = [*map(str, command), "--no-browser", "--port", str(port)]
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        for _ in range(1200):
            assert server.poll() is None, log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield address, token
    finally:
        server.terminate()
        server.wait()
