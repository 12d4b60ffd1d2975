"""The shapes of input that a template reads, each learned by rendering probes when it is first needed."""

import functools
import json
import re
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from chat_templating.engine import Program
from chat_templating.messages import REASONING_FIELDS
from chat_templating.messages.roles import STANDARD_ROLES, standard_role
from chat_templating.template.markers import MARKER
from chat_templating.template.profile import probes
from chat_templating.template.profile.probes import (
    KEY,
    MORE_TEXT,
    QUESTION,
    RESULT,
    TEXT,
    VALUE,
    TemplateMessage,
    text_part,
)

# A message has no `content` key at all.
ABSENT: Any = object()

_CONTENT_SHAPES: dict[str, Any] = {
    "text": TEXT,
    "part": [text_part(TEXT)],
    "parts": [text_part(TEXT), text_part(MORE_TEXT)],
    "object": {KEY: TEXT},
    "list": [{KEY: TEXT}],
    "number": 8061.5,
}
# A part or an object that the template printed as Python or JSON instead of reading it.
_PRINTED_PART = re.compile(rf"""['"]text['"]:\s*['"]{TEXT}""")
_PRINTED_OBJECT = f"{{'{KEY}'"


class _CallShape(NamedTuple):
    arguments: type
    # Whether the name and arguments are read from the call itself, and not from its `function`.
    is_flat: bool
    content: Any
    text: str


def _with_calls(calls: list[Any], content: Any) -> TemplateMessage:
    message = {"role": "assistant", "tool_calls": calls}
    return message if content is ABSENT else message | {"content": content}


class Shapes:
    def __init__(self, program: Program, variables: dict[str, Any]) -> None:
        self._prober = probes.Prober(program)
        self.variables, self.literals = program.variables, frozenset(program.constants.literals)
        self.separators = program.constants.separators
        # The words that the template may use as keys of the input.
        self.names = self.literals | program.constants.attributes
        # What goes before a probe that has no system message, for templates that insist on one.
        self._preamble: list[TemplateMessage] = []
        self._variables = {name: f"<{name}>" for name in program.variables if name.endswith("_token")} | variables
        # Bounded, because callers choose the roles and the types of parts.
        cache: Callable[[Any], Any] = functools.lru_cache(256)
        self.accepts: Callable[[str, str], bool] = cache(self._accepts)
        self.accepts_part: Callable[[str, str, tuple[str, ...]], bool] = cache(self._accepts_part)
        self.role_for: Callable[[str], str] = cache(self._role_for)
        # What `tools` and `documents` are when there are none: some templates loop over them regardless.
        self.empty: dict[str, Any] = {"tools": None, "documents": None}
        # What every reply must have, for templates that insist on a field for reasoning.
        self.reply_defaults: dict[str, str] = {}
        self.works = self._find_plain_chat()
        self._find_reply_defaults()
        # The roles for which a role and a string are a whole message.
        roles = [role for role in STANDARD_ROLES if role != "assistant" or not self.reply_defaults]
        self.text_roles = frozenset(role for role in roles if not self.wants_parts(role))

    def _find_reply_defaults(self) -> None:
        blanks = dict.fromkeys(filter(self.mentions, REASONING_FIELDS), "")
        question, reply = self.message("user", QUESTION), {"role": "assistant", "content": TEXT}
        if blanks and not self.render([question, reply]) and TEXT in self.render([question, reply | blanks]):
            self.reply_defaults = blanks

    def _find_plain_chat(self) -> bool:
        """Look for the least that the template needs to write a question."""
        needs: tuple[Any, ...] = ((None, None), ([], None), (None, []), ([], []), ([probes.TOOL], [probes.DOCUMENT]))
        for has_system, (tools, documents), as_parts in product((False, True), needs, (False, True)):
            content = [text_part(QUESTION)] if as_parts else QUESTION
            self._variables |= {"tools": tools, "documents": documents}
            system = {"role": "system", "content": [text_part("S")] if as_parts else "S"}
            self._preamble = [system] if has_system else []
            if QUESTION in self.render([{"role": "user", "content": content}]):
                if not tools:
                    self.empty = {"tools": tools, "documents": documents}
                return True
        self._preamble = []
        return False

    def render(self, messages: list[TemplateMessage], /, **variables: Any) -> str:
        preamble = self._preamble if standard_role(messages[0]["role"]) != "system" else []
        if self.reply_defaults:
            messages = [
                self.reply_defaults | message if message["role"] == "assistant" else message for message in messages
            ]
        base = {"messages": preamble + messages, "add_generation_prompt": False}
        return self._prober.attempt(self._variables | base | variables)

    def mentions(self, field: str) -> bool:
        return field in self.names

    def writes_variable(self, name: str) -> bool:
        """A name that the template only sets for itself is among its `variables` too."""
        return name in self.variables and TEXT in self.render([self.message("user", QUESTION)], **{name: TEXT})

    def message(self, role: str, text: str) -> TemplateMessage:
        """A message in the shape that the template reads."""
        return {"role": role, "content": self.content(role, text)}

    def result(self, text: str = RESULT, call_id: str = probes.CALL_ID) -> TemplateMessage:
        """The answer to one of `calling`'s calls."""
        return self.message("tool", text) | {"tool_call_id": call_id, "name": probes.FUNCTION}

    def content(self, role: str, text: str) -> Any:
        return [text_part(text)] if self.wants_parts(role) else text

    def wants_parts(self, role: str) -> bool:
        return not self.accepts(role, "text") and self.accepts(role, "part")

    def _chat_around(self, message: TemplateMessage, role: str) -> list[TemplateMessage]:
        """A short chat with `message` where a message of `role` belongs."""
        if role == "user":
            return [message]
        question = self.message("user", QUESTION)
        if role == "system":
            return [message, question]
        if role != "tool":
            return [question, message]
        return [question, self.calling(VALUE), message | {"tool_call_id": probes.CALL_ID, "name": probes.FUNCTION}]

    def _render_content(self, role: str, content: Any) -> str:
        return self.render(self._chat_around({"role": role, "content": content}, role))

    def _accepts(self, role: str, shape: str) -> bool:
        text = self._render_content(role, _CONTENT_SHAPES[shape])
        expected = {"parts": (TEXT, MORE_TEXT), "number": ("8061.5",)}.get(shape, (TEXT,))
        return all(word in text for word in expected) and not _PRINTED_PART.search(text) and _PRINTED_OBJECT not in text

    def _accepts_part(self, role: str, kind: str, keys: tuple[str, ...]) -> bool:
        """Whether a part that is not text, such as an image, leaves a mark in the prompt."""
        part = {**dict.fromkeys(keys, MORE_TEXT), "type": kind}
        text = self._render_content(role, [part, text_part(TEXT)])
        printed = re.search(rf"""['"]type['"]:\s*['"]{re.escape(kind)}['"]""", text)
        without = self._render_content(role, [text_part(TEXT)])
        return TEXT in text and not printed and "".join(text.split()) != "".join(without.split())

    def _role_for(self, role: str) -> str:
        """The name under which the template knows `role`."""
        standard = standard_role(role)
        if standard == role or not self.works or self._knows(role, standard):
            return role
        # A template that only repeats role names may well have been trained on this name for tool results.
        if standard == "tool" and role.strip().lower() != "tool" and not self._knows("tool", "tool"):
            return role
        return standard

    def _knows(self, role: str, standard: str) -> bool:
        """Whether the template treats `role` differently from an invented one."""
        content = self.content(standard, TEXT)
        known, invented = (
            self.render(self._chat_around({"role": name, "content": content}, standard)).lower()
            for name in (role, probes.INVENTED_ROLE)
        )
        return TEXT in known and known != invented.replace(probes.INVENTED_ROLE, role.lower())

    def knows_role(self, name: str) -> bool:
        """Whether the template has a format of its own for a speaker, and does not merely repeat the name."""
        return standard_role(name) in STANDARD_ROLES or self._knows(name, "user")

    def calling(self, *values: str) -> TemplateMessage:
        """An assistant message with a call for each of one or two values, in the shape that the template reads."""
        calls = [
            probes.call(self._arguments(value), call_id)
            for value, call_id in zip(values, probes.CALL_IDS, strict=False)
        ]
        if self.wants_flat_calls:
            calls = [call | call["function"] for call in calls]
        return _with_calls(calls, self.content_beside_calls)

    def _arguments(self, value: str) -> Any:
        return {KEY: value} if dict in self.arguments_as else json.dumps({KEY: value})

    def _render_call(self, call: Any, content: Any) -> str:
        """What follows the question. Empty unless the template reads the call, rather than merely printing it."""
        text = self.render([self.message("user", QUESTION), _with_calls([call], content)])
        written = probes.after(text, QUESTION)
        encoded_twice = f'\\"{KEY}' in written
        is_printed = _PRINTED_OBJECT in written or (content is None and "None" in written)
        return written if VALUE in written and not encoded_twice and not is_printed else ""

    @property
    def _blank_contents(self) -> tuple[Any, ...]:
        return self.content("assistant", ""), ABSENT, None

    @cached_property
    def _call_shape(self) -> _CallShape | None:
        """The best way to give the template a call, with transformers' documented one first."""
        end_of_turn = MARKER.findall(
            probes.after(self._render_content("assistant", self.content("assistant", TEXT)), TEXT)
        )

        def faults(shape: _CallShape) -> tuple[bool, int]:
            """A blank of the wrong kind can lose the end of the turn, or be written as an empty block."""
            markers = MARKER.findall(shape.text)
            return not set(end_of_turn[:1]) <= set(MARKER.findall(probes.after(shape.text, VALUE))), len(markers)

        for is_flat, arguments in product((False, True), ({KEY: VALUE}, json.dumps({KEY: VALUE}))):
            call = probes.call(arguments)
            call |= call["function"] if is_flat else {}
            shapes = [
                _CallShape(type(arguments), is_flat, content, text)
                for content in self._blank_contents
                if (text := self._render_call(call, content))
            ]
            if shapes:
                return min(shapes, key=faults)
        return None

    @property
    def writes_calls(self) -> bool:
        return self._call_shape is not None

    @cached_property
    def arguments_as(self) -> set[type]:
        """`dict`, `str` or both. A template that writes no calls takes both, and the check for drops speaks."""
        if (shape := self._call_shape) is None:
            return {dict, str}
        call = probes.call(json.dumps({KEY: VALUE}))
        as_text = self._render_call(call | call["function"] if shape.is_flat else call, shape.content)
        return {shape.arguments, str} if as_text == shape.text else {shape.arguments}

    @cached_property
    def content_beside_calls(self) -> Any:
        """How to say "no text" beside a call."""
        return self._blank_contents[0] if self._call_shape is None else self._call_shape.content

    @cached_property
    def wants_flat_calls(self) -> bool:
        return self._call_shape is not None and self._call_shape.is_flat

    @cached_property
    def reads_usual_calls(self) -> bool:
        """Arguments as an object, beside an empty string."""
        return dict in self.arguments_as and self.content_beside_calls == "" and not self.wants_flat_calls

    @cached_property
    def result_markers(self) -> tuple[str, str] | None:
        """The pair of markers that sets a tool's result apart from a user's text."""
        before, found, behind = self._render_content("tool", self.content("tool", RESULT)).partition(RESULT)
        opening, closing = MARKER.findall(before)[-1:], MARKER.findall(behind)[:1]
        if not (found and opening and closing) or opening == closing:
            return None
        of_users = self.render([self.message("user", QUESTION)])
        return None if opening[0] in of_users or closing[0] in of_users else (opening[0], closing[0])
