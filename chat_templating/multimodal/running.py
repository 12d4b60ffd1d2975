"""Running a processor's own call on rendered chats, with us in the place of its tokenizer."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chat_templating import compat
from chat_templating.encoding.batching import Row
from chat_templating.encoding.binding import for_each_chat
from chat_templating.errors import ChatTemplateError, MediaError
from chat_templating.multimodal.adapter import PREPROCESSORS, Adapter
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.chats import RenderedChat
from chat_templating.multimodal.opening import Opener
from chat_templating.multimodal.reuse import ReusingPreprocessor
from chat_templating.template.fitting.stand_ins import Edit

_USUAL_SAMPLING_RATE = 16_000


class TokenizerCall(NamedTuple):
    """What a processor asks its tokenizer to encode."""

    texts: list[str]
    is_batch: bool
    options: dict[str, Any]
    # For each text, what took the place of its placeholders. Empty where the class does not say.
    expansions: list[list[Edit]]


class StopAfterMeasuring(Exception):
    """Ends a processor's call as soon as the length of its rows is known."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows


def sampling_rate(adapter: Adapter, call: CallOptions) -> int:
    chosen = call.processor.get("sampling_rate") or call.processor.get("audio_kwargs", {}).get("sampling_rate")
    return chosen or getattr(adapter.preprocessor("audio"), "sampling_rate", _USUAL_SAMPLING_RATE)


def opener_for(adapter: Adapter, call: CallOptions) -> Opener:
    return Opener(adapter.sources, adapter.cache, sampling_rate(adapter, call))


def run_processor(
    adapter: Adapter,
    chats: Sequence[RenderedChat],
    call: CallOptions,
    opener: Opener,
    encode: Callable[[TokenizerCall], Any],
) -> Any:
    """The processor's result. `encode` answers where it would have its tokenizer encode the chats."""
    processor = copy.copy(adapter.processor)
    stand_in = _TokenizerStandIn(processor.tokenizer, len(chats), encode)
    attributes = vars(processor)
    attributes["tokenizer"] = stand_in
    for name in (*PREPROCESSORS["image"], *PREPROCESSORS["audio"]):
        if attributes.get(name) is not None:
            attributes[name] = ReusingPreprocessor(attributes[name], adapter.cache)
    if expand := compat.expanding_method(adapter.processor):
        attributes[compat.EXPANDING_METHOD] = stand_in.noting_expansions(expand)
    keywords = compat.in_groups(_keywords_with_media(adapter, chats, call, opener))
    try:
        return processor(text=[chat.text for chat in chats] if call.is_batch else chats[0].text, **keywords)
    except ChatTemplateError:
        raise
    except (ValueError, TypeError, IndexError, RuntimeError) as error:
        paths = [part.path for chat in chats for part in chat.media]
        if not paths:
            raise ChatTemplateError(f"{type(processor).__name__} refuses this call: {error}") from error
        listed = ", ".join(dict.fromkeys(paths[:5]))
        raise MediaError(f"{type(processor).__name__} refuses this call, with media in {listed}: {error}") from error


def _keywords_with_media(
    adapter: Adapter, chats: Sequence[RenderedChat], call: CallOptions, opener: Opener
) -> dict[str, Any]:
    """The keywords of the call, with the media laid out as transformers does."""

    def opened(kind: str) -> list[list[Any]]:
        def of_chat(chat: RenderedChat) -> list[Any]:
            return [opener.open(part) for part in chat.media if part.kind == kind]

        return for_each_chat(of_chat, chats) if len(chats) > 1 else [of_chat(chats[0])]

    keywords = dict(call.processor)
    for name, kind in (("images", "image"), ("videos", "video")):
        if any(nested := opened(kind)):
            keywords[name] = nested
    if sounds := [sound for of_chat in opened("audio") for sound in of_chat]:
        keywords["audio"] = sounds
        if "sampling_rate" not in keywords.get("audio_kwargs", {}):
            keywords["sampling_rate"] = sampling_rate(adapter, call)
    return keywords


class _TokenizerStandIn:
    """The first call with one text for each chat is ours. All else goes to the tokenizer."""

    def __init__(self, tokenizer: Any, count: int, encode: Callable[[TokenizerCall], Any]) -> None:
        self._tokenizer, self._count, self._encode = tokenizer, count, encode
        self._expansions: list[list[Edit]] = []
        self._has_encoded = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tokenizer, name)

    def __len__(self) -> int:
        return len(self._tokenizer)

    def __call__(self, text: Any = None, *args: Any, **options: Any) -> Any:
        texts = [text] if isinstance(text, str) else text
        is_chats = isinstance(texts, list) and len(texts) == self._count and isinstance(texts[0], str)
        if self._has_encoded or args or not is_chats:
            return self._tokenizer(text, *args, **options)
        self._has_encoded = True
        return self._encode(TokenizerCall(texts, texts is text, options, self._expansions))

    def noting_expansions(self, expand: Callable[..., Any]) -> Callable[..., Any]:
        def noting(*args: Any, **options: Any) -> Any:
            texts, offsets = expand(*args, **options)
            if len(offsets) == self._count:
                self._expansions = [
                    [Edit._make((*each["span"], each["replacement"])) for each in row] for row in offsets
                ]
            return texts, offsets

        return noting
