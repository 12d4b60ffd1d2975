"""OpenAI's Chat Completions, with what transformers, other servers and data sets add to them."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.keys import (
    NO_CONTENT,
    WEIGHT_KEYS,
    held_elsewhere,
    is_empty,
    is_nan,
    keys_of,
    label_at,
    no_part,
    object_at,
    text_at,
    unknown_key,
    unread,
)
from chat_templating.messages.model import REASONING_FIELDS, Call, Json, Message, Part
from chat_templating.messages.pieces import ARGUMENT_KEYS, Draft, Piece, Reasoning, new_call, weight_of
from chat_templating.messages.plain import plain
from chat_templating.messages.request import as_list
from chat_templating.messages.roles import STANDARD_ROLES, standard_role

_USUAL_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id", "name"})
# Ollama's, those of Mistral's TypeScript client, Cohere's and OpenRouter's.
_OTHER_CLIENTS_KEYS = frozenset({"images", "toolCalls", "toolCallId", "tool_plan", "reasoning_details"})
_CALL_TYPES = ("function", "tool_call", "tool_use", "function_call", "builtin_function", "custom")
_NESTED_CALL_KEYS = frozenset({"type", "id", "tool_call_id", "call_id", "function", "custom"})
_FUNCTION_KEYS = frozenset({"name", *ARGUMENT_KEYS})
_FLAT_CALL_KEYS = _NESTED_CALL_KEYS | _FUNCTION_KEYS
_LANGCHAIN_CALL_KEYS = frozenset({"type", "id", "name", "args"})
BARE_TEXT_KEYS = NO_CONTENT | {"type", "text"}
# Mistral says whether a block of reasoning is `closed`.
_REASONING_KEYS = frozenset({"type", "closed"})
_THINKING_KEYS = frozenset({"type", "thinking", "signature"})


def read_message(keys: Json, given: Mapping[str, Any], path: str, keeps: Collection[str]) -> Draft:
    """`given` is the message with its nulls: content that is null is no text, but missing content is suspect."""
    role = keys.get("role")
    content = keys.get("content")
    message = Message(role, None, path) if type(role) is str and role in STANDARD_ROLES else _with_role(role, path)
    draft = Draft(message, content)
    if len(keys) == 2 and content is not None:
        return draft
    if "tool_calls" in keys:
        message.calls = read_calls(keys["tool_calls"], f"{path}.tool_calls", keeps)
    if "tool_call_id" in keys:
        message.call_id = label_at(keys, "tool_call_id", path)
    if "name" in keys:
        message.name = label_at(keys, "name", path)
    if not _USUAL_KEYS.issuperset(keys):
        _read_other_keys(draft, keys, keeps)
    if draft.content is None and not (message.calls or "content" in given or "tool_calls" in given):
        _check_no_text_is_meant(message, given, keeps)
    return draft


def _with_role(role: Any, path: str) -> Message:
    if type(role) is not str:
        role = plain(role)
    if type(role) is not str or not role.strip():
        raise ChatTemplateError(f"{path}.role is missing or not text. Use one of {', '.join(STANDARD_ROLES)}.")
    standard = standard_role(role)
    return Message(standard, None, path, role_as_given=None if standard == role else role)


def _check_no_text_is_meant(message: Message, given: Mapping[str, Any], keeps: Collection[str]) -> None:
    labels = message.labels or {}
    if message.reasoning is not None or any(key in keeps for key in labels.keys() - {"type", "id"}):
        return
    if labels or message.role != "assistant":
        raise ChatTemplateError(f"{message.path}.content is missing. The message has: {', '.join(map(str, given))}.")


def _read_other_keys(draft: Draft, keys: Json, keeps: Collection[str]) -> None:
    message = draft.message
    path = message.path
    labels = {key: value for key, value in keys.items() if key not in _USUAL_KEYS}
    if not WEIGHT_KEYS.isdisjoint(labels):
        message.weight = weight_of(keys, path)
        labels = {key: value for key, value in labels.items() if key not in WEIGHT_KEYS}
    _take_reasoning(message, labels, keeps)
    if not labels:
        return
    if "function_call" in labels and "function_call" not in keeps:
        calls = read_calls(labels.pop("function_call"), f"{path}.function_call", keeps)
        known = [(call.name, call.arguments) for call in message.calls]
        message.calls += [call for call in calls if (call.name, call.arguments) not in known]
    if "refusal" in labels and "refusal" not in keeps and not is_empty(labels.pop("refusal")):
        _add_text(draft, text_at(keys, "refusal", path), f"{path}.refusal")
    if "audio" in labels and message.role == "assistant" and (audio := keys_of(labels["audio"])) is not None:
        del labels["audio"]
        if audio.get("transcript"):
            _add_text(draft, text_at(audio, "transcript", f"{path}.audio"), f"{path}.audio.transcript")
        elif is_empty(draft.content):
            raise held_elsewhere(f"{path}.audio")
    if message.role == "tool":
        for key, failure in (("is_error", True), ("status", "error")):
            if key not in keeps and plain(labels.get(key)) == failure:
                draft.failed = True
                del labels[key]
    if not _OTHER_CLIENTS_KEYS.isdisjoint(labels):
        _read_other_clients_keys(message, labels, keeps)
    message.labels = plain(labels) if labels else None


def _read_other_clients_keys(message: Message, labels: Json, keeps: Collection[str]) -> None:
    """These look like labels, but hold content. Each that the template does not read itself is taken out."""
    given = {key: labels.pop(key) for key in _OTHER_CLIENTS_KEYS.intersection(labels) if key not in keeps}
    given, path = {key: value for key, value in given.items() if not is_empty(value)}, message.path
    if "images" in given:
        raise ChatTemplateError(f"{path}.images holds pictures. Put each in `content`, as a part of type 'image'.")
    if "toolCalls" in given:
        message.calls += read_calls(given["toolCalls"], f"{path}.toolCalls", keeps)
    if "toolCallId" in given:
        message.call_id = label_at(given, "toolCallId", path)
    if "tool_plan" in given and not message.reasoning:
        message.reasoning, message.reasoning_path = text_at(given, "tool_plan", path), f"{path}.tool_plan"
    if "reasoning_details" in given and not message.reasoning:
        details = [keys_of(detail) or {} for detail in as_list(given["reasoning_details"], f"{path}.reasoning_details")]
        texts = [text for detail in details if isinstance(text := detail.get("text", detail.get("summary")), str)]
        message.reasoning, message.reasoning_path = "".join(texts) or None, f"{path}.reasoning_details"


def _take_reasoning(message: Message, labels: Json, keeps: Collection[str]) -> None:
    """The first name that is filled counts. Another that holds something else stays a label."""
    for key in REASONING_FIELDS:
        if key not in labels:
            continue
        value = plain(labels[key])
        if isinstance(value, str):
            if not message.reasoning:
                message.reasoning, message.reasoning_path = value, f"{message.path}.{key}"
            if value in ("", message.reasoning):
                del labels[key]
        elif is_empty(value) or is_nan(value):
            del labels[key]
        elif isinstance(value, (list, tuple, dict)) and key not in keeps:
            raise ChatTemplateError(f"{message.path}.{key} must be text, not a {type(value).__name__}.")


def _add_text(draft: Draft, text: str, path: str) -> None:
    """Text that stands beside the content follows it."""
    content = draft.content
    if is_empty(content):
        draft.content, draft.message.content_path = text, path
    elif isinstance(content, (list, tuple)):
        draft.content = [*content, Part("text", path, text)]
    elif content != text:
        first = Part("text", f"{draft.message.path}.content", content) if type(content) is str else content
        draft.content = [first, Part("text", path, text)]


def read_calls(value: Any, path: str, keeps: Collection[str]) -> list[Call]:
    """A list of calls. Data sets also write a single call, and either as JSON text."""
    if type(value) is not list:
        if isinstance(value, str):
            try:
                value = json.loads(value.strip() or "[]")
            except (ValueError, RecursionError) as error:
                raise ChatTemplateError(
                    f"{path} should be a tool call in JSON, but is not valid JSON: {error}"
                ) from None
        if keys_of(value) is not None:
            return [read_call(value, path, keeps)]
        value = plain(value, path)
        if not value or is_nan(value):
            return []
        value = value if isinstance(value, (list, tuple)) else [value]
    return [read_call(call, f"{path}[{index}]", keeps) for index, call in enumerate(value)]


def read_call(given: Any, path: str, keeps: Collection[str]) -> Call:
    """Nested under `function` or `custom`, or flat."""
    keys = keys_of(given) or {}
    if keys.keys() == _LANGCHAIN_CALL_KEYS and keys["type"] == "tool_call":
        return new_call(keys["name"], keys["args"], path, label_at(keys, "id", path))
    nesting = "custom" if "custom" in keys else "function"
    function = keys_of(keys[nesting]) if nesting in keys else None
    if function:
        call = _read_function(function, path, f"{path}.{nesting}")
        if "name" in keys or "arguments" in keys:
            # Some logs repeat the function's keys beside it.
            keys = {key: value for key, value in keys.items() if key not in function or function[key] != value}
        labels = unread(keys, _NESTED_CALL_KEYS, path, keeps)
        if inner_labels := unread(function, _FUNCTION_KEYS, f"{path}.{nesting}", keeps):
            labels = inner_labels | (labels or {})
        if nesting == "custom":
            call.arguments = {"input": function.get("input", "")}
    else:
        call = _read_function(keys, path, path)
        labels = unread(keys, _FLAT_CALL_KEYS, path, keeps)
        if not is_empty(keys.get(nesting)):
            raise unknown_key(path, nesting)
    kind = keys.get("type", "function")
    if kind not in _CALL_TYPES:
        if not isinstance(kind, str) or kind not in keeps:
            raise ChatTemplateError(f"{path}.type is {kind!r}, which is no known type of call. Use 'function'.")
        labels = (labels or {}) | {"type": plain(kind)}
    call.labels = labels
    call.id = label_at(keys, "call_id" if "call_id" in keys else "id" if "id" in keys else "tool_call_id", path)
    return call


def _read_function(keys: Json, call_path: str, path: str) -> Call:
    if len(keys) == 2 and "arguments" in keys:
        return new_call(keys.get("name"), keys["arguments"], call_path, None)
    filled = [key for key in ARGUMENT_KEYS if key in keys and not is_empty(keys[key])]
    if len(filled) > 1:
        raise unknown_key(path, filled[1])
    return new_call(keys.get("name"), keys[filled[0]] if filled else None, call_path, None)


def read_text(keys: Json, path: str, keeps: Collection[str]) -> Part:
    """Data sets also put the text under `value` or `content`, and a refusal has it under its own name."""
    if BARE_TEXT_KEYS.issuperset(keys) and type(text := keys.get("text")) is str:
        return Part("text", path, text)
    key = "text" if "text" in keys else next((key for key in ("refusal", "value", "content") if key in keys), "text")
    if not isinstance(keys.get(key), str):
        raise no_part(path)
    part = Part("text", path, text_at(keys, key, path), weight=weight_of(keys, path))
    if kept := unread(keys, WEIGHT_KEYS | {"type", key}, path, keeps):
        part.fields = {"type": "text", "text": part.text} | kept
    return part


def read_reasoning(keys: Json, path: str, keeps: Collection[str]) -> Piece:
    """Anthropic's `thinking`, LangChain's `reasoning`, and Mistral's list of texts under `thinking`."""
    if _THINKING_KEYS.issuperset(keys) and type(text := keys.get("thinking")) is str:
        return Reasoning(text, f"{path}.thinking")
    key = next((key for key in ("thinking", "reasoning", "text", "value", "content") if key in keys), "thinking")
    unread(keys, _REASONING_KEYS | {key}, path)
    if key not in keys:
        return None
    if not isinstance(keys[key], (list, tuple)):
        return Reasoning(text_at(keys, key, path), f"{path}.{key}")
    return Reasoning("".join(texts_in(keys[key], f"{path}.{key}")), f"{path}.{key}")


def texts_in(parts: Any, path: str) -> list[str]:
    """The texts of a list of parts that may hold nothing else."""
    if not isinstance(parts, (list, tuple)):
        parts = plain(parts, path)
    texts = []
    for index, part in enumerate(parts if isinstance(parts, (list, tuple)) else [parts]):
        keys = {"text": part} if isinstance(part, str) else object_at(part, f"{path}[{index}]")
        texts.append(read_text(keys, f"{path}[{index}]", ()).text)
    return texts


def read_call_part(keys: Json, path: str, keeps: Collection[str]) -> list[Call]:
    """A `tool_call` part is the call itself, as in LangChain, or holds calls, as in data sets."""
    key = next((key for key in ("tool_call", "text", "value") if key in keys), None)
    if key is None:
        return [read_call(keys, path, keeps)]
    unread(keys, frozenset({"type", key}), path)
    return read_calls(keys[key], f"{path}.{key}", keeps)
