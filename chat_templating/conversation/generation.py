"""Running a model on a conversation's prompts, with the KV cache kept between turns."""

import queue
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chat_templating.conversation.sequences import common_length
from chat_templating.errors import ChatTemplateError, import_extra

DEFAULT_MAX_NEW_TOKENS = 2048
# transformers writes a huge number for "no limit".
_NO_LIMIT = 10**9
_OWN_OPTIONS = ("inputs", "input_ids", "inputs_embeds", "attention_mask", "cache", "past_key_values")

# Sees the reply so far after each new token, and returns whether to stop.
Watcher = Callable[[list[int]], bool]


@dataclass
class _KeptCache:
    cache: Any
    ids: list[int]
    weights: list[tuple[int, int]]


class ModelRunner:
    """One conversation's use of a model."""

    def __init__(self, model: Any) -> None:
        self._torch = import_extra("torch", "torch")
        if not hasattr(model, "generate") or getattr(model.config, "is_encoder_decoder", False):
            raise ChatTemplateError(
                f"model must be a causal language model, as from AutoModelForCausalLM, not {type(model).__name__}."
            )
        self.model = model
        self._kept: _KeptCache | None = None

    def context_length(self, tokenizer: Any) -> int | None:
        limits = (
            getattr(self.model.config.get_text_config(), "max_position_embeddings", None),
            tokenizer.model_max_length,
        )
        return min((int(limit) for limit in limits if limit and 0 < limit < _NO_LIMIT), default=None)

    def reserve(self, options: Mapping[str, Any], context: int) -> int:
        """How much of the context to keep free for the reply."""
        asked = options.get("max_new_tokens")
        if asked is not None and (type(asked) is not int or asked < 1):
            raise ChatTemplateError(f"max_new_tokens must be a positive number of tokens, not {asked!r}.")
        return asked or min(self.setting("max_new_tokens", options) or DEFAULT_MAX_NEW_TOKENS, context // 4)

    def completed(
        self, options: Mapping[str, Any], used: int, context: int | None, stop_ids: list[int], tokenizer: Any
    ) -> dict[str, Any]:
        """The options for a prompt of `used` tokens, with the length, stops and padding filled in."""
        self._check(options)
        length = self.setting("max_new_tokens", options) or DEFAULT_MAX_NEW_TOKENS
        if options.get("max_length") and not options.get("max_new_tokens"):
            length = options["max_length"] - used
            if length < 1:
                raise ChatTemplateError(
                    f"max_length={options['max_length']} counts the prompt too, which has {used} tokens. "
                    "Pass max_new_tokens instead."
                )
        filled = {**options, "max_length": None, "max_new_tokens": min(length, context - used) if context else length}
        filled["eos_token_id"] = stop_ids
        if stop_ids and self.setting("pad_token_id", options) is None:
            filled["pad_token_id"] = stop_ids[0]
        if self.setting("stop_strings", options):
            filled.setdefault("tokenizer", tokenizer)
        return filled

    def setting(self, name: str, options: Mapping[str, Any]) -> Any:
        """The value that `generate` would use: the call's, else that of its generation config, else the model's."""
        configs = (options.get("generation_config"), self.model.generation_config)
        values = (options.get(name), *(getattr(config, name, None) for config in configs))
        return next((value for value in values if value is not None), None)

    def generate(self, prompt: list[int], options: Mapping[str, Any], watch: Watcher | None = None) -> list[int]:
        """The ids that the model writes after `prompt`."""
        options = {**options, "return_dict_in_generate": True}
        if watch:
            options["stopping_criteria"] = [*(options.get("stopping_criteria") or ()), self._criterion(watch, prompt)]
        reusable = self._can_reuse_cache(options)
        weights = self._weights()
        if reusable and (kept := self._take_cache(prompt, weights)) is not None:
            options["cache"] = kept
        if max(prompt) >= (rows := self.model.get_input_embeddings().weight.shape[0]) > 0:
            raise ChatTemplateError(
                f"The prompt holds the id {max(prompt)}, but the model has {rows} embeddings. "
                "Use the model's own tokenizer, or resize the model for the tokens that were added."
            )
        inputs = self._torch.tensor([prompt], device=self.model.device)
        try:
            output = self.model.generate(input_ids=inputs, attention_mask=self._torch.ones_like(inputs), **options)
        except ValueError as error:
            raise ChatTemplateError(f"generate() failed: {error}") from error
        ids = output.sequences[0].tolist()
        cache: Any = getattr(output, "cache", None)
        # The last token was sampled, but never fed to the model.
        if reusable and hasattr(cache, "crop") and cache.get_seq_length() == len(ids) - 1:
            self._kept = _KeptCache(cache, ids[:-1], weights)
        return ids[len(prompt) :]

    def stream(
        self, prompt: list[int], options: Mapping[str, Any], watch: Watcher | None
    ) -> Generator[list[int], None, None]:
        """Yields new ids as they are sampled. Closing the iterator stops the model after its current step."""
        if (self.setting("num_beams", options) or 1) > 1:
            raise ChatTemplateError("Beam search knows its reply only at the end. Use send(), or num_beams=1.")
        updates: queue.SimpleQueue[tuple[list[int], bool] | BaseException] = queue.SimpleQueue()
        closed = threading.Event()

        def report(reply: list[int]) -> bool:
            return closed.is_set() or bool(watch and watch(reply))

        def work() -> None:
            try:
                relay = _Relay(lambda ids: updates.put((ids, False)), options.get("streamer"))
                self.generate(prompt, {**options, "streamer": relay}, report)
                updates.put(([], True))
            except BaseException as error:
                updates.put(error)

        worker = threading.Thread(target=work, name="chat-templating-generate")
        worker.start()
        try:
            finished = False
            while not finished:
                update = updates.get()
                if isinstance(update, BaseException):
                    raise update
                ids, finished = update
                yield ids
        finally:
            closed.set()
            worker.join()

    def drop_cache(self) -> None:
        self._kept = None

    def _check(self, options: Mapping[str, Any]) -> None:
        for name in _OWN_OPTIONS:
            if name in options:
                raise ChatTemplateError(f"The conversation passes {name} to generate() itself. Leave it out.")
        if (self.setting("num_return_sequences", options) or 1) > 1:
            raise ChatTemplateError("A turn has one reply, so num_return_sequences must be 1.")

    def _criterion(self, watch: Watcher, prompt: Sequence[int]) -> Callable[..., Any]:
        def should_stop(input_ids: Any, scores: Any, **kwargs: Any) -> Any:
            verdicts = [watch(reply) for reply in input_ids[:, len(prompt) :].tolist()]
            return self._torch.tensor(verdicts, device=input_ids.device)

        return should_stop

    def _can_reuse_cache(self, options: Mapping[str, Any]) -> bool:
        return (
            self.setting("use_cache", options) is not False
            and (self.setting("num_beams", options) or 1) == 1
            # generate() reads "hybrid", which older checkpoints name, as its default.
            and self.setting("cache_implementation", options) in (None, "hybrid")
        )

    def _weights(self) -> list[tuple[int, int]]:
        """Changes when the model is trained, moved or cast, each of which makes the cache stale."""
        return [
            (weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in self.model.parameters()
        ]

    def _take_cache(self, prompt: list[int], weights: list[tuple[int, int]]) -> Any:
        """The cache, cut back to what the prompt starts with. It is given up, since a failed call would spoil it."""
        kept, self._kept = self._kept, None
        if kept is None or kept.weights != weights:
            return None
        # The model needs at least one new token to predict from.
        shared = min(common_length(kept.ids, prompt), len(prompt) - 1)
        if shared < len(kept.ids):
            if not shared or not kept.cache.is_croppable:
                return None
            try:
                kept.cache.crop(shared - len(kept.ids))
            except RuntimeError:
                # A sliding window or a recurrent state cannot be wound back.
                return None
        return kept.cache


class _Relay:
    """A streamer for `generate` that hands on the new ids, and also serves the caller's own streamer."""

    def __init__(self, receive: Callable[[list[int]], None], streamer: Any) -> None:
        self._receive, self._streamer = receive, streamer
        self._past_prompt = False

    def put(self, ids: Any) -> None:
        if self._past_prompt:
            self._receive(ids.flatten().tolist())
        self._past_prompt = True
        if self._streamer:
            self._streamer.put(ids)

    def end(self) -> None:
        if self._streamer:
            self._streamer.end()
