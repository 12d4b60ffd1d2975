"""Messages as the template reads them. The caller's data is never changed, and is copied only where it must be."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from chat_templating.engine import to_json
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import collect_strings, plain, plain_with_strings, unshared, without_nulls
from chat_templating.messages.roles import STANDARD_ROLES, standard_role
from chat_templating.template.parts import adapt_content, calls_in
from chat_templating.template.profile import ABSENT, Profile
from chat_templating.template.profile.probes import Message
from chat_templating.template.tools import drop_nulls

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
# Shorter strings may be one object in several places, such as a text and a role.
_SHORT = 12
_LABELLED = frozenset({"role", "content", "name", "tool_call_id"})
_CORE_FIELDS = frozenset({"role", "content", "tool_calls", *REASONING_FIELDS})
# Stands for input whose presence in the output only tracing can show.
_UNPROVABLE: frozenset[str] = frozenset()


class Chat:
    """Adapted messages, one for each that was given."""

    _has_uniform_keys: bool | None = None

    def __init__(self, given: Sequence[Any], profile: Profile, allow_dropped: bool) -> None:
        self._given = given
        self._profile = profile
        self._allow_dropped = allow_dropped
        self.messages: list[Message] = []
        # The texts, and the names and arguments of calls, that must reach the output, in order.
        self.needed: list[Any] = []
        # Every other string in the messages.
        self.others: list[str] = []
        # Templates build markers from the role, so an invented one can spell a control token.
        self.has_invented_role = False
        messages, needed, text_roles = self.messages, self.needed, profile.text_roles
        for message in given:
            if type(message) is dict:
                role = message.get("role")
                content = message.get("content")
                if (
                    type(content) is str
                    and type(role) is str
                    and role in text_roles
                    and (len(message) == 2 or self._has_usual_fields(message))
                ):
                    if len(content) < _SHORT:
                        message = message.copy()
                        content = message["content"] = unshared(content)
                    needed.append(content)
                    messages.append(message)
                    continue
                if len(message) == 3 and self._has_usual_call(message, role, content):
                    messages.append(message)
                    continue
            messages.append(self._adapt(message))

    def _has_usual_fields(self, message: Message) -> bool:
        """Whether the message's other fields are labels, as on a tool's result, and need no adapting."""
        if "tool_calls" in message or not _LABELLED.issuperset(message):
            return False
        name, call_id = message.get("name", ""), message.get("tool_call_id", "")
        if type(name) is not str or type(call_id) is not str:
            return False
        self.others += (name, call_id)
        return True

    def _has_usual_call(self, message: Message, role: Any, content: Any) -> bool:
        """Whether the message is one call in transformers' shape, and the template reads that shape."""
        calls = message.get("tool_calls")
        if type(calls) is not list or len(calls) != 1 or type(call := calls[0]) is not dict or type(content) is not str:
            return False
        function, call_id = call.get("function"), call.get("id", "")
        if type(function) is not dict or len(function) != 2 or len(call) != 2 + ("id" in call):
            return False
        name, arguments = function.get("name"), function.get("arguments")
        if not (type(name) is type(call_id) is type(role) is type(call.get("type")) is str and type(arguments) is dict):
            return False
        if role != "assistant" or call["type"] != "function" or len(name) < 2 or not self._profile.reads_usual_calls:
            return False
        if not arguments or 0 < len(content) < _SHORT or not collect_strings(arguments, self.others):
            return False
        if self._is_from_arrow():
            return False
        self.others.append(call_id)
        self.needed += (content, name, arguments) if content else (name, arguments)
        return True

    @property
    def _path(self) -> str:
        return f"messages[{len(self.messages)}]"

    def _adapt(self, given: Any) -> Message:
        if type(given) is not dict:
            given = self._as_dict(given)
        message = without_nulls(given) if None in given.values() else given.copy()
        role = message.get("role")
        if type(role) is not str or role not in STANDARD_ROLES:
            role = self._adapt_role(message)
        content = message.get("content")
        if content is not None and type(content) is not str:
            content = message["content"] = plain(content, f"{self._path}.content")
            if type(content) is not str:
                adapt_content(message, role, self._path, self._profile, self._allow_dropped)
        if not _CORE_FIELDS.issuperset(message):
            self._adapt_other_fields(message)
        if "reasoning_content" in message or "thinking" in message or "reasoning" in message:
            self._adapt_reasoning(message)
        calls = self._calls_of(message) if "tool_calls" in message else None
        if not calls or not self._settle_blank_content(message):
            if "content" not in message:
                self._supply_content(message, role, given)
            if "content" in message:
                self._require_content(message, role)
        if calls:
            message["tool_calls"] = [self._adapt_call(call, index) for index, call in enumerate(calls)]
        return message

    def _as_dict(self, given: Any) -> Message:
        message = plain(given)
        if not isinstance(message, dict):
            raise ChatTemplateError(
                f"{self._path} is a {type(given).__name__}, not a mapping such as {{'role': 'user', 'content': '...'}}."
            )
        return message

    def _adapt_role(self, message: Message) -> str:
        """Returns the standard role that the message has, if it has one."""
        if "role" not in message and "from" in message:
            message["role"] = message.pop("from")
            if "value" in message and "content" not in message:
                message["content"] = message.pop("value")
        role = plain(message.get("role"))
        if type(role) is not str or not role.strip():
            raise ChatTemplateError(
                f"{self._path}.role is missing or not text. Use one of {', '.join(STANDARD_ROLES)}."
            )
        if role in ("function_call", "tool_call") and "content" in message and not self._profile.mentions(role):
            message["tool_calls"] = calls_in(plain(message.pop("content")), f"{self._path}.content")
            role = "assistant"
        message["role"] = self._profile.role_for(role)
        self.has_invented_role |= standard_role(role) not in STANDARD_ROLES
        return standard_role(role)

    def _adapt_other_fields(self, message: Message) -> None:
        if "function_call" in message and not (message.get("tool_calls") or self._profile.mentions("function_call")):
            message["tool_calls"] = calls_in(plain(message.pop("function_call")), f"{self._path}.function_call")
        if "refusal" in message and not message.get("content") and not self._profile.mentions("refusal"):
            message["content"] = plain(message.pop("refusal"))
        for field, value in message.items():
            if field not in _CORE_FIELDS:
                if type(value) is str:
                    self.others.append(value)
                else:
                    message[field] = plain_with_strings(value, self.others)

    def _adapt_reasoning(self, message: Message) -> None:
        """Give the reasoning each name that templates read, as transformers does."""
        strings: list[str] = []
        given = {name: plain_with_strings(message[name], strings) for name in REASONING_FIELDS if name in message}
        values = [value for value in given.values() if value]
        reasoning = values[0] if values else next(iter(given.values()))
        for field in REASONING_FIELDS:
            if field != "reasoning" or field in given or self._profile.mentions(field):
                message[field] = reasoning if given.get(field) in (None, "", reasoning) else given[field]
        if values and len(self.messages) == len(self._given) - 1:
            is_provable = type(reasoning) is str and len(reasoning) >= _SHORT and values.count(reasoning) == len(values)
            self.needed.append(reasoning if is_provable else _UNPROVABLE)
            if is_provable:
                return
        self.others += strings

    def _supply_content(self, message: Message, role: str, given: Mapping[str, Any]) -> None:
        """Null or missing content is no text, unless the text seems to be under another name."""
        others = message.keys() - _CORE_FIELDS - _LABELLED
        if any(map(self._profile.mentions, others)):
            return
        is_null = "content" in given or "value" in given or "tool_calls" in given or "reasoning_content" in message
        if not is_null and (others or role != "assistant"):
            raise ChatTemplateError(f"{self._path}.content is missing. The message has: {', '.join(map(str, given))}.")
        if role != "assistant" or not self._profile.accepts_no_content:
            message["content"] = ""

    def _require_content(self, message: Message, role: str) -> None:
        content = message["content"]
        if type(content) is str:
            if len(content) < _SHORT:
                content = unshared(content)
            self.needed.append(content)
            message["content"] = content if role in self._profile.text_roles else self._profile.content(role, content)
        elif type(content) is list and content and all(map(is_text_part, content)):
            message["content"] = [part | {"text": unshared(part["text"])} for part in content]
            self.needed += [part["text"] for part in message["content"]]
            collect_strings(content, self.others)
        else:
            collect_strings(content, self.others)
            self.needed.append(_UNPROVABLE)

    def _calls_of(self, message: Message) -> Sequence[Any]:
        calls = message["tool_calls"]
        if type(calls) is not list:
            calls = plain(calls)
            calls = calls if isinstance(calls, (list, tuple)) else calls_in(calls or [], f"{self._path}.tool_calls")
        if not calls:
            del message["tool_calls"]
        return calls

    def _settle_blank_content(self, message: Message) -> bool:
        """Beside calls, say "no text" as the template wants it. False if there is text."""
        content = message.get("content", ABSENT)
        if content is not ABSENT and content != "" and content != self._profile.content("assistant", ""):
            return False
        if content not in self._profile.contents_beside_calls:
            message["content"] = self._profile.contents_beside_calls[0]
            if message["content"] is ABSENT:
                del message["content"]
        return True

    def _adapt_call(self, call: Any, index: int) -> dict[str, Any]:
        call = plain_with_strings(call, self.others, f"{self._path}.tool_calls[{index}]")
        function = call.get("function") or call if type(call) is dict else None
        if type(function) is not dict or type(function.get("name")) is not str:
            raise ChatTemplateError(
                f"{self._path}.tool_calls[{index}] has no name. Write a call as "
                "{'type': 'function', 'function': {'name': ..., 'arguments': {...}}}."
            )
        is_flat = function is call
        function = without_nulls(function) if None in function.values() else function.copy()
        name = function["name"] = unshared(function["name"])
        arguments = function.get("arguments")
        if type(arguments) not in self._profile.arguments_as or (type(arguments) is dict and self._is_from_arrow()):
            arguments = function["arguments"] = self._adapt_arguments(function, index)
        self.needed.append(name)
        if arguments and arguments != "{}":
            self.needed.append(arguments if isinstance(arguments, (str, dict, list)) else _UNPROVABLE)
        if is_flat and (self._profile.accepts_flat_calls or self._profile.wants_flat_calls):
            return function
        call = {"id": function.pop("id")} if is_flat and "id" in function else {} if is_flat else without_nulls(call)
        call["function"] = function
        if is_flat or ("type" not in call and not self._profile.accepts_untyped_calls):
            call["type"] = "function"
        return call | function if self._profile.wants_flat_calls else call

    def _adapt_arguments(self, function: dict[str, Any], index: int) -> Any:
        arguments = function.get("arguments", function.get("parameters", {}))
        if type(arguments) is str and str not in self._profile.arguments_as:
            try:
                arguments = json.loads(arguments.strip() or "{}")
            except (ValueError, RecursionError) as error:
                raise ChatTemplateError(
                    f"{self._path}.tool_calls[{index}].function.arguments is not valid JSON ({error}), "
                    "and this template needs the arguments as an object."
                ) from None
            # Parsing undoes escapes, so the result can hold text that the source did not.
            return plain_with_strings(arguments, self.others)
        if self._is_from_arrow():
            arguments = drop_nulls(arguments)
        return arguments if type(arguments) is str or dict in self._profile.arguments_as else to_json(arguments)

    def _is_from_arrow(self) -> bool:
        """Arrow gives every message the keys of all the others, and does the same to the arguments of calls."""
        first = self._given[0]
        if not isinstance(first, dict) or first.get("tool_calls", ABSENT) is not None:
            return False
        if self._has_uniform_keys is None:
            self._has_uniform_keys = all(
                isinstance(other, dict) and other.keys() == first.keys() for other in self._given
            )
        return self._has_uniform_keys


def is_text_part(part: Any) -> bool:
    return type(part) is dict and part.get("type") == "text" and isinstance(part.get("text"), str)
