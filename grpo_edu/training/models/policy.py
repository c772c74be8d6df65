"""The policy: a `transformers` causal language model with its tokenizer."""

import copy
import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from grpo_edu.common.paths import BASE_MODEL
from grpo_edu.tasks.problems import Problem, as_problem, text_of, with_think_tags
from grpo_edu.training.models.adapters import import_peft, is_an_adapter, merged, unwrapped
from grpo_edu.training.models.decoders import cache_works

SMALL_MODEL = 10_000_000  # parameters


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    model: Any
    tokenizer: Any
    # The short cuts that have been proved on this model, for one run. See training/proof.py.
    savings: tuple[str, ...] = field(default=(), kw_only=True)

    @cached_property
    def has_kv_cache(self) -> bool:
        return cache_works(unwrapped(self.model))

    @cached_property
    def stop_ids(self) -> list[int]:
        """Every token that ends a completion. Chat models often have several."""
        declared = getattr(getattr(self.model, "generation_config", None), "eos_token_id", None)
        declared = declared if isinstance(declared, list | tuple) else [declared]
        found: set[Any] = {self.tokenizer.eos_token_id, *declared, self._end_of_reply()}
        return sorted(found - {None})

    def _end_of_reply(self) -> int | None:
        """The special token with which the chat template ends a reply. A base model's eos isn't."""
        if not self.tokenizer.chat_template:
            return None
        from jinja2 import TemplateError

        chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "REPLY"}]
        try:
            ending = self.tokenizer.apply_chat_template(chat, tokenize=False).rpartition("REPLY")[2]
        except (TemplateError, TypeError):  # `render` explains it, if the template is used at all
            return None
        added = self.tokenizer.get_added_vocab()
        return next((added[token] for token in added if ending.rstrip().endswith(token)), None)

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.numel() for parameter in self.model.parameters())

    @cached_property
    def batch_caps(self) -> dict[str, int]:
        """Batch sizes that running out of memory has forced down, by the name of the setting."""
        return {}

    @cached_property
    def positions(self) -> float:
        """The most tokens that it can read at once."""
        return getattr(self.model.config, "max_position_embeddings", None) or math.inf

    @property
    def score_dtype(self) -> torch.dtype:
        """The type of its log-probabilities: float32, even where its weights have fewer bits."""
        return torch.promote_types(self.model.dtype, torch.float32)

    @cached_property
    def _end_of_turn(self) -> str:
        """What the chat template writes between a user's message and the reply."""
        chat = self.templated([{"role": "user", "content": "MESSAGE"}], {})
        return with_think_tags(chat.rpartition("MESSAGE")[2]).partition("<think>")[0].strip()

    def templated(self, messages: Any, options: Mapping[str, Any]) -> str:
        is_begun = messages[-1]["role"] == "assistant"  # the model goes on from there
        return self.tokenizer.apply_chat_template(
            list(messages),
            tokenize=False,
            add_generation_prompt=not is_begun,
            continue_final_message=is_begun,
            **options,
        )

    def is_templated_already(self, problem: Problem) -> bool:
        if not self.tokenizer.chat_template or len(problem.conversation) > 1:
            return False
        return len(self._end_of_turn) > 2 and self._end_of_turn in problem.prompt

    def uses_template(self, problem: Problem) -> bool:
        wanted = self.tokenizer.chat_template and problem.chat_template
        return bool(wanted) and not self.is_templated_already(problem)

    def render(self, prompt: str | Problem) -> str:
        """The text that the model reads."""
        problem = as_problem(prompt)
        if not self.uses_template(problem):
            return text_of(problem.conversation)
        from jinja2 import TemplateError

        try:
            return self.templated(problem.conversation, problem.template_options)
        except (TemplateError, TypeError) as error:
            raise ValueError(
                f"The model's chat template refuses the prompt {problem.prompt!r:.100}: {error}. "
                "Change the messages or the template_options, or skip it with --no-chat-template."
            ) from error

    def encode(self, prompt: str | Problem) -> tuple[int, ...]:
        problem = as_problem(prompt)
        text = self.render(problem)
        # A chat template writes the start token itself.
        is_chat = self.uses_template(problem) or self.is_templated_already(problem)
        ids = self.tokenizer.encode(text, add_special_tokens=not is_chat)
        unknown = self.tokenizer.unk_token_id
        if not ids or (
            unknown in ids
            and self.tokenizer.unk_token not in text
            and unknown != self.tokenizer.bos_token_id
        ):
            raise ValueError(
                f"The model's tokenizer can't spell the prompt {problem.prompt!r:.200}. Reword "
                "the prompt, or pass another model. The shipped one knows printable ASCII only."
            )
        return tuple(ids)

    def decode(self, token_ids: Sequence[int]) -> str:
        """The text of a completion. Only the stop token is left out, so a reward sees the rest."""
        shown = [token for token in token_ids if token not in self.stop_ids]
        return self.tokenizer.decode(shown, clean_up_tokenization_spaces=False)

    def stop_after(self, prompt: str | Problem) -> int:
        """The stop token that ends a reply to this prompt. A chat may have one of its own."""
        if not self.stop_ids:
            raise ValueError("The model has no stop token. Set its tokenizer's eos_token.")
        if self.uses_template(as_problem(prompt)):
            for token in self.stop_ids:
                if self._end_of_turn.startswith(self.tokenizer.decode([token])):
                    return token
        own = self.tokenizer.eos_token_id
        return self.stop_ids[0] if own is None else own

    def check_one_rope(self, shortest_prompt: int, longest_text: int) -> None:
        """LongRoPE changes every token's position code once a batch's longest text passes a length.

        A token would then be scored under other codes than it was sampled under.
        """
        rope = getattr(self.model.config.get_text_config(), "rope_parameters", None) or {}
        switch = rope.get("original_max_position_embeddings", math.inf)
        if rope.get("rope_type") == "longrope" and shortest_prompt <= switch < longest_text - 1:
            raise ValueError(
                f"The model changes its position codes beyond {switch} tokens, so the sampler and "
                f"the trainer would disagree. Prompts and completions here reach {longest_text}. "
                "Lower max_length, or shorten the prompts."
            )

    def check_fits(self, prompt_length: int, max_length: int) -> None:
        if prompt_length + max_length > self.positions:
            raise ValueError(
                f"A prompt of {prompt_length} tokens and a max_length of {max_length} don't fit in "
                f"the model's {self.positions} positions. Lower max_length, or shorten the prompts."
            )

    def save(self, folder: str | os.PathLike) -> None:
        """Write a folder that `from_pretrained` and `load_policy` open."""
        with no_progress_bars():
            self.model.save_pretrained(folder)
            if len(self.stop_ids) > 1:  # so that `generate` stops where training did
                generation = copy.deepcopy(self.model.generation_config)
                generation.eos_token_id = self.stop_ids
                generation.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def __repr__(self) -> str:
        return f"<Policy: {type(self.model).__name__}, {self.size:,} parameters>"


def load_policy(model: Any = None, tokenizer: Any = None) -> Policy:
    """A policy of one's own to train: whatever is passed in is copied, and stays as it is.

    `model` is None for the shipped base model, a folder, a hub name, a `Policy`, or a
    `transformers` causal LM. The tokenizer defaults to the one saved with the model.
    """
    if isinstance(model, Policy):
        model, tokenizer = model.model, model.tokenizer if tokenizer is None else tokenizer
    if model is None or isinstance(model, str | os.PathLike):
        source = address_of(BASE_MODEL if model is None else model)
        if is_an_adapter(source):
            import_peft()
        model = _from_pretrained("AutoModelForCausalLM", source, dtype=torch.float32)
        model = merged(model)  # the source may be an adapter, which brings its base with it
    elif isinstance(model, torch.nn.Module) and hasattr(model, "config"):
        model = copy.deepcopy(model)
    else:
        raise TypeError(
            "model must be None, a folder, a hub name, a Policy or a transformers causal LM; "
            f"got a {type(model).__name__}."
        )
    if tokenizer is None:
        if not model.name_or_path:
            raise ValueError("This model has no saved tokenizer. Pass Policy(model, tokenizer).")
        tokenizer = _from_pretrained("AutoTokenizer", model.name_or_path)
    # In 16 bits a small update rounds away to nothing, so the weights that train are float32.
    model.to(torch.promote_types(model.dtype, torch.float32))
    # Dropout stays off for good: it would make the policy differ from the one that sampled.
    return Policy(model.eval(), tokenizer)


def address_of(source: str | os.PathLike) -> str:
    """A hub name, or a path that holds from any folder."""
    return os.path.abspath(source) if os.path.exists(source) else str(source)


def load_reference(model: Any, policy: Policy) -> Policy:
    """A model to measure `policy` against. It may be of any size, but must read the same tokens."""
    has_no_tokenizer = isinstance(model, torch.nn.Module) and not getattr(model, "name_or_path", "")
    reference = load_policy(model, policy.tokenizer if has_no_tokenizer else None)
    vocabulary = policy.tokenizer.get_vocab()
    embedded = len(reference.model.get_input_embeddings().weight)
    if reference.tokenizer.get_vocab() != vocabulary or embedded <= max(vocabulary.values()):
        raise ValueError(
            "The reference has another vocabulary than the policy, so their probabilities of a "
            "token can't be compared. Take a reference with the policy's tokenizer."
        )
    return reference


def bytes_of(tensor: torch.Tensor) -> memoryview:
    return tensor.detach().cpu().flatten().view(torch.uint8).numpy().data


def hash_tensors(tensors: Mapping[str, torch.Tensor]) -> str:
    """A hash of named tensors, which changes if any of their bytes do."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(bytes_of(tensors[name]))
    return digest.hexdigest()


@contextmanager
def threads_for(policy: Policy) -> Iterator[None]:
    """Give a small model one thread. More don't help it, and they stall when a core is busy."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if policy.size < SMALL_MODEL else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _from_pretrained(loader: str, source: str, **options: Any) -> Any:
    import transformers  # takes seconds, so it waits until a model is needed
    from safetensors import SafetensorError

    try:
        with no_progress_bars():
            return getattr(transformers, loader).from_pretrained(source, **options)
    except (OSError, ValueError, SafetensorError) as error:
        is_gone = os.path.isabs(source) and not os.path.exists(source)
        reason = "There is no such folder." if is_gone else " ".join(str(error).split())
        is_run = (Path(source) / "model").is_dir()
        remedy = (
            f"For a run's trained model, pass {str(Path(source) / 'model')!r}."
            if is_run
            else "Give a folder written by save_pretrained, or the name of a model on the hub. "
            "The first use of a hub model needs the network."
        )
        raise ValueError(f"Can't load the model {source!r}: {reason:.1000} {remedy}") from error


@contextmanager
def no_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    was_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_on:
            logging.enable_progress_bar()
