"""Installed away from the checkout, the package still has its model and its notebooks."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from helpers import long_except, running_lab

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("kind", long_except(["wheel", "git"], "wheel"))
def test_train_and_lab_work_when_installed(kind, tmp_path):
    if kind == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy isn't a git checkout")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, source], check=True)
    assert list((site / "bin").glob("grpo-edu*"))

    installed = {"PYTHONPATH": str(site)}
    command = [sys.executable, "-m", "grpo_edu"]
    train = [*command, "train", "--steps", "1", "--difficulty", "2", "--out", "run"]
    subprocess.run(train, cwd=tmp_path, env=os.environ | installed, check=True)
    assert (tmp_path / "run/model/model.safetensors").exists()

    with running_lab([*command, "lab"], tmp_path, installed) as (address, token):
        url = f"{address}/api/contents/00_start_here.ipynb?token={token}"
        with build_opener(ProxyHandler({})).open(url) as reply:
            assert json.load(reply)["type"] == "notebook"
    # The checkout's own copy would have opened its notebooks in place.
    assert (tmp_path / "grpo-course/00_start_here.ipynb").exists()
    assert (tmp_path / "grpo-course/formulas.md").exists()
    # With this, a plain `jupyter lab` saves the widgets' pictures too.
    assert (site / "etc/jupyter/jupyter_server_config.d/grpo_edu.json").exists()
