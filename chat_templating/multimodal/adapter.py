"""What is known about one processor. It is kept here, so that processors pickle and save as they did."""

import copy
import operator
import re
import weakref
from functools import cached_property
from typing import Any

from chat_templating import compat
from chat_templating.encoding import templates_of
from chat_templating.encoding.registry import share_vocabulary
from chat_templating.encoding.texts import added_ends
from chat_templating.messages import MEDIA
from chat_templating.multimodal.cache import MediaCache
from chat_templating.multimodal.sources import MediaSources, sources_in_force
from chat_templating.multimodal.support import has_generic_call
from chat_templating.template.markers import any_of

# Of an attribute that holds a token which stands for a medium, or frames one.
_MEDIA_TOKEN_NAME = re.compile(r"(.*(image|img|vision|video|audio).*|[be]o[iav])_token")
PREPROCESSORS = {
    "image": ("image_processor",),
    "audio": ("audio_processor", "feature_extractor"),
    "video": ("video_processor",),
}


class Adapter:
    """It holds until an attribute of the processor or of its tokenizer is set."""

    def __init__(self, processor: Any, previous: "Adapter | None") -> None:
        self._processor = weakref.ref(processor)
        self._attributes = _attributes(processor)
        self._text_defaults = copy.copy(getattr(processor, "text_kwargs", None))
        # It has the processor's templates, which need not be those of the processor's own tokenizer.
        self.tokenizer = processor.tokenizer
        if (templates := templates_of(processor)) and templates is not self.tokenizer.chat_template:
            self.tokenizer = copy.copy(processor.tokenizer)
            self.tokenizer.chat_template = templates
        keeps_cache = previous is not None and previous.cache.max_bytes == processor.media_cache_bytes
        self.cache: MediaCache = previous.cache if previous and keeps_cache else MediaCache(processor.media_cache_bytes)
        # What a template writes for one medium, by its kind.
        self.placeholders = {kind: str(token) for kind in MEDIA if (token := getattr(processor, f"{kind}_token", None))}
        # Set by the first call that has only text.
        self.text_layout: Any = None

    @property
    def processor(self) -> Any:
        return self._processor()

    def is_current(self, processor: Any) -> bool:
        now = _attributes(processor)
        return (
            len(now) == len(self._attributes)
            and all(map(operator.is_, now, self._attributes))
            and getattr(processor, "text_kwargs", None) == self._text_defaults
        )

    def preprocessor(self, kind: str) -> Any | None:
        """What turns a medium of this kind into numbers. None if the model takes none."""
        parts = (getattr(self.processor, name, None) for name in PREPROCESSORS[kind])
        return next((part for part in parts if part is not None), None)

    @cached_property
    def has_generic_call(self) -> bool:
        return has_generic_call(type(self.processor))

    @cached_property
    def sources(self) -> MediaSources:
        return sources_in_force(self.processor.media_sources, self.tokenizer.locked)

    @cached_property
    def media_tokens(self) -> frozenset[str]:
        named = self.tokenizer.special_tokens_map | vars(self.processor)
        tokens = (token for name, token in named.items() if _MEDIA_TOKEN_NAME.fullmatch(name) and token)
        return frozenset({*map(str, tokens), *self.placeholders.values()})

    @cached_property
    def media_ids(self) -> frozenset[int]:
        added = self.tokenizer.added_tokens_decoder
        return frozenset(token_id for token_id, token in added.items() if token.content in self.media_tokens)

    @cached_property
    def media_run(self) -> re.Pattern[str]:
        return re.compile(f"(?:{any_of(self.media_tokens)})+")

    @cached_property
    def added_ends(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer puts before and after a text."""
        return added_ends(self.tokenizer)

    @cached_property
    def option_names(self) -> frozenset[str]:
        """The keywords that the processor's own call takes."""
        return compat.processor_option_names(self.processor, filter(None, map(self.preprocessor, MEDIA)))


def _attributes(processor: Any) -> list[Any]:
    state = processor.__dict__
    return [*state.values(), *state["tokenizer"].__dict__.values()]


_adapters: dict[int, Adapter] = {}


def adapter_for(processor: Any) -> Adapter:
    adapter = _adapters.get(id(processor))
    if adapter is None or not adapter.is_current(processor):
        if adapter is None:
            weakref.finalize(processor, _adapters.pop, id(processor), None)
        adapter = _adapters[id(processor)] = Adapter(processor, adapter)
    if adapter.tokenizer is not processor.tokenizer:
        share_vocabulary(processor.tokenizer, adapter.tokenizer)
    return adapter
