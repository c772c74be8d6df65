"""The sampler, the loop, and what a run stores."""

from grpo_edu.training.checkpoint import RunError
from grpo_edu.training.evaluation import sample_groups
from grpo_edu.training.plan import estimate_memory
from grpo_edu.training.policy import Policy, load_policy
from grpo_edu.training.reward_model import fit_reward_model
from grpo_edu.training.run import Run, load_run, train
from grpo_edu.training.sampler import completion_mask
from grpo_edu.training.spread import check_spread
from grpo_edu.training.trials import compare

__all__ = [
    "Policy",
    "Run",
    "RunError",
    "check_spread",
    "compare",
    "completion_mask",
    "estimate_memory",
    "fit_reward_model",
    "load_policy",
    "load_run",
    "sample_groups",
    "train",
]
