"""Google's Gemini API, in the camel case of its JSON and the snake case of its client."""

import mimetypes
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.dialects import openai_chat
from chat_templating.messages.keys import (
    NO_CONTENT,
    WEIGHT_KEYS,
    is_empty,
    json_text,
    label_at,
    object_at,
    text_at,
    unread,
)
from chat_templating.messages.media import inline, part_by_mime_type
from chat_templating.messages.model import Json, Message, Part
from chat_templating.messages.pieces import Draft, Piece, Reasoning, new_call, other_part, weight_of
from chat_templating.messages.request import as_list

# A part has no type: one of these keys says what it is.
PART_KEYS = frozenset(
    {
        *("functionCall", "functionResponse", "inlineData", "fileData", "thoughtSignature", "partMetadata"),
        *("function_call", "function_response", "inline_data", "file_data", "thought_signature", "part_metadata"),
        *("thought", "executableCode", "executable_code", "codeExecutionResult", "code_execution_result"),
    }
)
ROLES = {"user": "user", "model": "assistant"}
_TEXT_KEYS = frozenset({"text", "thought", "thought_signature", "thoughtSignature"})
_CALL_KEYS = frozenset({"id", "name", "args"})
_RESULT_KEYS = frozenset({"id", "name", "response", "parts"})


@lru_cache(maxsize=256)
def snake_case(key: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", str(key))


def read_message(keys: Json, path: str, keeps: Collection[str]) -> Draft:
    role = keys.get("role") or "user"
    if len(keys) <= 2 and type(role) is str and role in ROLES and (len(keys) == 1 or "role" in keys):
        draft = Draft(Message(ROLES[role], None, path), keys["parts"])
    else:
        keys = keys | {"role": "assistant" if role == "model" else role, "content": keys["parts"]}
        del keys["parts"]
        draft = openai_chat.read_message(keys, keys, path, keeps)
    draft.message.content_path, draft.always_parts = f"{path}.parts", True
    return draft


def read_part(keys: Json, path: str) -> Piece:
    for key, value in keys.items():
        if key in READERS:
            # A stream leaves the mark `thought` on other parts too.
            _check(keys, frozenset({snake_case(key), "thought"}), path)
            return READERS[key](object_at(value, f"{path}.{key}"), path, f"{path}.{key}")
    if "text" not in keys:
        kind = next((key for key in map(snake_case, keys) if key not in NO_CONTENT and key != "thought"), None)
        return None if kind is None else other_part(kind, keys, path)
    text = text_at(keys, "text", path)
    if keys.get("thought"):
        _check(keys, _TEXT_KEYS, path)
        return Reasoning(text, f"{path}.text")
    _check(keys, _TEXT_KEYS | WEIGHT_KEYS, path)
    return Part("text", path, text, weight=weight_of(keys, path)) if text else None


def _read_call(keys: Json, path: str, inner_path: str) -> Piece:
    _check(keys, _CALL_KEYS, inner_path)
    return new_call(keys.get("name"), keys.get("args"), path, label_at(keys, "id", inner_path))


def _read_result(keys: Json, path: str, inner_path: str) -> Piece:
    _check(keys, _RESULT_KEYS, inner_path)
    response_path = f"{inner_path}.response"
    call_id, name = label_at(keys, "id", inner_path), label_at(keys, "name", inner_path)
    message = Message("tool", None, path, call_id=call_id, name=name, content_path=response_path)
    response = keys.get("response", "")
    text = response if type(response) is str else json_text(response, response_path)
    if is_empty(keys.get("parts")):
        return Draft(message, text)
    parts: list[Any] = [Part("text", response_path, text)] if text else []
    for index, part in enumerate(as_list(keys["parts"], f"{inner_path}.parts")):
        part_path = f"{inner_path}.parts[{index}]"
        parts.append(read_part(object_at(part, part_path), part_path))
    return Draft(message, [part for part in parts if part is not None], always_parts=True)


def _read_media(given: Json, path: str, inner_path: str) -> Piece:
    keys = {snake_case(key): value for key, value in given.items()}
    key = "file_uri" if "file_uri" in keys else "data"
    _check(given, frozenset({key, "mime_type"}), inner_path)
    if key not in keys:
        raise ChatTemplateError(f"{inner_path} has neither data nor a file's URI.")
    if key == "data":
        mime_type = text_at(keys, "mime_type", inner_path)
        return part_by_mime_type(mime_type, inline(keys[key], mime_type), path)
    uri = text_at(keys, key, inner_path)
    return part_by_mime_type(label_at(keys, "mime_type", inner_path) or mimetypes.guess_type(uri)[0] or "", uri, path)


def _check(keys: Json, read: frozenset[str], path: str) -> None:
    """`unread`, for keys in either spelling."""
    if not read.issuperset(keys):
        unread(keys, frozenset(key for key in keys if snake_case(key) in read or snake_case(key) in NO_CONTENT), path)


# By the key of a part. Each takes what stands under it, the path of the part, and that of the key.
READERS: dict[str, Callable[[Json, str, str], Piece]] = {
    **dict.fromkeys(("functionCall", "function_call"), _read_call),
    **dict.fromkeys(("functionResponse", "function_response"), _read_result),
    **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), _read_media),
}
