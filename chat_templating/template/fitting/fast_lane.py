"""Reading and fitting in one pass, for the usual chat: transformers' own shape, in an order that needs no change.

It gives the prompt that the general way gives, or None. The caller's dicts go to the template as they are, where they
can.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import unshared
from chat_templating.template.fitting.arguments import fit_arguments
from chat_templating.template.fitting.fitted_chat import FittedChat
from chat_templating.template.fitting.stand_ins import keep_verbatim
from chat_templating.template.profile import Profile, TurnOrder
from chat_templating.template.profile.probes import TemplateMessage

# For a message that has only text: its letter in `TurnOrder`, and the turns after which it is never rearranged.
_TEXT_TURNS = {"system": ("S", ("",)), "user": ("U", ("", "S", "A")), "assistant": ("A", ("U", "R"))}
_REPLY_KEYS = frozenset({"role", "content", "tool_calls", "reasoning_content"})
_RESULT_KEYS = frozenset({"role", "content", "tool_call_id", "name"})
# Shorter strings may be one object in several places, such as a text and a role.
_SHORT = 12
_SCALARS = (int, float, bool)
_MAX_DEPTH = 16


class _CallHabits(NamedTuple):
    """What the template takes as given."""

    calls: bool
    parallel_calls: bool
    text_beside_calls: bool
    any_id: bool
    missing_id: bool
    missing_name: bool
    json_results: bool
    user_after_result: bool


class FastLane:
    def __init__(self, profile: Profile, order: TurnOrder, is_prefill: bool) -> None:
        self._profile, self._order, self._is_prefill = profile, order, is_prefill
        self._text_turns = {role: turn for role, turn in _TEXT_TURNS.items() if role in profile.text_roles}

    @cached_property
    def _takes(self) -> _CallHabits:
        profile, order, results = self._profile, self._order, self._profile.results
        splits = order.splits_text_from_call
        return _CallHabits(
            calls=profile.reads_usual_calls
            and {"tool", "assistant"} <= profile.text_roles
            and results.ignores_order_of_keys,
            parallel_calls=not order.splits_parallel_calls,
            text_beside_calls=not any(
                splits(reasons, answered) for reasons in (False, True) for answered in (False, True)
            ),
            any_id=results.accepts_any_id and not results.names_calls_by_id,
            missing_id=not results.needs_ids,
            missing_name=not results.needs_names,
            user_after_result=not order.needs_reply_after_result,
            json_results=not results.encodes_json_twice,
        )

    def fit(self, given: list[Any]) -> FittedChat | None:
        chat = FittedChat()
        messages, needed, texts, text_turns = chat.messages, chat.needed, chat.texts, self._text_turns
        last = ""
        # The calls of the last reply, and how many of them have their result.
        calls: Sequence[dict[str, Any]] = ()
        answered = 0
        for message in given:
            if type(message) is not dict or type(role := message.get("role")) is not str:
                return None
            content = message.get("content")
            if len(message) == 2 and type(content) is str and role in text_turns:
                letter, may_follow = text_turns[role]
                if last not in may_follow and not (last == "R" and letter == "U" and self._takes.user_after_result):
                    return None
                if len(content) < _SHORT:
                    content = unshared(content)
                    message = {"role": role, "content": content}
                needed.append(content)
                texts.append(content)
                last = letter
            elif role == "tool" and (last == "C" or last == "R") and answered < len(calls):
                message, last = self._result(message, content, calls[answered], chat), "R"
                answered += 1
            elif role == "assistant" and (last == "U" or last == "R") and _REPLY_KEYS.issuperset(message):
                message = self._reply(message, content, chat, is_last=len(messages) == len(given) - 1)
                calls, answered = message.get("tool_calls", ()) if message else (), 0
                last = "C" if calls else "A"
            else:
                return None
            if message is None:
                return None
            messages.append(message)
        if last in ("", "S") or (messages[0]["role"] == "system" and self._may_move_system(last)):
            return None
        return chat

    def _may_move_system(self, last: str) -> bool:
        moves = self._order.moves_first_system
        return moves("S", last) or (self._is_prefill and moves("S", "R"))

    def _reply(self, message: TemplateMessage, content: Any, chat: FittedChat, is_last: bool) -> TemplateMessage | None:
        """One with calls, with reasoning, or with both."""
        if "reasoning_content" in message:
            reasoning, fields = message["reasoning_content"], self._profile.reasoning_fields
            if type(reasoning) is not str or len(reasoning) < _SHORT or reasoning is content or not fields:
                return None
            message = message | dict.fromkeys(fields, reasoning)
            chat.has_reasoning = True
            chat.texts.append(reasoning)
            if is_last:
                chat.needed.append(reasoning)
        has_calls = "tool_calls" in message
        if has_calls and content is None:
            message = message | {"content": ""}
        elif type(content) is not str or "assistant" not in self._text_turns:
            return None
        elif content or not has_calls:
            if has_calls and not self._takes.text_beside_calls:
                return None
            if len(content) < _SHORT:
                content = unshared(content)
                message = message | {"content": content}
            chat.needed.append(content)
            chat.texts.append(content)
        return self._with_calls(message, chat) if has_calls else message

    def _with_calls(self, message: TemplateMessage, chat: FittedChat) -> TemplateMessage | None:
        calls, takes = message["tool_calls"], self._takes
        if type(calls) is not list or not calls or not takes.calls:
            return None
        if len(calls) == 1:
            call = self._call(calls[0], chat, takes)
            return message if call is calls[0] else call and message | {"tool_calls": [call]}
        fitted = [self._call(call, chat, takes) for call in calls]
        if not takes.parallel_calls or None in fitted or len({call.get("id") for call in calls}) < len(calls):
            return None
        return message | {"tool_calls": fitted}

    def _call(self, call: Any, chat: FittedChat, takes: _CallHabits) -> dict[str, Any] | None:
        if type(call) is not dict or type(function := call.get("function")) is not dict or len(function) != 2:
            return None
        name, arguments, call_id = function.get("name"), function.get("arguments"), call.get("id")
        if type(name) is not str or len(name) < 2 or type(kind := call.get("type")) is not str or kind != "function":
            return None
        if len(call) == 3 and type(call_id) is str and call_id and takes.any_id:
            chat.texts += (name, call_id)
        elif len(call) == 2 and takes.missing_id:
            chat.texts.append(name)
        else:
            return None
        fitted = self._from_text(arguments) if type(arguments) is str else arguments
        if type(fitted) is str:
            chat.texts.append(fitted)
        elif type(fitted) is not dict or not _collect_unless_null(fitted, chat.texts, 0):
            return None
        chat.needed += (name, fitted) if fitted and fitted != "{}" else (name,)
        # Some templates print the function as JSON, and so in the order of its keys.
        if fitted is arguments and next(iter(function)) == "name":
            return call
        return call | {"function": {"name": name, "arguments": fitted}}

    def _from_text(self, arguments: str) -> Any:
        try:
            return fit_arguments(arguments, self._profile, "") if arguments.startswith("{") else None
        except ChatTemplateError:
            return None

    def _result(
        self, message: TemplateMessage, content: Any, call: dict[str, Any], chat: FittedChat
    ) -> TemplateMessage | None:
        """Only a result that answers the next call in order."""
        if type(content) is not str or not _RESULT_KEYS.issuperset(message):
            return None
        takes, given = self._takes, content
        if "tool_call_id" in message:
            call_id = message["tool_call_id"]
            if type(call_id) is not str or not takes.any_id or call_id != call.get("id", call_id):
                return None
            chat.texts.append(call_id)
        elif "id" in call:
            return None
        if "name" in message:
            name = message["name"]
            if type(name) is not str or name != call["function"]["name"]:
                return None
            if name is call["function"]["name"]:
                # Writing it here must not pass for writing the call's.
                message = message | {"name": (name := unshared(name))}
            chat.texts.append(name)
        elif not takes.missing_name:
            return None
        if len(content) < _SHORT:
            content = unshared(content)
        chat.texts.append(content)
        if not takes.json_results:
            content = keep_verbatim(content, chat)
        chat.needed.append(content)
        return message if content is given else message | {"content": content}


def _collect_unless_null(value: dict[Any, Any] | list[Any], texts: list[str], depth: int) -> bool:
    """Add the strings of JSON data to `texts`. False for other data, and for null, which may be Arrow's padding."""
    for item in [*value, *value.values()] if type(value) is dict else value:
        kind = type(item)
        if kind is str:
            texts.append(item)
        elif kind is dict or kind is list:
            if depth > _MAX_DEPTH or not _collect_unless_null(item, texts, depth + 1):
                return False
        elif kind not in _SCALARS:
            return False
    return True
