"""Finds the messages, the system text and the tools in whatever the caller passed. Reads none of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.keys import all_keys_of, held_elsewhere, is_empty, keys_of, object_at
from chat_templating.messages.model import Json, Message

_SEQUENCES = (list, tuple)
_ITEMS = ("messages", "contents", "conversations", "conversation", "input")
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_TOOLS = ("tools", "functions")
# Objects within a body that hold more of it: Gemini's, Bedrock's, and what OpenAI's client adds for other servers.
_SECTIONS = (
    "config",
    "generationConfig",
    "generation_config",
    "toolConfig",
    "additionalModelRequestFields",
    "extra_body",
)
_HELD_ELSEWHERE = ("previous_response_id", "cachedContent", "cached_content", "promptVariables")
_FLAGS = ("add_generation_prompt", "continue_final_message")
_REASONING_SETTINGS = (
    "reasoning_effort",
    "reasoning",
    "enable_thinking",
    "thinking",
    "thinkingConfig",
    "thinking_config",
)
_SETTINGS = frozenset(
    {*_TOOLS, *_SYSTEM, *_HELD_ELSEWHERE, *_REASONING_SETTINGS, *_FLAGS, "documents", "chat_template_kwargs"}
)
# Every key of a body that is read. The others are passed over.
BODY_KEYS = _SETTINGS.union(_ITEMS, _SECTIONS)


@dataclass(slots=True)
class ChatRequest:
    """The pieces of a request, as the caller gave them, each with its place in the input."""

    items: Sequence[Any]
    items_path: str = "messages"
    system: object = None
    system_path: str = "system"
    tools: Any = None
    tools_path: str = "tools"
    documents: Any = None
    # For the template: the body's `chat_template_kwargs`, and its reasoning settings.
    variables: Json = field(default_factory=dict)
    add_generation_prompt: bool | None = None
    continue_final_message: bool | str | None = None
    # Set by a reader of data sets: the items came out of Arrow's structs, so their nulls are padding.
    padded: bool = False
    # The role that each of the data's own names for a speaker stands for.
    roles: Mapping[str, str] | None = None


def as_list(value: Any, name: str) -> Sequence[Any]:
    """Messages, tools or documents in whatever sequence the caller holds them."""
    if value is None or isinstance(value, _SEQUENCES):
        return value or ()
    if isinstance(value, (str, bytes)) or not hasattr(value, "__iter__") or all_keys_of(value) is not None:
        raise ChatTemplateError(f"`{name}` must be a list, not a {type(value).__name__}.")
    return list(value)


def is_role_and_content(value: object) -> bool:
    """LangChain also writes a message as such a pair."""
    return type(value) is tuple and len(value) == 2 and isinstance(value[0], str)


def is_batch(given: Any) -> bool:
    """Whether `given` is several conversations or requests, rather than one."""
    if not isinstance(given, _SEQUENCES) or not given or (type(first := given[0]) is dict and "role" in first):
        return False
    if isinstance(first, _SEQUENCES):
        return not is_role_and_content(first)
    if isinstance(first, Message):
        return False
    keys = all_keys_of(first)
    if keys is None:
        return hasattr(first, "messages") or getattr(first, "ndim", 0) == 1
    if "role" in keys or "from" in keys or "call_id" in keys:
        return False
    return isinstance(first, ChatRequest) or not keys.keys().isdisjoint(_ITEMS)


def open_request(given: Any) -> ChatRequest:
    """Take a list of messages, an object with `.messages`, or the body of a request in any dialect."""
    if type(given) is list:
        return ChatRequest(given)
    if isinstance(given, ChatRequest):
        return given
    body = keys_of(given)
    if body is not None and not body.keys().isdisjoint(_ITEMS):
        return _open_body(body)
    if isinstance(given, Mapping):
        raise ChatTemplateError(
            f"`messages` must be a list, not a {type(given).__name__}, unless it is a whole request with `messages`, "
            f"`input` or `contents`. This one has: {', '.join(map(str, given)) or 'nothing'}."
        )
    return ChatRequest(as_list(getattr(given, "messages", given), "messages"))


def _open_body(body: Json) -> ChatRequest:
    if "conversation" in body and (isinstance(body["conversation"], str) or keys_of(body["conversation"])):
        raise held_elsewhere("conversation")
    if "prompt" in body and keys_of(body["prompt"]):
        raise held_elsewhere("prompt")
    if body.get("chat_template"):
        raise ChatTemplateError("A request cannot bring its own `chat_template`. Pass that as an argument.")
    names = [name for name in _ITEMS if name in body]
    if len(names) > 1:
        names = [name for name in names if not is_empty(body[name])] or names[:1]
        if len(names) > 1:
            raise _given_twice(names[0], names[1])
    if names == ["input"] and body.get("instruction"):
        raise ChatTemplateError("The request has `instruction`, which would be lost. Did you mean `instructions`?")
    request = ChatRequest(_items(body[names[0]], names[0]), names[0])
    _take_settings(request, body, "")
    for name in _SECTIONS:
        if name in body and (section := keys_of(body[name])):
            _take_settings(request, section, f"{name}.")
    return request


def _items(value: Any, name: str) -> Sequence[Any]:
    if isinstance(value, str) and name in ("input", "contents"):
        return [Message("user", str.__str__(value), name, 0, content_path=name)]
    if name != "contents":
        return as_list(value, name)
    # Gemini's client also takes one content, and parts that stand alone.
    items: list[Any] = []
    for role, group in groupby([value] if keys_of(value) else as_list(value, name), _speaker_of_lone_part):
        neighbours = list(group)
        items += neighbours if role is None else [{"role": role, "parts": neighbours}]
    return items


def _speaker_of_lone_part(item: Any) -> str | None:
    keys = all_keys_of(item) or {}
    if "parts" in keys or "role" in keys:
        return None
    return "model" if keys.get("function_call") or keys.get("functionCall") else "user"


def _take_settings(request: ChatRequest, keys: Json, prefix: str) -> None:
    for name, value in keys.items():
        if name not in _SETTINGS or is_empty(value):
            continue
        path = prefix + name
        if name in _TOOLS:
            if request.tools is not None:
                raise _given_twice(request.tools_path, path)
            request.tools, request.tools_path = value, path
        elif name in _SYSTEM:
            if request.system is not None:
                raise _given_twice(request.system_path, path)
            request.system, request.system_path = value, path
        elif name in _HELD_ELSEWHERE:
            raise held_elsewhere(path)
        elif name == "chat_template_kwargs":
            request.variables |= object_at(value, path)
        elif name in _REASONING_SETTINGS:
            request.variables = _reasoning_variables(name, value) | request.variables
        else:
            setattr(request, name, value)


def _reasoning_variables(name: str, value: Any) -> Json:
    """Only what means the same to every template. A budget of tokens is a sampling setting."""
    if name == "enable_thinking":
        return {name: value}
    setting = keys_of(value) or {}
    effort = value if name == "reasoning_effort" else setting.get("effort")
    budget = setting.get("thinkingBudget", setting.get("thinking_budget"))
    if effort == "none" or budget == 0 or setting.get("type") == "disabled":
        return {"enable_thinking": False}
    if budget is not None or setting.get("type") == "enabled":
        return {"enable_thinking": True}
    return {} if effort is None else {"reasoning_effort": effort}


def _given_twice(first: str, second: str) -> ChatTemplateError:
    return ChatTemplateError(f"The request has both `{first}` and `{second}`, which mean the same. Keep one of them.")
