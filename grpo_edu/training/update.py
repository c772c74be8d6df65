"""One update. The loss sees the whole mini-batch; the model sees only a weight on each token."""

import inspect
from collections.abc import Callable
from functools import partial

from torch import Tensor

from grpo_edu.algorithms import clip_fraction, sequence_mean
from grpo_edu.functions import name_of, parameters_of
from grpo_edu.training.batch import Batch
from grpo_edu.training.descent import descend
from grpo_edu.training.learner import Learner


def update(learner: Learner, batch: Batch, *, first: bool) -> dict[str, float]:
    """Step the policy, and the critic if there is one. `first`: neither has moved this round."""
    known_logp, known_values = (batch.old_logp, batch.old_values) if first else (None, None)
    loss_of = partial(policy_loss, learner, batch)
    logp, loss, grad_norm = descend(learner, "policy", batch, learner.logp, loss_of, known_logp)
    clipped = clip_fraction(bound_loss(learner), logp, batch.old_logp, batch.advantages, batch.mask)
    stats = {"loss": loss, "grad_norm": grad_norm, "clip_fraction": clipped}
    if learner.recipe.credit == "critic":
        loss_of = partial(critic_loss, learner, batch)
        _, stats["value_loss"], _ = descend(
            learner, "critic", batch, learner.values, loss_of, known_values
        )
    return stats


def policy_loss(learner: Learner, batch: Batch, logp: Tensor) -> Tensor:
    recipe = learner.recipe
    loss = partial(bound_loss(learner), logp, batch.old_logp, batch.advantages, batch.mask)
    if not (recipe.beta and recipe.kl_in == "loss"):
        return _checked(loss(), recipe.loss)
    kl_penalty = recipe.beta * recipe.kl(logp, batch.ref_logp)
    parameters = parameters_of(recipe.loss)
    if "kl_penalty" in parameters or any(
        parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in parameters.values()
    ):
        return _checked(loss(kl_penalty=kl_penalty), recipe.loss)
    # A loss that takes no penalty still gets the recipe's, averaged as GRPO does.
    return _checked(loss(), recipe.loss) + sequence_mean(kl_penalty, batch.mask)


def critic_loss(learner: Learner, batch: Batch, values: Tensor) -> Tensor:
    function = learner.recipe.value_loss
    return _checked(function(values, batch.old_values, batch.returns, batch.mask), function)


def bound_loss(learner: Learner) -> Callable[..., Tensor]:
    """The recipe's loss, given the run's `max_length` if it asks for one, as Dr. GRPO's does."""
    loss = learner.recipe.loss
    if "max_length" in parameters_of(loss):
        return partial(loss, max_length=learner.settings.max_length)
    return loss


def _checked(loss: object, function: Callable) -> Tensor:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        got = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
        raise ValueError(
            f"The loss {name_of(function)!r} must return a tensor that holds one number; got "
            f"{got}. End it with an average, such as token_mean(losses, mask)."
        )
    if not loss.requires_grad:
        raise ValueError(
            f"The loss {name_of(function)!r} has no gradient. It must depend on its first "
            "argument, with no .detach() or .item() on the way."
        )
    return loss
