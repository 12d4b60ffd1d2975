"""Reads a message's content. Reasoning and calls move to their own fields, and results to messages of their own."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.keys import json_text, keys_of
from chat_templating.messages.model import Call, Data, Message, Part, is_bare_text
from chat_templating.messages.parts import is_openai_text, is_part, read_part
from chat_templating.messages.pieces import Draft, Reasoning, other_part
from chat_templating.messages.plain import plain

_BETWEEN_TEXTS = "\n\n"
_FAILURE = "Error: "
# The first word is such as "Error", "ValueError" or "Failed", or the first key is "error".
_SAYS_IT_FAILED = re.compile(r"\W{0,8}(\w{0,40}(error|exception)|failed|failure|traceback)\b", re.IGNORECASE)


def read_content(draft: Draft, keeps: Collection[str]) -> list[Message]:
    """The results that the content holds, and then the message itself, unless they were all of it."""
    message, content = draft.message, draft.content
    messages = [message]
    if type(content) is str or content is None:
        message.content = content
    else:
        path = message.path_of_content
        if type(content) is not list:
            content = _as_list_or_value(content, draft, path)
        if isinstance(content, (list, tuple)) and (draft.always_parts or _are_parts(content, message.role)):
            messages = _read_parts(draft, content, path, keeps)
        else:
            message.content = content if type(content) is str else _as_data(content, path)
    if draft.failed:
        _say_that_it_failed(message)
    return messages


def _as_list_or_value(content: Any, draft: Draft, path: str) -> Any:
    if isinstance(content, (list, tuple)):
        return content
    if keys_of(content) is not None and draft.message.role != "tool" and (draft.always_parts or is_part(content)):
        return [content]
    # pandas holds a row's parts in an array of objects, and those may hold media, which must stay as they are.
    if getattr(content, "ndim", None) == 1 and getattr(getattr(content, "dtype", None), "kind", None) == "O":
        return list(content)
    return plain(content, path)


def _are_parts(content: Sequence[Any], role: str) -> bool:
    return role != "tool" or (bool(content) and all(map(is_part, content)))


def _as_data(value: Any, path: str) -> Data:
    if isinstance(value, float) and not math.isfinite(value):
        raise ChatTemplateError(f"{path} is {value}, which is how a table marks a missing value. Give it its text.")
    return Data(plain(value, path))


def _read_parts(draft: Draft, given: Sequence[Any], path: str, keeps: Collection[str]) -> list[Message]:
    message = draft.message
    parts: list[Part] = []
    results: list[Message] = []
    listed_calls, listed_reasoning = len(message.calls), message.reasoning
    calls_before_text = listed_calls
    for index, item in enumerate(given):
        part_path = f"{path}[{index}]"
        piece = read_part(item, part_path, keeps)
        if isinstance(piece, Part):
            if calls_before_text < len(message.calls) and parts and parts[-1].kind == piece.kind == "text":
                # The calls between two texts move to their own field, and the texts must not run together.
                piece = replace(piece, text=_BETWEEN_TEXTS + piece.text) if piece.text[:1].strip() else piece
            calls_before_text = len(message.calls)
            parts.append(piece)
        elif isinstance(piece, Draft):
            if message.role not in ("user", "tool"):
                raise ChatTemplateError(f"{part_path} is a tool's result, which a {message.role} message cannot hold.")
            results += read_content(piece, keeps)
        elif isinstance(piece, Reasoning):
            if message.role != "assistant":
                parts.append(other_part(_type_of(item) or "thinking", keys_of(item) or {}, part_path))
            elif piece.text != listed_reasoning:
                add_reasoning(message, piece, "")
        elif piece is not None:
            if message.role != "assistant":
                raise ChatTemplateError(f"{part_path} is a tool call, which only an assistant message can hold.")
            for call in piece if isinstance(piece, list) else [piece]:
                if not listed_calls or not _repeats(call, message.calls[:listed_calls]):
                    message.calls.append(call)
    if not parts:
        if results:
            return results
        message.content = None if message.calls else ""
    elif len(parts) == 1 and is_bare_text(parts[0]) and (draft.always_parts or not is_openai_text(given)):
        message.content, message.content_path = parts[0].text, parts[0].path
    else:
        message.content = parts
    results.append(message)
    return results


def _type_of(part: Any) -> str | None:
    kind = plain((keys_of(part) or {}).get("type"))
    return kind if isinstance(kind, str) else None


def _repeats(call: Call, listed: list[Call]) -> bool:
    """LangChain has each call twice: in `tool_calls`, and in the provider's own part."""
    return any(call.name == other.name and (call.id == other.id if call.id else call == other) for other in listed)


def add_reasoning(message: Message, reasoning: Reasoning, separator: str) -> None:
    if not message.reasoning:
        message.reasoning, message.reasoning_path = reasoning.text, reasoning.path
    elif reasoning.text:
        message.reasoning += separator + reasoning.text


def _say_that_it_failed(result: Message) -> None:
    """Templates have no field for a failure, so the text must tell the model."""
    content = result.content
    if isinstance(content, list):
        if not _SAYS_IT_FAILED.match(content[0].text):
            content.insert(0, Part("text", result.path, _FAILURE))
        return
    text = json_text(content.value, result.path) if isinstance(content, Data) else content or ""
    if not _SAYS_IT_FAILED.match(text):
        result.content = _FAILURE + text if text else "Error"
