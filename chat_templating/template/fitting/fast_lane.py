"""Reading and fitting in one pass, for the usual chat: transformers' own shape, with each message in its place.

It gives the prompt that the general way gives, or None. The caller's dicts go to the template as they are, where they
can.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.keys import keys_of
from chat_templating.messages.plain import unshared
from chat_templating.messages.text_lane import TextForm, lone_text
from chat_templating.template.fitting.arguments import fit_arguments
from chat_templating.template.fitting.fitted_chat import FittedChat, Rearrangement
from chat_templating.template.fitting.results import made_up_id
from chat_templating.template.fitting.shaping import Shaper
from chat_templating.template.fitting.stand_ins import keep_verbatim
from chat_templating.template.profile import Profile, TurnOrder
from chat_templating.template.profile.probes import TEXT, TemplateMessage, text_part

# After each kind of turn, the roles whose text is never rearranged there, with their letters in `TurnOrder`.
_MAY_FOLLOW = {
    "": {"system": "S", "user": "U"},
    "S": {"user": "U"},
    "U": {"assistant": "A"},
    "A": {"user": "U"},
    "C": {},
    "R": {"assistant": "A"},
}
_REPLY_KEYS = frozenset({"role", "content", "tool_calls", "reasoning_content"})
# Shorter strings may be one object in several places, such as a text and a role.
_SHORT = 12
_SCALARS = (int, float, bool)
_MAX_DEPTH = 16


@dataclass(slots=True)
class _CallHabits:
    """What the template does with calls and results."""

    takes_calls: bool
    takes_parallel_calls: bool
    takes_text_beside_calls: bool
    # Whatever follows, such text becomes a turn of its own, and nothing else changes.
    always_splits_text: bool
    takes_any_id: bool
    needs_ids: bool
    needs_names: bool
    encodes_json_twice: bool

    @classmethod
    def of(cls, profile: Profile, order: TurnOrder, may_split: bool) -> "_CallHabits":
        results = profile.results
        splits = {
            reasons: [order.splits_text_from_call(reasons, answered) for answered in (False, True)]
            for reasons in (False, True)
        }
        return cls(
            takes_calls=profile.reads_usual_calls
            and {"tool", "assistant"} <= profile.text_roles
            and results.ignores_order_of_keys,
            takes_parallel_calls=not order.splits_parallel_calls,
            takes_text_beside_calls=not any(splits[False] + splits[True]),
            always_splits_text=may_split and all(splits[False]) and not order.needs_user_before_call,
            takes_any_id=results.accepts_any_id and not results.names_calls_by_id,
            needs_ids=results.needs_ids,
            needs_names=results.needs_names,
            encodes_json_twice=results.encodes_json_twice,
        )


class FastLane:
    # Learned at the first call of a tool, since that takes many probes.
    _habits: _CallHabits

    def __init__(self, profile: Profile, order: TurnOrder, is_prefill: bool, rearranges: bool) -> None:
        self._profile, self._order, self._is_prefill, self._rearranges = profile, order, is_prefill, rearranges
        self._may_follow = {
            last: {role: letter for role, letter in turns.items() if role in profile.text_roles}
            for last, turns in _MAY_FOLLOW.items()
        }
        self._knows_habits = False
        self._shape_of = functools.cache(functools.partial(_shape_of, profile))

    def fit(self, given: list[Any], any_dialect: bool) -> FittedChat | None:
        """With `any_dialect`, an item that is a role and one text may have any spelling."""
        chat = FittedChat()
        messages, needed, texts, may_follow = chat.messages, chat.needed, chat.texts, self._may_follow
        last = ""
        # The calls of the last reply as they were given and as they were fitted, and how many have their result.
        calls: Sequence[dict[str, Any]] = ()
        fitted_calls = calls
        answered = result_size = 0
        for message in given:
            if type(message) is dict and type(role := message.get("role")) is str:
                content = message.get("content")
            else:
                role, content = "", None
            if type(content) is str and len(message) == 2 and (letter := may_follow[last].get(role)):
                if len(content) < _SHORT:
                    content = unshared(content)
                    message = {"role": role, "content": content}
                needed.append(content)
                texts.append(content)
                last = letter
            elif role == "tool":
                # Results that say in different ways what they answer may be matched out of order.
                if last != "C" and (last != "R" or answered == len(calls) or len(message) != result_size):
                    return None
                call, fitted_call = calls[answered], fitted_calls[answered]
                last, result_size, answered = "R", len(message), answered + 1
                if (message := self._result(message, content, call, fitted_call, len(calls), chat)) is None:
                    return None
            elif role == "assistant" and ("tool_calls" in message or "reasoning_content" in message):
                # A call that is still open could claim a later result.
                if role not in may_follow[last] or answered < len(calls):
                    return None
                calls = message.get("tool_calls", ())
                if (message := self._reply(message, content, chat, given)) is None:
                    return None
                last, fitted_calls, answered = ("C", message["tool_calls"], 0) if calls else ("A", (), 0)
            elif any_dialect and (last := self._add_lone_text(message, last, chat)):
                continue
            else:
                return None
            messages.append(message)
        if last in ("", "S") or (messages[0]["role"] == "system" and self._may_move_system(last)):
            return None
        return chat

    def _add_lone_text(self, item: Any, last: str, chat: FittedChat) -> str:
        """The letter of its turn, or "" if the item is no such text or may not follow `last`."""
        keys = keys_of(item)
        if not keys or (found := lone_text(keys)) is None:
            return ""
        form, text = found
        role = form.role
        # The first table also has the roles that take only parts, and the second what was learned about results.
        letter = _MAY_FOLLOW[last].get(role) or self._may_follow[last].get(role)
        if not (letter and text and (shape := self._shape_of(form))):
            return ""
        if len(text) < _SHORT:
            text = unshared(text)
        chat.needed.append(text)
        chat.texts.append(text)
        chat.lacks_sources = True
        if shape is str:
            chat.messages.append({"role": role, "content": text})
        else:
            chat.messages.append({"role": role, "content": [text_part(text)]})
            chat.has_usual_kinds = False
        return letter

    def _learn_habits(self) -> None:
        self._habits = _CallHabits.of(self._profile, self._order, self._rearranges and not self._is_prefill)
        if "user" in self._profile.text_roles and not self._order.needs_reply_after_result:
            self._may_follow["R"]["user"] = "U"
        self._knows_habits = True

    def _may_move_system(self, last: str) -> bool:
        moves = self._order.moves_first_system
        return moves("S", last) or (self._is_prefill and moves("S", "R"))

    def _reply(
        self, message: TemplateMessage, content: Any, chat: FittedChat, given: list[Any]
    ) -> TemplateMessage | None:
        """One with calls, with reasoning, or with both."""
        has_calls = "tool_calls" in message
        if len(message) != 3 or not has_calls or content is None:
            if not _REPLY_KEYS.issuperset(message):
                return None
            if "reasoning_content" in message:
                reasoning, fields = message["reasoning_content"], self._profile.reasoning_fields
                if type(reasoning) is not str or len(reasoning) < _SHORT or reasoning is content or not fields:
                    return None
                if message is given[-1]:
                    chat.needed.append(reasoning)
                message = message | dict.fromkeys(fields, reasoning)
                chat.has_reasoning = True
                chat.texts.append(reasoning)
            if has_calls and content is None:
                message, content = message | {"content": ""}, ""
        if type(content) is not str:
            return None
        if has_calls and not self._knows_habits:
            self._learn_habits()
        if content or not has_calls:
            if len(content) < _SHORT:
                content = unshared(content)
                message = message | {"content": content}
            chat.needed.append(content)
            chat.texts.append(content)
            if not has_calls:
                return message
            if not self._habits.takes_text_beside_calls:
                if len(message) > 3 or not self._habits.always_splits_text or content.isspace():
                    return None
                message = _split_text_off(message, chat)
        return self._with_calls(message, chat)

    def _with_calls(self, message: TemplateMessage, chat: FittedChat) -> TemplateMessage | None:
        calls, habits = message["tool_calls"], self._habits
        if type(calls) is not list or not habits.takes_calls:
            return None
        if len(calls) == 1:
            call = self._call(calls[0], 0, chat, habits)
            if call is None:
                return None
            return message if call is calls[0] else message | {"tool_calls": [call]}
        fitted = []
        for position, call in enumerate(calls):
            fitted.append(self._call(call, position, chat, habits))
        if not (fitted and habits.takes_parallel_calls) or None in fitted:
            return None
        ids = {call.get("id") for call in calls}
        has_clear_ids = ids == {None} or len(ids - {None}) == len(calls)
        return message | {"tool_calls": fitted} if has_clear_ids else None

    def _call(self, call: Any, position: int, chat: FittedChat, habits: _CallHabits) -> dict[str, Any] | None:
        if type(call) is not dict or type(function := call.get("function")) is not dict or len(function) != 2:
            return None
        name, arguments, texts = function.get("name"), function.get("arguments"), chat.texts
        if type(name) is not str or len(name) < 2 or type(kind := call.get("type")) is not str or kind != "function":
            return None
        if len(call) == 3 and type(call_id := call.get("id")) is str and call_id and habits.takes_any_id:
            texts.append(call_id)
        elif len(call) != 2:
            return None
        elif habits.needs_ids:
            call = call | {"id": made_up_id(self._profile.results, name, chat.call_count, position)}
            texts.append(call["id"])
        chat.call_count += 1
        texts.append(name)
        chat.needed.append(name)
        fitted = self._from_text(arguments) if type(arguments) is str else arguments
        if type(fitted) is dict:
            if not _collect_unless_null(fitted, texts, 0):
                return None
        elif type(fitted) is str:
            texts.append(fitted)
        else:
            return None
        if fitted and fitted != "{}":
            chat.needed.append(fitted)
        # Some templates print the function as JSON, and so in the order of its keys.
        first_key, _ = function
        if fitted is arguments and first_key == "name":
            return call
        return call | {"function": {"name": name, "arguments": fitted}}

    def _from_text(self, arguments: str) -> Any:
        try:
            return fit_arguments(arguments, self._profile, "") if arguments.startswith("{") else None
        except ChatTemplateError:
            return None

    def _result(
        self,
        message: TemplateMessage,
        content: Any,
        call: dict[str, Any],
        fitted_call: dict[str, Any],
        calls_in_turn: int,
        chat: FittedChat,
    ) -> TemplateMessage | None:
        """Only a result that answers `call`, which is the next in order."""
        if type(content) is not str:
            return None
        habits, texts, given = self._habits, chat.texts, content
        other_keys, name_of_call = len(message) - 2, call["function"]["name"]
        call_id, name = message.get("tool_call_id"), message.get("name")
        if type(call_id) is str and (
            call_id == call.get("id")
            # A call that was parsed from a model's reply has no id, while the caller's result may.
            or (calls_in_turn == 1 and "id" not in fitted_call and habits.takes_any_id)
        ):
            other_keys -= 1
            texts.append(call_id)
        elif habits.needs_ids:
            message = message | {"tool_call_id": fitted_call["id"]}
        if type(name) is str and name == name_of_call:
            other_keys -= 1
            texts.append(name)
        if other_keys:
            return None
        if name is name_of_call or (name is None and habits.needs_names):
            # A copy, because writing it here must not pass for writing the call's.
            message = message | {"name": unshared(name_of_call)}
            texts.append(message["name"])
        if len(content) < _SHORT:
            content = unshared(content)
        texts.append(content)
        if habits.encodes_json_twice:
            content = keep_verbatim(content, chat)
        chat.needed.append(content)
        return message if content is given else message | {"content": content}


def _shape_of(profile: Profile, form: TextForm) -> type | None:
    """Whether the general way gives such a text to the template as a string or in a list. None if it does more."""
    probe = FittedChat()
    Shaper(probe, profile, allow_dropped=False).add_all([form.message(TEXT, "")])
    for content in (TEXT, [text_part(TEXT)]):
        if probe.messages == [{"role": form.role, "content": content}]:
            return type(content)
    return None


def _split_text_off(message: TemplateMessage, chat: FittedChat) -> TemplateMessage:
    """Add the text of a reply as a turn of its own, and return the rest."""
    turn = len(chat.messages)
    chat.messages.append({"role": "assistant", "content": message["content"]})
    chat.rearranged.append(Rearrangement("text_split", chat.path(turn)))
    chat.note_split_turn(turn)
    return message | {"content": ""}


def _collect_unless_null(value: dict[Any, Any] | list[Any], texts: list[str], depth: int) -> bool:
    """Add the strings of JSON data to `texts`. False for other data, and for null, which may be Arrow's padding."""
    for item in [*value, *value.values()] if type(value) is dict else value:
        if type(item) is str:
            texts.append(item)
        elif type(item) is dict or type(item) is list:
            if depth > _MAX_DEPTH or not _collect_unless_null(item, texts, depth + 1):
                return False
        elif type(item) not in _SCALARS:
            return False
    return True
