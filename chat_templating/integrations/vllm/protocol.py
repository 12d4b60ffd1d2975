"""What both parsers need of vLLM's requests and deltas."""

from collections.abc import Iterable
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaFunctionCall, DeltaMessage, DeltaToolCall

from chat_templating.messages import Json
from chat_templating.replies import ReplyStream


def as_delta_message(deltas: Iterable[Json]) -> DeltaMessage | None:
    """vLLM sends one delta for each step, and only the fields that were set."""
    texts: dict[str, str] = {}
    calls: dict[int, DeltaToolCall] = {}
    for delta in deltas:
        [(field, value)] = delta.items()
        if field != "tool_calls":
            name = "content" if field == "content" else "reasoning"
            texts[name] = texts.get(name, "") + value
        elif known := calls.get(value[0]["index"]):
            known.function.arguments += value[0]["function"]["arguments"]
        else:
            function = DeltaFunctionCall(**value[0]["function"])
            calls[value[0]["index"]] = DeltaToolCall(**value[0] | {"function": function})
    if calls:
        return DeltaMessage(**texts, tool_calls=list(calls.values()))
    return DeltaMessage(**texts) if texts else None


def read_whole(stream: ReplyStream, text: str) -> Json:
    """The message of a reply. vLLM does not say whether the model ended it, so nothing is taken for complete."""
    stream.feed(text)
    stream.finish()
    assert stream.message is not None
    return stream.message


def keep_markup(request: Any) -> Any:
    """Markers are special tokens in many vocabularies, which vLLM would leave out or set apart by spaces."""
    request.skip_special_tokens = False
    if hasattr(request, "spaces_between_special_tokens"):
        request.spaces_between_special_tokens = False
    return request
