"""Tells which dialect each item of a conversation is in, and puts the turns together."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.content import add_reasoning, finish
from chat_templating.messages.dialects import gemini, langchain, openai_chat, responses, sharegpt
from chat_templating.messages.keys import all_keys_of, keys_of
from chat_templating.messages.model import Call, Message, Tool
from chat_templating.messages.padding import is_from_arrow, unpadded_arguments
from chat_templating.messages.pieces import Draft, Piece, Reasoning
from chat_templating.messages.plain import plain
from chat_templating.messages.request import ChatRequest, open_request
from chat_templating.messages.roles import CALL_ROLES, STANDARD_ROLES

_SIMPLE_VALUES = frozenset({str, int, float, bool})


def read_messages(given: Any, tools: Sequence[Tool] = (), keeps: Collection[str] = frozenset()) -> list[Message]:
    """Read a conversation in any dialect, or a mix of them. The caller's data is never changed.

    Args:
        given: A `ChatRequest`, or anything that `open_request` takes.
        tools: Their schemas tell a null argument from Arrow's padding.
        keeps: The names that the template mentions. It gets such a role or key as it is.
    """
    request = open_request(given)
    messages = [] if request.system is None else _read_system(request, keeps)
    items_path = request.items_path
    # The assistant's turn that items of the Responses API have begun, and that has no text yet.
    begun: Message | None = None
    for index, item in enumerate(request.items):
        path = f"{items_path}[{index}]"
        if type(item) is dict and len(item) == 2 and begun is None:
            role, content = item.get("role"), item.get("content")
            if type(content) is str and type(role) is str and role in STANDARD_ROLES:
                messages.append(Message(role, content, path, index))
                continue
        piece = item if type(item) is Message else _read_item(item, path, keeps)
        if type(piece) is Draft:
            is_calls = piece.message.role in CALL_ROLES and piece.message.role not in keeps
            if is_calls:
                sharegpt.as_calls(piece, keeps)
            for message in finish(piece, keeps):
                message.index = index
                for call in message.calls:
                    _settle_arguments(call, tools, request)
                if begun is not None and message.role == "assistant":
                    _complete(begun, message)
                elif is_calls and not message.reasoning and _joins(messages, message.weight):
                    messages[-1].calls += message.calls
                else:
                    messages.append(message)
            begun = None
        elif isinstance(piece, Message):
            # The next item may join this turn, which is the caller's own.
            is_shared = piece.role == "assistant" and not _is_message_next(request.items, index)
            messages.append(replace(piece, calls=piece.calls.copy()) if is_shared else piece)
            begun = None
        elif piece is not None:
            # Reasoning after a finished text opens the next reply.
            if not _joins(messages, None) or (type(piece) is Reasoning and not (begun or messages[-1].calls)):
                messages.append(begun := Message("assistant", None, path, index))
            turn = messages[-1]
            if isinstance(piece, Reasoning):
                add_reasoning(turn, piece, "\n\n")
            elif isinstance(piece, Call):
                _settle_arguments(piece, tools, request)
                turn.calls.append(piece)
    if not messages:
        raise ChatTemplateError("There are no messages: the conversation is empty. Pass at least one.")
    return messages


def _read_system(request: ChatRequest, keeps: Collection[str]) -> list[Message]:
    system, path = request.system, request.system_path
    if type(system) is str:
        return [Message("system", system, path, content_path=path)]
    message = Message("system", None, path, content_path=path)
    if "parts" in (keys := keys_of(system) or {}):
        system, message.content_path = keys["parts"], f"{path}.parts"
    messages = finish(Draft(message, system, always_parts=True), keeps)
    return messages if message.content else []


def _read_item(item: Any, path: str, keeps: Collection[str]) -> Piece:
    given = item if type(item) is dict else all_keys_of(item)
    if given is None:
        if type(item) is not tuple or len(item) != 2 or not isinstance(item[0], str):
            raise ChatTemplateError(
                f"{path} is a {type(item).__name__}, not a mapping such as {{'role': 'user', 'content': '...'}}."
            )
        given = {"role": langchain.ROLES.get(item[0]) or item[0], "content": item[1]}
    keys = keys_of(given) or {}
    kind = keys.get("type")
    if isinstance(kind, str):
        if kind == "message":
            return responses.read_message(keys, path, keeps)
        is_unnamed = "role" not in keys and "from" not in keys
        if kind in langchain.ROLES and (is_unnamed or "additional_kwargs" in keys):
            return langchain.read_message(keys, path, keeps)
        if kind in responses.ITEMS and (is_unnamed or "call_id" in keys):
            return responses.ITEMS[kind](keys, path, keeps)
        if is_unnamed:
            raise ChatTemplateError(
                f"{path}.role is missing, and an item of type {kind!r} has no form in a chat template. "
                "Write it as a message, a function call or its result, or remove it."
            )
    if "parts" in keys and "content" not in keys:
        return gemini.read_message(keys, path, keeps)
    if "from" in keys and "role" not in keys:
        return sharegpt.read_message(keys, given, path, keeps)
    return openai_chat.read_message(keys, given, path, keeps)


def _settle_arguments(call: Call, tools: Sequence[Tool], request: ChatRequest) -> None:
    """Make them plain data, without Arrow's padding."""
    arguments = call.arguments
    if type(arguments) is str:
        return
    if type(arguments) is dict:
        for name, value in arguments.items():
            if type(value) not in _SIMPLE_VALUES or type(name) is not str:
                break
        else:
            return
    arguments = plain(arguments, call.path)
    if _holds_null(arguments):
        schema = next(
            (tool.function.get("parameters") for tool in tools if tool.function.get("name") == call.name), None
        )
        arguments = unpadded_arguments(arguments, schema, is_from_arrow(request.items))
    call.arguments = arguments


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict):
        return any(item is None or _holds_null(item) for item in value.values())
    return isinstance(value, list) and any(map(_holds_null, value))


def _is_message_next(items: Sequence[Any], index: int) -> bool:
    return index + 1 == len(items) or isinstance(items[index + 1], Message)


def _joins(messages: list[Message], weight: float | None) -> bool:
    """A call joins the assistant's turn before it, unless only one of them is to be learned."""
    return bool(messages) and messages[-1].role == "assistant" and weight in (None, messages[-1].weight)


def _complete(begun: Message, text: Message) -> None:
    """Give a turn that began with reasoning or calls the message that follows them."""
    begun.content, begun.content_path = text.content, text.content_path or f"{text.path}.content"
    begun.name, begun.weight, begun.labels = text.name, text.weight, text.labels
    begun.calls += text.calls
    if text.reasoning:
        add_reasoning(begun, Reasoning(text.reasoning, text.reasoning_path or text.path), "\n\n")
