import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import close, quick
from methods import METHODS, gradients_of_a_run
from two_processes import NAMES, gradients_of_a_round

from grpo_edu import load_run
from grpo_edu.training.models.processes import Processes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="torchrun is tested on Linux"),
]
TWO_GPUS = [pytest.mark.gpu, pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no 2 GPUs")]


def torchrun(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address]
    done = subprocess.run([*launcher, *map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=TWO_GPUS)])
def both(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    torchrun(Path(__file__).with_name("two_processes.py"), folder, request.param)
    return folder, *(json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1))


def test_the_processes_sample_different_completions_of_the_same_prompt(both):
    _, first, second = both
    assert len(first["sampled"]) == len(second["sampled"]) == 16
    assert sum(a != b for a, b in zip(first["sampled"], second["sampled"], strict=True)) > 8


@pytest.mark.parametrize("name", NAMES)
def test_a_given_batch_gives_the_update_of_one_process(both, name):
    expected = gradients_of_a_round(name)
    assert expected.any()
    for seen in both[1:]:
        close(expected, seen["gradients"][name], 1e-4 * float(expected.abs().max()))


@pytest.mark.parametrize("name", METHODS)
def test_a_method_of_ones_own_gives_the_updates_of_one_process(both, name):
    expected = gradients_of_a_run(name)
    for seen in both[1:]:
        close(expected, seen["methods"][name], 1e-4 * float(expected.abs().max()))


def test_a_resumed_run_of_two_is_the_run_of_one_and_is_stored_once(both):
    folder, first, second = both
    assert first["weights"] == second["weights"]
    stored = load_run(folder / "run").history
    assert stored == first["history"]
    for together, alone in zip(stored, quick(steps=3, sampler_lag=1).history, strict=True):
        for key in ("completions", "reward", "length", "grad_norm"):
            assert together[key] == pytest.approx(alone[key], rel=1e-2)
    assert len((folder / "run/rollouts.jsonl").read_text().splitlines()) == 3 * 32


def test_processes_with_different_arguments_are_refused(both):
    assert all("same arguments: settings seed" in seen["refusal"] for seen in both[1:])


@pytest.mark.long
def test_the_command_speaks_once(tmp_path):
    flags = ["--steps", 1, "--difficulty", 2, "--out", tmp_path]
    printed = torchrun("-m", "grpo_edu", "train", *flags)
    assert printed.count("Memory estimate") == printed.count("Saved in") == 1


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_the_shares_cover_every_item_once(size):
    for count in range(10):
        shares = [Processes(rank, size).shard(range(count)) for rank in range(size)]
        assert [item for share in shares for item in share] == list(range(count))
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
