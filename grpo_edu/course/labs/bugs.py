"""The labs' bugs, each as an edit of trainer.py. Beware: these are the answers.

`python -m grpo_edu.course.labs.bugs` records every lab, with its bug and without.
"""

import inspect
from dataclasses import dataclass
from typing import Any

from grpo_edu.course.labs import PANELS, RECORDING, lab_setup, train_with, trainer
from grpo_edu.course.labs.loop import Loss
from grpo_edu.course.record import rounded
from grpo_edu.files import write_json
from grpo_edu.provenance import machine

SEEDS = (11, 12, 13, 14, 15)  # the labs were designed on seeds 0 to 5, and the notebooks run 0
Edit = tuple[str, str]


@dataclass(frozen=True)
class Bug:
    function: str  # that it is in
    edit: Edit
    near_miss: Edit  # a mend that isn't one
    advice: str  # for the near miss
    hints: tuple[str, str]
    explanation: str


MASK = "    is_stop = (tokens == stop).long()\n    return is_stop.cumsum(1) - is_stop == 0"
GROUPS = "rewards.view(-1, group_size)"
K3 = "return (-gap).exp() + gap - 1"
SCORING = "token_logp(logits, batch.tokens, batch.temperature)"
RATIO = "(logp - batch.old_logp)"
BUGS = {
    1: Bug(
        "group_advantages",
        (GROUPS, "rewards.view(group_size, -1).T"),
        (GROUPS, "rewards.view(group_size, -1)"),
        "That works only while there are as many prompts as completions in a group.",
        (
            "The groups are alive, so the signal is there. Does it reach the right completions?",
            "Give the first completion a reward of 1 and all others 0, twice: once as it is, and "
            "once moved along by one. Who gets the high advantage?",
        ),
        "The reshape dealt the rewards out like cards, so each completion got the advantage of "
        "another. Every tensor had the right shape, and the update was noise.",
    ),
    2: Bug(
        "completion_mask",
        (MASK, "    return tokens != stop"),
        (MASK, "    return torch.ones_like(tokens, dtype=torch.bool)"),
        "Now the padding counts too. Only the first stop token was the model's choice.",
        (
            "Read some completions. Which choice does the model seem to be forgetting how to make?",
            "Print one row of tokens above its mask. Is every token that the model chose in it?",
        ),
        "The padding is the stop token, so masking the padding masked the choice to stop. In a "
        "good answer every 'go on' was pushed up, and the 'stop' that ended it never was.",
    ),
    3: Bug(
        "group_advantages",
        (GROUPS, "rewards.nan_to_num(0.0).view(-1, group_size)"),
        (GROUPS, "rewards.nan_to_num(1.0).view(-1, group_size)"),
        "A completion with no score is now taken to be right. It should get no push at all.",
        (
            "The model is pushed away from something that is usually right. What else do those "
            "completions have in common?",
            "Try the rewards [1, 1, NaN] as one group. What should the advantages be?",
        ),
        "A missing score was read as 0. Scores go missing for long completions, so the judge's "
        "slowness became a punishment for working the sum out.",
    ),
    4: Bug(
        "kl_estimate",
        (K3, "return gap"),
        (K3, "return gap.exp() - gap - 1"),
        "That is k3 with the two models swapped, which is no longer unbiased.",
        (
            "The penalty's value is right on average. Training sees only its gradient.",
            "Find the penalty's gradient with respect to logp. Does it depend on the reference?",
        ),
        "k1 estimates the KL without bias, but as a loss its gradient is the same for every token, "
        "and averages to 0. It belongs in the reward; the loss needs k3.",
    ),
    5: Bug(
        "batch_loss",
        (SCORING, "token_logp(logits, batch.tokens)"),
        (SCORING, "token_logp(logits, batch.tokens, 1 / batch.temperature)"),
        "The sampler divides the logits by the temperature.",
        (
            "There is one update a round. What should the ratio be then, and what is it?",
            "Compare logp with batch.old_logp. What does the sampler know that the loss doesn't?",
        ),
        "Tokens were sampled at one temperature and scored at another. So the ratio compared two "
        "different distributions, and the clip cut in before the weights had moved.",
    ),
    6: Bug(
        "batch_loss",
        (RATIO, "(logp - logp.detach())"),
        (RATIO, "(logp - batch.ref_logp)"),
        "The ratio compares with the policy that sampled this round, not with the starting model.",
        (
            "Each round is used several times, and nothing is ever clipped. Can that be?",
            "What is the ratio at a round's last update? Which policy should it compare with?",
        ),
        "The old log-probabilities were taken from the current pass. That short cut is exact for "
        "a round's first update. After it the ratio stayed at 1, and the clip never braked.",
    ),
}


def edited_source(edit: Edit) -> str:
    """trainer.py's functions, with the edit made."""
    source = inspect.getsource(trainer)
    source = source[source.index("def ") :]
    assert source.count(edit[0]) == 1, f"trainer.py no longer has {edit[0]!r}"
    return source.replace(*edit)


def edited_loss(edit: Edit) -> Loss:
    names: dict[str, Any] = dict(vars(trainer))
    exec(edited_source(edit), names)  # our own source, as a lab's cell would run it
    return names["batch_loss"]


def record() -> None:
    labs: dict[int, Any] = {}
    for number, bug in BUGS.items():
        setup = lab_setup(number)
        labs[number] = {
            "settings": {k: v for k, v in vars(setup).items() if isinstance(v, int | float)}
        }
        for name, loss in {"sound": trainer.batch_loss, "faulty": edited_loss(bug.edit)}.items():
            runs = {seed: train_with(loss, setup, seed) for seed in SEEDS}
            labs[number][name] = [
                {
                    "seed": seed,
                    "accuracy": run.accuracy,
                    "history": {k: run.history[k] for k in PANELS},
                }
                for seed, run in runs.items()
            ]
        about = {"command": "python -m grpo_edu.course.labs.bugs", "machine": machine()}
        write_json(RECORDING, about | {"labs": rounded(labs)}, indent=None)


if __name__ == "__main__":
    record()
