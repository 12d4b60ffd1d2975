"""Reads a conversation item by item, and puts together the turns that some dialects spread over several."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.content import add_reasoning, read_content
from chat_templating.messages.dialects import sharegpt
from chat_templating.messages.items import read_item
from chat_templating.messages.keys import json_text, keys_of
from chat_templating.messages.model import Call, Data, Message, Part, Tool
from chat_templating.messages.padding import holds_null, is_from_arrow, unpadded_arguments, unpadded_item
from chat_templating.messages.pieces import Draft, Reasoning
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
    messages = _Reader(open_request(given), tools, keeps).read()
    if not messages:
        raise ChatTemplateError("There are no messages: the conversation is empty. Pass at least one.")
    return messages


def with_system_first(request: ChatRequest, keeps: Collection[str]) -> list[Any] | None:
    """The request's items, led by its system text as one more. None where they would not say all that it does."""
    if request.roles or request.padded:
        return None
    system = request.system
    if system is not None and type(system) is not str:
        read = _read_system(system, request.system_path, keeps)
        if len(read) != 1 or type(system := read[0].content) is not str or read[0].weight != 1:
            return None
    return [{"role": "system", "content": system}, *request.items] if system else [*request.items]


class _Reader:
    def __init__(self, request: ChatRequest, tools: Sequence[Tool], keeps: Collection[str]) -> None:
        self._request, self._tools, self._keeps = request, tools, keeps
        self._messages: list[Message] = []
        # The assistant's turn, while it has only reasoning, or calls of the Responses API that wait for results.
        self._open_turn: Message | None = None

    def read(self) -> list[Message]:
        request, messages, keeps = self._request, self._messages, self._keeps
        if request.system is not None:
            messages += _read_system(request.system, request.system_path, keeps)
        items_path, roles, padded = request.items_path, request.roles, request.padded
        for index, item in enumerate(request.items):
            path = f"{items_path}[{index}]"
            if type(item) is dict and len(item) == 2 and self._open_turn is None and not roles:
                role, content = item.get("role"), item.get("content")
                if type(content) is str and type(role) is str and role in STANDARD_ROLES:
                    messages.append(Message(role, content, path, index))
                    continue
            if type(item) is Message:
                messages.append(item)
                self._open_turn = None
                continue
            piece = read_item(unpadded_item(item) if padded else item, path, keeps, roles)
            if type(piece) is Message:
                piece.index = index
                self._add(piece)
            elif type(piece) is Draft:
                self._add_draft(piece, index)
            elif type(piece) is Call:
                self._settle_arguments(piece)
                self._turn_for(piece, path, index).calls.append(piece)
            elif type(piece) is Reasoning:
                add_reasoning(self._turn_for(piece, path, index), piece, "\n\n")
        return messages

    def _add_draft(self, draft: Draft, index: int) -> None:
        is_calls = draft.message.role in CALL_ROLES and draft.message.role not in self._keeps
        if is_calls:
            sharegpt.as_calls(draft, self._keeps)
        for message in read_content(draft, self._keeps):
            message.index = index
            for call in message.calls:
                self._settle_arguments(call)
            if is_calls and self._open_turn is None and self._can_join(message):
                self._own_last_turn().calls += message.calls
            else:
                self._add(message)

    def _add(self, message: Message) -> None:
        turn = self._open_turn
        if turn is not None and message.role == "assistant":
            _continue_turn(turn, message)
            self._open_turn = turn if turn.calls else None
        else:
            self._messages.append(message)
            self._open_turn = None

    def _can_join(self, calls: Message) -> bool:
        """Calls join the assistant's turn before them, unless only one of the two is to be learned."""
        last = self._messages[-1] if self._messages else None
        return last is not None and last.role == "assistant" and last.weight == calls.weight and not calls.reasoning

    def _turn_for(self, piece: Call | Reasoning, path: str, index: int) -> Message:
        """A call belongs to the text before it, but reasoning opens the next reply."""
        if self._open_turn is None:
            if type(piece) is Call and self._messages and self._messages[-1].role == "assistant":
                self._open_turn = self._own_last_turn()
            else:
                self._open_turn = Message("assistant", None, path, index)
                self._messages.append(self._open_turn)
        return self._open_turn

    def _own_last_turn(self) -> Message:
        """The last message, to be changed. So one that the caller passed in is copied."""
        last = self._messages[-1]
        if id(last) in self._callers_messages:
            last = self._messages[-1] = replace(last, calls=last.calls.copy())
        return last

    @cached_property
    def _callers_messages(self) -> set[int]:
        return {id(item) for item in self._request.items if type(item) is Message}

    @cached_property
    def _is_from_arrow(self) -> bool:
        return self._request.padded or is_from_arrow(self._request.items)

    def _settle_arguments(self, call: Call) -> None:
        """Make them plain data, without Arrow's padding."""
        arguments = call.arguments
        if type(arguments) is str:
            return
        if type(arguments) is dict:
            for name, value in arguments.items():
                if type(name) is not str or not (
                    type(value) in _SIMPLE_VALUES
                    or (type(value) is list and _SIMPLE_VALUES.issuperset(map(type, value)))
                ):
                    break
            else:
                return
        arguments = plain(arguments, call.path)
        if holds_null(arguments):
            function = next((tool.function for tool in self._tools if tool.function.get("name") == call.name), {})
            arguments = unpadded_arguments(arguments, function.get("parameters"), self._is_from_arrow)
        call.arguments = arguments


def _read_system(system: Any, path: str, keeps: Collection[str]) -> list[Message]:
    if type(system) is str:
        return [Message("system", system, path, content_path=path)] if system else []
    message = Message("system", None, path, content_path=path)
    if "parts" in (keys := keys_of(system) or {}):
        system, message.content_path = keys["parts"], f"{path}.parts"
    messages = read_content(Draft(message, system, always_parts=True), keeps)
    return messages if message.content else []


def _continue_turn(turn: Message, more: Message) -> None:
    if not turn.content:
        turn.content, turn.content_path = more.content, more.path_of_content
        turn.name, turn.weight, turn.labels = more.name, more.weight, more.labels
    elif more.content:
        turn.content = [*_as_parts(turn), *_as_parts(more)]
        turn.weight = min(turn.weight, more.weight)
    turn.calls += more.calls
    if more.reasoning:
        add_reasoning(turn, Reasoning(more.reasoning, more.reasoning_path or more.path), "\n\n")


def _as_parts(message: Message) -> list[Part]:
    content, path = message.content, message.path_of_content
    if isinstance(content, list):
        return content
    return [Part("text", path, json_text(content.value, path) if isinstance(content, Data) else content or "")]
