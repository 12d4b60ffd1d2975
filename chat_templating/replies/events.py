"""`get_response_parser`: a reply stream with the interface of transformers' `ResponseParser`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chat_templating.messages import Json
from chat_templating.replies.parsing.literals import as_json
from chat_templating.replies.shipped import shipped_template
from chat_templating.replies.stream import ReplyStream
from chat_templating.replies.whole import check_prefix

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class RegionParser:
    """Gives "region_open", "region_chunk" and "region_close" events. A call's region comes once the call is valid."""

    def __init__(self, stream: ReplyStream) -> None:
        self._stream = stream
        self._field = ""
        self._texts: list[str] = []
        self._calls_shown: set[int] = set()
        self.initial_events = self.feed("")

    def feed(self, text: Any) -> list[Json]:
        """Read more text or ids."""
        return self._events(self._stream.feed(text))

    def finalize(self) -> tuple[Json, list[Json]]:
        """The message, as `parse_response` gives it, and the last events."""
        events = self._events(self._stream.finish()) + self._close()
        assert self._stream.message is not None
        return self._stream.message, events

    def _events(self, deltas: list[Json]) -> list[Json]:
        events: list[Json] = []
        for delta in deltas:
            [(field, value)] = delta.items()
            if field != self._field:
                events += self._close()
            if field == "tool_calls":
                events += self._call_region(value[0]["index"])
                continue
            if not self._field:
                events.append({"type": "region_open", "field": field})
            self._field = field
            self._texts.append(value)
            events.append({"type": "region_chunk", "field": field, "text": value, "dirty": False})
        return events

    def _call_region(self, index: int) -> list[Json]:
        call = self._stream.calls.get(index)
        if call is None or index in self._calls_shown:
            return []
        self._calls_shown.add(index)
        return [
            {"type": "region_open", "field": "tool_calls"},
            {"type": "region_chunk", "field": "tool_calls", "text": as_json(call["function"]), "dirty": True},
            {"type": "region_close", "field": "tool_calls", "value": call},
        ]

    def _close(self) -> list[Json]:
        events = [{"type": "region_close", "field": self._field, "value": "".join(self._texts)}] if self._field else []
        self._field, self._texts = "", []
        return events


def response_parser(
    tokenizer: "PreTrainedTokenizerBase",
    base_method: Callable[..., Any] | None,
    response_template: Json | None = None,
    **options: Any,
) -> Any:
    """transformers' parser if there is a response template, and otherwise one that works alike."""
    if base_method and (response_template is not None or shipped_template(tokenizer)):
        return base_method(response_template, **options)
    return _region_parser(tokenizer, **options)


def _region_parser(
    tokenizer: "PreTrainedTokenizerBase", prefix: Any = None, tools: Any = None, token_ids: bool = False
) -> RegionParser:
    """It takes text and ids alike, so `token_ids` changes nothing."""
    check_prefix(prefix)
    return RegionParser(ReplyStream(tokenizer, prefix, tools))
