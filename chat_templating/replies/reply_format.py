"""How one template's replies are read: derived from probes, and kept only as far as it reads them back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from chat_templating.encoding import ChatCodec
from chat_templating.replies import probes
from chat_templating.replies.arguments import parameter_schemas, typed_arguments
from chat_templating.replies.call_syntax import candidate_syntaxes
from chat_templating.replies.calls import Calls, CallSyntax
from chat_templating.replies.layout import Layout, learn_layout, template_markers
from chat_templating.replies.markup import BLANKS, MARKER, leading_space, loose, optional, spacing
from chat_templating.replies.probes import (
    ANSWER,
    KEY,
    NAME,
    THOUGHT,
    VALUE,
    Prober,
    answering,
    calling,
    split,
)
from chat_templating.replies.response_template import reply_start, response_template
from chat_templating.template import ChatTemplate


class ReplyFormat:
    """`schema` splits a reply into regions, and `message` makes a message of them."""

    def __init__(self, template: ChatTemplate, variables: Mapping[str, Any], stops: Sequence[str]) -> None:
        self._prober = Prober(template, variables)
        self.layout: Layout = learn_layout(self._prober, tuple(stops))
        self._syntax: CallSyntax | None = None
        self._call_marker = ""
        # Why this template's calls cannot be parsed; empty if they can.
        self.calls_problem = ""
        self._keep_what_reads_back()
        self.calls_problem = self._learn_calls()
        if self.calls_problem:
            self._use(None)

    def message(self, regions: Mapping[str, Any], tools: Sequence[Any] | None = None) -> dict[str, Any]:
        content, calls = regions.get("content", ""), Calls()
        if self._syntax and "calls" in regions:
            space, opening, rest = regions["calls"]
            calls = self._syntax.read(opening + rest)
            content = content if content.strip() else ""
            content += (space if content and calls.text[:1].strip() else "") + calls.text
        elif self.calls_problem and self._looks_like_call(content, tools):
            calls.invalid.append({"text": content, "error": self.calls_problem})
        message: dict[str, Any] = {"role": "assistant", "content": content}
        if regions.get("reasoning_content", "").strip():
            message["reasoning_content"] = regions["reasoning_content"]
        if calls.valid:
            schemas = parameter_schemas(tools, self._prober.template.profile)
            message["tool_calls"] = [
                {
                    **({"id": call_id} if call_id else {}),
                    "type": "function",
                    "function": {"name": name, "arguments": typed_arguments(arguments, schemas.get(name, {}))},
                }
                for name, arguments, call_id in calls.valid
            ]
        if calls.invalid:
            message["invalid_tool_calls"] = calls.invalid
        return message

    def settled(self, message: dict[str, Any], text: str, tools: Sequence[Any] | None) -> dict[str, Any]:
        """Read a reply again if its `text` ends the turn within the reasoning, which would hide its answer or calls."""
        from transformers.utils.chat_parsing import parse_response

        reasoning = self.layout.reasoning
        if not reasoning or reasoning.closing in text or not any(stop in text for stop in self.layout.stops):
            return message
        direct = self.message(parse_response(message["reasoning_content"], self.compiled, prefix=""), tools)
        if "tool_calls" in direct:
            thought = direct["content"].strip()
            return direct | {"content": ""} | ({"reasoning_content": thought} if thought else {})
        # Some templates open the block in the prompt, yet write a reply that has no reasoning without closing it.
        is_answer = reasoning.opening not in text and reasoning.closing not in self._prober.after_question(answering())
        return direct if is_answer else message

    def opened_by(self, prompt: str) -> str:
        """The end of a prompt, from the mark after which the reply starts."""
        start = max((prompt.rfind(mark) for mark in (*self.layout.anchors, *self.layout.stops)), default=-1)
        return prompt[start:] if start >= 0 else ""

    def _looks_like_call(self, content: str, tools: Sequence[Any] | None) -> bool:
        if self._call_marker and self._call_marker in content:
            return True
        names = map(re.escape, parameter_schemas(tools, self._prober.template.profile))
        return any(re.search(rf"""["'=>]{name}["'<>\n]|\b{name}[({{]""", content) for name in names)

    def _keep_what_reads_back(self) -> None:
        """Without the markup that fails its probe, that text stays in the content, where nothing is lost."""
        self._use(None)
        if not self._reads_back(answering(reasoning_content=THOUGHT)):
            self.layout = replace(self.layout, reasoning=None)
            self._use(None)
        if not self._reads_back(answering()):
            self.layout = replace(self.layout, content_opening="", content_closing="")

    def _learn_calls(self) -> str:
        self._prober.refusal = ""
        written = self._write({KEY: VALUE})
        if NAME not in written:
            refusal = self._prober.refusal
            reason = f"it fails on a chat with a call ({refusal})" if refusal and not written else "it writes none"
            return f"This template's tool calls cannot be parsed: {reason}."
        self._call_marker = "".join(MARKER.findall(written.partition(NAME)[0])[:1])
        beside_content = split(self._write({KEY: VALUE}, content=ANSWER), ANSWER, NAME)
        if beside_content and not (self.layout.reasoning and self.layout.reasoning.opening in beside_content[0]):
            self.layout = replace(self.layout, preamble_opening=beside_content[0].strip())
        for syntax in candidate_syntaxes(self._write, template_markers(self._prober) - set(self.layout.stops)):
            self._use(syntax)
            if all(self._reads_back(calling(*arguments)) for arguments in probes.TRIALS):
                return ""
        return f"This template's tool calls cannot be parsed: they do not read back as written ({written!r})."

    def _write(self, *arguments: Mapping[str, Any], **fields: str) -> str:
        reply = self.layout.reply_in(self._prober.after_question(calling(*arguments, **fields)))
        return self.layout.without_empty_content(self.layout.without_empty_reasoning(reply)).lstrip()

    def _use(self, syntax: CallSyntax | None) -> None:
        from transformers.utils.chat_parsing.response_templates import load_response_template

        self._syntax = syntax
        self.schema = response_template(self.layout, self._calls_start(syntax) if syntax else None)
        self.compiled = load_response_template(self.schema)

    def _calls_start(self, syntax: CallSyntax) -> str:
        beside_content = split(self._write({KEY: VALUE}, content=ANSWER), ANSWER, NAME)
        if beside_content:
            # What closes the content is the text before the call's name, less the call's own opening.
            closing = beside_content[1].removesuffix(self._write({KEY: VALUE}).partition(NAME)[0])
            place = spacing(leading_space(closing))
            if self.layout.preamble_opening and MARKER.match(closing.lstrip()):
                place += optional(loose(closing) + BLANKS)
        else:
            place = spacing("\n") if syntax.distinctive else reply_start(self.layout)
        return f"(?P<space>{place})(?P<opening>{syntax.trigger})"

    def _reads_back(self, message: dict[str, Any]) -> bool:
        """Whether parsing gives the message back, as far as the template writes it."""
        from transformers.utils.chat_parsing import parse_response

        rendered = self._prober.after_question(message)
        reply = self.layout.reply_in(rendered)
        calls = [call["function"] for call in message.get("tool_calls", ())]
        if not rendered or (len(calls) > 1 and probes.OTHER_NAME not in reply):
            # A template may refuse several calls, or write only the first.
            return len(calls) != 1
        parsed = self.message(parse_response(reply, self.compiled, prefix=""), probes.TOOLS)
        return (
            parsed["content"].strip() == message["content"]
            and parsed.get("reasoning_content", "").strip() == THOUGHT * (THOUGHT in reply)
            and [call["function"] for call in parsed.get("tool_calls", ())] == calls
        )


_formats: WeakKeyDictionary[ChatCodec, ReplyFormat] = WeakKeyDictionary()


def reply_format(codec: ChatCodec) -> ReplyFormat:
    """Derived on first use, and kept for as long as the tokenizer keeps its template."""
    if codec not in _formats:
        tokens = codec.special_tokens
        stops = filter(None, [*codec.renderer().turn_format.stops, tokens.get("eos_token"), tokens.get("pad_token")])
        _formats[codec] = ReplyFormat(codec.template, tokens, list(dict.fromkeys(stops)))
    return _formats[codec]
