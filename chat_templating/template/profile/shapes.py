"""The shapes of input that a template reads, each learned by rendering probes when it is first needed."""

import functools
import json
import re
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any

from chat_templating.engine import Program
from chat_templating.messages.roles import STANDARD_ROLES, standard_role
from chat_templating.template.markers import MARKER
from chat_templating.template.profile import probes
from chat_templating.template.profile.probes import KEY, MORE_TEXT, QUESTION, RESULT, TEXT, VALUE, Message, text_part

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


class Profile:
    def __init__(self, program: Program, variables: dict[str, Any]) -> None:
        self._program, self._prober = program, probes.Prober(program)
        # What goes before a probe that has no system message, for templates that insist on one.
        self._preamble: list[Message] = []
        self._variables = {name: f"<{name}>" for name in program.variables if name.endswith("_token")} | variables
        # Bounded, because callers choose the roles and the types of parts.
        cache: Callable[[Any], Any] = functools.lru_cache(256)
        self.accepts: Callable[[str, str], bool] = cache(self._accepts)
        self.accepts_part: Callable[[str, str, tuple[str, ...]], bool] = cache(self._accepts_part)
        self.role_for: Callable[[str], str] = cache(self._role_for)
        # What `tools` and `documents` are when there are none: some templates loop over them regardless.
        self.empty: dict[str, Any] = {"tools": None, "documents": None}
        self.works = self._find_plain_chat()
        # The roles whose content can stay a string.
        self.text_roles = frozenset(role for role in STANDARD_ROLES if not self._wants_parts(role))

    def _find_plain_chat(self) -> bool:
        """Look for the least that the template needs to write a question."""
        needs: tuple[Any, ...] = ((None, None), ([], None), (None, []), ([], []), ([probes.TOOL], [probes.DOCUMENT]))
        for has_system, (tools, documents), as_parts in product((False, True), needs, (False, True)):
            content = [text_part(QUESTION)] if as_parts else QUESTION
            self._variables |= {"tools": tools, "documents": documents}
            self._preamble = [{"role": "system", "content": [text_part("S")] if as_parts else "S"}] * has_system
            if QUESTION in self.render([{"role": "user", "content": content}]):
                if not tools:
                    self.empty = {"tools": tools, "documents": documents}
                return True
        self._preamble = []
        return False

    def render(self, messages: list[Message], /, **variables: Any) -> str:
        preamble = self._preamble if standard_role(messages[0]["role"]) != "system" else []
        base = {"messages": preamble + messages, "add_generation_prompt": False}
        return self._prober.attempt(self._variables | base | variables)

    def mentions(self, field: str) -> bool:
        return field in self._program.constants.attributes or field in self._program.constants.literals

    def message(self, role: str, text: str) -> Message:
        """A message in the shape that the template reads."""
        return {"role": role, "content": self.content(role, text)}

    def content(self, role: str, text: str) -> Any:
        return [text_part(text)] if self._wants_parts(role) else text

    def _wants_parts(self, role: str) -> bool:
        return not self.accepts(role, "text") and self.accepts(role, "part")

    def _chat_around(self, message: Message, role: str) -> list[Message]:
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

    @cached_property
    def accepts_no_content(self) -> bool:
        return bool(self.render([self.message("user", QUESTION), {"role": "assistant"}]))

    def calling(self, *values: str) -> Message:
        """An assistant message with one call for each value, in the shape that the template reads."""
        as_text = self.arguments_as == {str}
        calls = [probes.call(json.dumps({KEY: value}) if as_text else {KEY: value}) for value in values]
        return self._with_calls(calls, "" if "" in self.contents_beside_calls else self.contents_beside_calls[0])

    def _with_calls(self, calls: list[Any], content: Any) -> Message:
        message = {"role": "assistant", "tool_calls": calls}
        return message if content is ABSENT else message | {"content": content}

    def _writes_call(self, call: Any, content: Any) -> bool:
        text = self.render([self.message("user", QUESTION), self._with_calls([call], content)])
        encoded_twice = f'\\"{KEY}' in text
        printed_none = content is None and "None" in probes.after(text, QUESTION)
        return VALUE in text and not encoded_twice and not printed_none and _PRINTED_OBJECT not in text

    @cached_property
    def _call_shapes(self) -> list[tuple[type, Any]]:
        """Each type of arguments and blank content with which the template writes a call."""
        return [
            (type(arguments), content)
            for content in (ABSENT, self.content("assistant", ""), None)
            for arguments in ({KEY: VALUE}, json.dumps({KEY: VALUE}))
            if self._writes_call(probes.call(arguments), content)
        ]

    @cached_property
    def arguments_as(self) -> set[type]:
        """`dict`, `str` or both. A template that writes no calls takes both, and the check for drops speaks."""
        return {kind for kind, _ in self._call_shapes} or {dict, str}

    @cached_property
    def contents_beside_calls(self) -> list[Any]:
        """The ways to say "no text" beside a call, best first."""
        return [content for _, content in self._call_shapes] or [self.content("assistant", "")]

    @cached_property
    def reads_usual_calls(self) -> bool:
        """Arguments as an object, beside an empty string."""
        return dict in self.arguments_as and "" in self.contents_beside_calls and not self.wants_flat_calls

    def _writes_changed_call(self, change: Callable[[dict[str, Any]], dict[str, Any]]) -> bool:
        message = self.calling(VALUE)
        return not self._call_shapes or self._writes_call(
            change(message["tool_calls"][0]), message.get("content", ABSENT)
        )

    @cached_property
    def accepts_flat_calls(self) -> bool:
        return self._writes_changed_call(lambda call: {"id": call["id"], **call["function"]})

    @cached_property
    def accepts_untyped_calls(self) -> bool:
        return self._writes_changed_call(lambda call: {"id": call["id"], "function": call["function"]})

    @cached_property
    def wants_flat_calls(self) -> bool:
        flat = {"id": probes.CALL_ID, "name": probes.FUNCTION, "arguments": {KEY: VALUE}}
        return not self._call_shapes and self._writes_call(flat, self.contents_beside_calls[0])

    @cached_property
    def tool_shapes(self) -> set[str]:
        """Which of "nested" (under `function`) and "flat" schemas the template writes. Both if it writes neither."""
        question = [self.message("user", QUESTION)]
        shapes = {"nested": probes.TOOL, "flat": probes.FUNCTION_SCHEMA}
        texts = {shape: self.render(question, tools=[tool]) for shape, tool in shapes.items()}
        return {shape for shape, text in texts.items() if probes.FUNCTION in text and KEY in text} or set(shapes)

    @cached_property
    def result_markers(self) -> tuple[str, str] | None:
        """The pair of markers that sets a tool's result apart from a user's text."""
        before, found, behind = self._render_content("tool", self.content("tool", RESULT)).partition(RESULT)
        opening, closing = MARKER.findall(before)[-1:], MARKER.findall(behind)[:1]
        if not (found and opening and closing) or opening == closing:
            return None
        of_users = self.render([self.message("user", QUESTION)])
        return None if opening[0] in of_users or closing[0] in of_users else (opening[0], closing[0])
