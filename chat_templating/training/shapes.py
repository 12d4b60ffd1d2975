"""Recognising the shapes in which people store a chat. What is inside a message is the template layer's business."""

import ast
import functools
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.roles import standard_role

Messages = list[Any]

_CHAT_FIELDS = ("messages", "conversations", "conversation")
_PAIR_FIELDS = (("chosen", "rejected"), ("preferred_output", "non_preferred_output"))
_PROMPT_FIELDS = ("instruction", "prompt", "question", "input")
_REPLY_FIELDS = ("output", "completion", "response", "answer")
_SYSTEM_FIELDS = ("system", "system_prompt")
_MEDIA_FIELDS = frozenset(("image", "images", "video", "videos", "audio", "audios"))

EXPECTED = (
    "Expected a list of messages, or an object with `messages`, `conversations`, `instruction` and `output`, "
    "`prompt` and `completion`, or `chosen` and `rejected`."
)


class Example(NamedTuple):
    """What one row of a data set holds."""

    messages: Messages
    rejected: Messages | None
    """The other whole chat of a preference pair, where `messages` is the chosen one."""
    arguments: dict[str, Any]
    """The row's `tools`, `documents` and `chat_template_kwargs`."""
    media: str | None = None
    """A column with images or the like that no part of a message stands for."""


def read_example(row: Any, *, learn_prompt: bool = False) -> Example:
    """Read a row of any known shape. Where it sets a prompt apart, the replies in that prompt get weight 0."""
    if isinstance(row, list):
        return Example(_messages(row, "the row"), None, {})
    if not isinstance(row, Mapping):
        raise ChatTemplateError(f"The row is {_describe(row)}. {EXPECTED}")
    fields = _fields(row)
    if isinstance(fields.get("input"), Mapping) and "preferred_output" in fields:
        fields |= _fields(fields.pop("input"))
    chats = _pair(fields, learn_prompt) or [_single(fields, row, learn_prompt)]
    chats = [_with_system(chat, fields) for chat in chats]
    return Example(chats[0], chats[1] if len(chats) > 1 else None, _arguments(fields), _loose_media(fields, chats[0]))


def is_unwanted(row: Any) -> bool:
    """Whether the row is marked `label: false`, as the undesirable half of KTO data is."""
    if not isinstance(row, Mapping) or (label := _fields(row).get("label")) is None:
        return False
    spelling = str(label).strip().lower()
    if spelling in ("0", "0.0", "no", "n", "f"):
        raise ChatTemplateError(
            f"`label` is {label!r}, which may be a class or may mark a bad reply. "
            "Write false to leave the row out, or rename the column to train on it."
        )
    return spelling == "false"


def names_a_shape(columns: Iterable[str]) -> bool:
    """Whether rows with these columns can be chats."""
    names = {field_name(column) for column in columns}
    return (
        not names.isdisjoint(_CHAT_FIELDS)
        or any(names.issuperset(pair) for pair in _PAIR_FIELDS)
        or not (names.isdisjoint(_PROMPT_FIELDS) or names.isdisjoint(_REPLY_FIELDS))
    )


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and ("role" in value or "from" in value)


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def role_of(message: Mapping[str, Any]) -> str:
    role = str(message.get("role") or message.get("from"))
    return "assistant" if role in ("function_call", "tool_call") else standard_role(role)


@functools.lru_cache(maxsize=1024)
def field_name(column: Any) -> str:
    return str(column).strip().lower().replace(" ", "_").replace("-", "_")


def structured(value: Any, name: str) -> Any:
    """Decode a list or object that is stored as text: JSON, or the Python notation that pandas writes to CSV."""
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as json_error:
        try:
            return ast.literal_eval(value.strip())
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            raise ChatTemplateError(f"`{name}` is text, but not valid JSON: {json_error}.") from None


def _fields(row: Mapping[Any, Any]) -> dict[str, Any]:
    # Arrow fills in null for every column that only other rows have.
    return {field_name(name): value for name, value in row.items() if value is not None}


def _first(fields: Collection[str], names: Iterable[str]) -> str | None:
    for name in names:
        if name in fields:
            return name
    return None


def _single(fields: dict[str, Any], row: Mapping[Any, Any], learn_prompt: bool) -> Messages:
    chat, reply = _first(fields, _CHAT_FIELDS), _first(fields, _REPLY_FIELDS)
    if chat:
        messages = _messages(fields[chat], f"`{chat}`")
        # Beside a finished chat, an `answer` column is only a reference for grading.
        if not reply or role_of(messages[-1]) != "user":
            return messages
    if reply and (prompt := _prompt(fields, learn_prompt)):
        return prompt + _turns(fields[reply], reply, "assistant")
    chats = [name for name, value in fields.items() if is_chat(value)]
    if len(chats) == 1 and chats[0] not in _PROMPT_FIELDS + _REPLY_FIELDS:
        return _messages(fields[chats[0]], f"`{chats[0]}`")
    names = [f"`{name}`" + (" (empty)" if value is None else "") for name, value in row.items()]
    raise ChatTemplateError(f"The row has {', '.join(names[:12]) or 'no fields'}. {EXPECTED}")


def _pair(fields: dict[str, Any], learn_prompt: bool) -> list[Messages] | None:
    for names in _PAIR_FIELDS:
        if names[0] not in fields and names[1] not in fields:
            continue
        if names[0] not in fields or names[1] not in fields:
            present, absent = names if names[0] in fields else reversed(names)
            raise ChatTemplateError(f"The row has `{present}`, but no `{absent}`.")
        chosen, rejected = (_turns(fields[name], name, "assistant") for name in names)
        if role_of(chosen[0]) == "assistant":
            prompt = _prompt(fields, learn_prompt)
            if not prompt:
                raise ChatTemplateError(f"The row has `{names[0]}` and `{names[1]}` replies, but no `prompt`.")
            return [prompt + chosen, prompt + rejected]
        # Two whole chats: their prompt is what they share.
        shared = 0
        while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
            shared += 1
        prompt = chosen[:shared] if learn_prompt else _unlearned(chosen[:shared])
        return [prompt + chosen[shared:], prompt + rejected[shared:]]
    return None


def _prompt(fields: dict[str, Any], learn_prompt: bool) -> Messages:
    if chat := _first(fields, _CHAT_FIELDS):
        messages = _messages(fields[chat], f"`{chat}`")
    elif (name := _first(fields, _PROMPT_FIELDS)) is None:
        return []
    elif isinstance(fields[name], list | Mapping):
        messages = _turns(fields[name], name, "user")
    else:
        parts = [_text(fields[part], part) for part in dict.fromkeys((name, "input", "context")) if part in fields]
        request = "\n\n".join(part for part in parts if part.strip())
        if not request:
            raise ChatTemplateError(f"`{name}` is empty.")
        messages = [*_history(fields), {"role": "user", "content": request}]
        if "instruction" in fields and not any(names[0] in fields for names in _PAIR_FIELDS):
            return messages  # Alpaca data learns the replies in its history too.
    return messages if learn_prompt else _unlearned(messages)


def _history(fields: dict[str, Any]) -> Messages:
    history = structured(fields.get("history"), "history") or []
    if is_chat(history):
        return _messages(history, "`history`")
    if not isinstance(history, list) or not all(isinstance(turn, list) and len(turn) == 2 for turn in history):
        raise ChatTemplateError("`history` must be a list of [request, reply] pairs, or of messages.")
    return [
        {"role": role, "content": _text(text, "history")}
        for turn in history
        for role, text in zip(("user", "assistant"), turn, strict=True)
    ]


def _unlearned(messages: Messages) -> Messages:
    return [{**message, "weight": 0} if role_of(message) == "assistant" else message for message in messages]


def _turns(value: Any, name: str, role: str) -> Messages:
    if isinstance(value, list):
        return _messages(value, f"`{name}`")
    if is_message(value):
        return [value]
    return [{"role": role, "content": _text(value, name)}]


def _text(value: Any, name: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and value == value:  # NaN is how pandas writes an empty cell.
        return json.dumps(value)
    raise ChatTemplateError(f"`{name}` must be text or messages, but it is {_describe(value)}.")


def _messages(value: Any, name: str) -> Messages:
    messages = structured(value, name.strip("`"))
    if not messages or not isinstance(messages, list):
        raise ChatTemplateError(f"{name[0].upper()}{name[1:]} holds no list of messages. {EXPECTED}")
    for index, message in enumerate(messages):
        if type(message) is not dict and not isinstance(message, Mapping):
            raise ChatTemplateError(f"Item {index} of {name} is {_describe(message)}, not a message. {EXPECTED}")
    return messages


def _with_system(messages: Messages, fields: dict[str, Any]) -> Messages:
    name = _first(fields, _SYSTEM_FIELDS)
    if name is None or not (system := _text(fields[name], name)).strip():
        return messages
    first = messages[0]
    if role_of(first) != "system":
        # The template layer tells by the first message whether Arrow has padded the chat with nulls.
        padding = {field: None for field, value in first.items() if value is None}
        return [padding | {"role": "system", "content": system}, *messages]
    if system != (first.get("content") or first.get("value")):
        raise ChatTemplateError(f"The row has both a system message and a different `{name}`. Keep one of them.")
    return messages


def _arguments(fields: dict[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, kind in (("tools", list), ("functions", list), ("documents", list), ("chat_template_kwargs", dict)):
        if name in fields and (value := structured(fields[name], name)):
            if not isinstance(value, kind):
                raise ChatTemplateError(f"`{name}` must be {_describe(kind())}, but it is {_describe(value)}.")
            arguments[name] = _without_nulls(value) if isinstance(value, dict) else value
    if "functions" in arguments:
        arguments["tools"] = arguments.get("tools", []) + arguments.pop("functions")
    return arguments


def _loose_media(fields: dict[str, Any], messages: Messages) -> str | None:
    if _MEDIA_FIELDS.isdisjoint(fields) or any(map(_has_media_part, messages)):
        return None
    return next((name for name in fields if name in _MEDIA_FIELDS and fields[name] not in ("", "[]", [])), None)


def _has_media_part(message: Mapping[str, Any]) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and any(
        isinstance(part, Mapping) and str(part.get("type")).removesuffix("_url") in _MEDIA_FIELDS for part in parts
    )


def _without_nulls(variables: dict[str, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in variables.items() if value is not None}


def _describe(value: Any) -> str:
    kinds = {str: "text", list: "a list", dict: "an object", bytes: "binary data", type(None): "null"}
    return kinds.get(type(value)) or repr(value)[:40]
