"""Reading and fitting in one pass, for the usual chat: transformers' own shape, in an order that needs no change.

It gives what the general way gives, or None. The caller's dicts go to the template as they are, where they can.
"""

from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import unshared
from chat_templating.template.fitting.arguments import fit_arguments
from chat_templating.template.fitting.fitted_chat import FittedChat
from chat_templating.template.fitting.stand_ins import keep_verbatim
from chat_templating.template.profile import Profile, TurnOrder
from chat_templating.template.profile.probes import TemplateMessage

# The last turn in `TurnOrder`'s letters, after a message of each role that has only text.
_LETTERS = {"system": "S", "user": "U", "assistant": "A"}
# The turns after which such a message needs no rearranging on any template.
_MAY_FOLLOW = {"system": ("",), "user": ("", "S", "A", "R"), "assistant": ("U", "R")}
_RESULT_KEYS = frozenset({"role", "content", "tool_call_id", "name"})
# Shorter strings may be one object in several places, such as a text and a role.
_SHORT = 12
_SCALARS = (int, float, bool)
_MAX_DEPTH = 16


class FastLane:
    def __init__(self, profile: Profile, order: TurnOrder, is_prefill: bool) -> None:
        self._profile, self._order, self._is_prefill = profile, order, is_prefill
        self._may_follow = {role: after for role, after in _MAY_FOLLOW.items() if role in profile.text_roles}

    def fit(self, given: list[Any]) -> FittedChat | None:
        chat = FittedChat()
        messages, needed, texts, may_follow = chat.messages, chat.needed, chat.texts, self._may_follow
        last = ""
        # The calls of the last reply that have no result yet, the next one last.
        awaited: list[dict[str, Any]] = []
        for message in given:
            if type(message) is not dict or type(role := message.get("role")) is not str:
                return None
            content = message.get("content")
            if len(message) == 2 and type(content) is str and role in may_follow:
                if last not in may_follow[role]:
                    return None
                if len(content) < _SHORT:
                    content = unshared(content)
                    message = {"role": role, "content": content}
                needed.append(content)
                texts.append(content)
                last = _LETTERS[role]
            elif role == "tool" and (last == "C" or last == "R") and awaited:
                message, last = self._result(message, content, awaited.pop(), chat), "R"
            elif role == "assistant" and (last == "U" or last == "R"):
                message, last = self._calling(message, content, chat), "C"
                awaited = message["tool_calls"][::-1] if message else []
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

    def _calling(self, message: TemplateMessage, content: Any, chat: FittedChat) -> TemplateMessage | None:
        profile, calls = self._profile, message.get("tool_calls")
        if type(calls) is not list or not calls or len(message) != 2 + ("content" in message):
            return None
        if not profile.reads_usual_calls or (len(calls) > 1 and self._order.splits_parallel_calls):
            return None
        if content is None or (type(content) is str and not content):
            content = ""
        elif (
            type(content) is not str
            or self._order.splits_text_from_call(False, True)
            or self._order.splits_text_from_call(False, False)
        ):
            return None
        else:
            content = unshared(content) if len(content) < _SHORT else content
            chat.needed.append(content)
            chat.texts.append(content)
        shaped = [self._call(call, chat) for call in calls]
        if None in shaped or (len(calls) > 1 and len({call.get("id") for call in calls}) < len(calls)):
            return None
        return {"role": "assistant", "content": content, "tool_calls": shaped}

    def _call(self, call: Any, chat: FittedChat) -> dict[str, Any] | None:
        if type(call) is not dict or call.get("type") != "function" or len(call) != 2 + ("id" in call):
            return None
        function, call_id, results = call.get("function"), call.get("id"), self._profile.results
        if type(function) is not dict or len(function) != 2 or type(name := function.get("name")) is not str:
            return None
        if call_id is None:
            if len(call) != 2 or results.needs_ids:
                return None
        elif type(call_id) is not str or not call_id or not results.accepts_any_id or results.names_calls_by_id:
            return None
        arguments = function.get("arguments")
        if type(arguments) is str and arguments.startswith("{"):
            try:
                arguments = fit_arguments(arguments, self._profile, "")
            except ChatTemplateError:
                return None
        elif type(arguments) is not dict:
            return None
        if type(arguments) is str:
            chat.texts.append(arguments)
        elif not _collect_unless_null(arguments, chat.texts, 0):
            return None
        if not name:
            return None
        name = unshared(name)
        chat.needed += (name, arguments) if arguments and arguments != "{}" else (name,)
        function = {"name": name, "arguments": arguments}
        if call_id is None:
            chat.texts.append(name)
            return {"type": "function", "function": function}
        chat.texts += (name, call_id)
        return {"id": call_id, "type": "function", "function": function}

    def _result(
        self, message: TemplateMessage, content: Any, call: dict[str, Any], chat: FittedChat
    ) -> TemplateMessage | None:
        """Only a result that answers the next call in order."""
        results, call_id, name = self._profile.results, message.get("tool_call_id"), message.get("name")
        if type(content) is not str or not _RESULT_KEYS.issuperset(message) or "tool" not in self._profile.text_roles:
            return None
        if call_id != call.get("id") or (name is None and results.needs_names):
            return None
        if name is not None and name != call["function"]["name"]:
            return None
        content = unshared(content) if len(content) < _SHORT else content
        chat.texts.append(content)
        if results.encodes_json_twice:
            content = keep_verbatim(content, chat)
        chat.needed.append(content)
        shaped = {"role": "tool", "content": content}
        if call_id is not None:
            shaped["tool_call_id"] = call["id"]
            chat.texts.append(call["id"])
        if name is not None:
            name = shaped["name"] = unshared(call["function"]["name"])
            chat.texts.append(name)
        return shaped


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
