"""Running a model on a conversation's prompts, with the KV cache kept between turns."""

import queue
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.generation import BaseStreamer

from chat_templating.compat import CACHE_ARGUMENTS, cache_argument
from chat_templating.conversation.kv_cache import CacheKeeper
from chat_templating.errors import ChatTemplateError

DEFAULT_MAX_NEW_TOKENS = 2048
# transformers writes a huge number for "no limit".
_NO_LIMIT = 10**9
_OWN_OPTIONS = ("inputs", "input_ids", "inputs_embeds", "attention_mask", *CACHE_ARGUMENTS)
# With one of these, `generate` makes a cache of its own kind, or does not simply go on from the one that it is given.
_OTHER_DECODING = ("prefill_chunk_size", "prompt_lookup_num_tokens", "assistant_early_exit", "token_healing", "use_mtp")
# Any further argument goes to the model, where it may change the keys, or replaces the decoding loop.
_SAFE_ARGUMENTS = frozenset(
    {"generation_config", "logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "streamer", "tokenizer"}
    | vars(GenerationConfig()).keys()
)

# Sees the reply so far after each new token, and returns whether to stop.
Watcher = Callable[[list[int]], bool]


class ModelRunner:
    """One conversation's use of a model."""

    def __init__(self, model: PreTrainedModel) -> None:
        if not hasattr(model, "generate") or getattr(model.config, "is_encoder_decoder", False):
            raise ChatTemplateError(
                f"model must be a causal language model, as from AutoModelForCausalLM, not {type(model).__name__}."
            )
        self.model = model
        self.cache = CacheKeeper(model)

    def context_length(self, tokenizer: PreTrainedTokenizerBase) -> int | None:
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
        self,
        options: Mapping[str, Any],
        used: int,
        context: int | None,
        stop_ids: list[int],
        tokenizer: PreTrainedTokenizerBase,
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
        inputs = self._model_inputs(prompt)
        reusable = self._can_reuse_cache(options)
        if reusable and (kept := self.cache.take(prompt)) is not None:
            options[cache_argument()] = kept
        try:
            output = self.model.generate(**inputs, **options)
        except ValueError as error:
            raise ChatTemplateError(f"generate() failed: {error}") from error
        ids = output.sequences[0].tolist()
        if reusable:
            # The last token was sampled, but never fed to the model.
            self.cache.keep(getattr(output, cache_argument(), None), ids[:-1], len(prompt))
        return ids[len(prompt) :]

    def _model_inputs(self, prompt: list[int]) -> dict[str, torch.Tensor]:
        """The one place where a prompt becomes the model's inputs."""
        if max(prompt) >= (rows := self.model.get_input_embeddings().weight.shape[0]) > 0:
            raise ChatTemplateError(
                f"The prompt holds the id {max(prompt)}, but the model has {rows} embeddings. "
                "Use the model's own tokenizer, or resize the model for the tokens that were added."
            )
        ids = torch.tensor([prompt], device=self.model.device)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    def stream(
        self, prompt: list[int], options: Mapping[str, Any], watch: Watcher | None
    ) -> Generator[list[int], None, None]:
        """Yields new ids as they are sampled. Closing the iterator stops the model after its current step."""
        if (self.setting("num_beams", options) or 1) > 1:
            raise ChatTemplateError("Beam search knows its reply only at the end. Use send(), or num_beams=1.")
        updates: queue.SimpleQueue[tuple[list[int], bool] | BaseException] = queue.SimpleQueue()
        closed = threading.Event()
        # Autocast holds for one thread only, so the caller's is carried over.
        device = self.model.device.type
        autocast = torch.autocast(device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))

        def report(reply: list[int]) -> bool:
            return closed.is_set() or bool(watch and watch(reply))

        def work() -> None:
            try:
                relay = _Relay(lambda ids: updates.put((ids, False)), options.get("streamer"))
                with autocast:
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

    def _check(self, options: Mapping[str, Any]) -> None:
        for name in _OWN_OPTIONS:
            if name in options:
                raise ChatTemplateError(f"The conversation passes {name} to generate() itself. Leave it out.")
        if (self.setting("num_return_sequences", options) or 1) > 1:
            raise ChatTemplateError("A turn has one reply, so num_return_sequences must be 1.")

    def _criterion(self, watch: Watcher, prompt: Sequence[int]) -> Callable[..., torch.Tensor]:
        def should_stop(input_ids: torch.Tensor, scores: torch.Tensor, **kwargs: object) -> torch.Tensor:
            verdicts = [watch(reply) for reply in input_ids[:, len(prompt) :].tolist()]
            return torch.tensor(verdicts, device=input_ids.device)

        return should_stop

    def _can_reuse_cache(self, options: Mapping[str, Any]) -> bool:
        return (
            self.setting("use_cache", options) is not False
            and (self.setting("num_beams", options) or 1) == 1
            # generate() reads "hybrid", which older checkpoints name, as its default.
            and self.setting("cache_implementation", options) in (None, "hybrid")
            and not any(self.setting(name, options) for name in _OTHER_DECODING)
            and all(name in _SAFE_ARGUMENTS or value is None for name, value in options.items())
        )


class _Relay:
    """A streamer for `generate` that hands on the new ids, and also serves the caller's own streamer."""

    def __init__(self, receive: Callable[[list[int]], None], streamer: BaseStreamer | None) -> None:
        self._receive, self._streamer = receive, streamer
        self._past_prompt = False

    def put(self, ids: torch.Tensor) -> None:
        if self._past_prompt:
            self._receive(ids.flatten().tolist())
        self._past_prompt = True
        if self._streamer:
            self._streamer.put(ids)

    def end(self) -> None:
        if self._streamer:
            self._streamer.end()
