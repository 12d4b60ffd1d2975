"""How one template's replies are read: derived from probes, and kept only as far as it reads them back."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

from chat_templating.encoding import ChatCodec
from chat_templating.messages import Json
from chat_templating.replies.learning import probes
from chat_templating.replies.learning.calls import candidate_syntaxes
from chat_templating.replies.learning.layout import calls_in, learn_layout, reply_in, template_markers, with_preamble
from chat_templating.replies.learning.probes import ReplyProber, answering, calling, split
from chat_templating.replies.markup import BLANKS, MARKER, NAME, last_mark, loose
from chat_templating.replies.parsing.calls import CallGrammar
from chat_templating.replies.parsing.cursor import Pattern
from chat_templating.replies.parsing.reply import ReplyGrammar, ReplyParser
from chat_templating.replies.parsing.schemas import Toolbox
from chat_templating.replies.syntax import CallSyntax, Layout
from chat_templating.template import ChatTemplate
from chat_templating.template.profile.probes import (
    ANSWER,
    CALL_ID,
    FUNCTION,
    KEY,
    OTHER_FUNCTION,
    THOUGHT,
    VALUE,
    after,
)

# Gives the message of a reply to a probe, which the model ended.
ProbeReader = Callable[[str], Json]
_CALL_TAG = re.compile(
    rf"""<(?=[^<>\s/=]{{0,32}}(?:call|function|invoke))"""
    rf"""[^<>\s=]{{4,64}}(?:>|=| name=)\s{{0,8}}["']?(?P<name>{NAME})["']?\s{{0,8}}[<>({{]"""
)
_PROBE_TOOLS = Toolbox(probes.TOOLS)


class ReplyFormat:
    """What one template writes around reasoning, content and calls."""

    def __init__(self, template: ChatTemplate, variables: Mapping[str, str], stops: Sequence[str]) -> None:
        self.prober = ReplyProber(template, variables)
        self.layout: Layout = learn_layout(self.prober, tuple(stops))
        self.calls: CallSyntax | None = None
        self._drop_what_does_not_read_back()
        self.grammar = ReplyGrammar(self.layout)
        self.writes_calls, self._call_marker = False, ""
        # Why this template's calls cannot be parsed; empty if they can.
        self.calls_problem = self._learn_calls()

    @cached_property
    def inner_stops(self) -> dict[str, Pattern]:
        """The stops after which a reply may go on with a call or its answer, each with what must then follow."""
        layout, opening = self.layout, self.calls.opening if self.calls else ""
        rests = {stop: opening.partition(stop)[2] for stop in layout.stops if stop in opening}
        # The words before the next marker are enough, so that a call that lacks the marker is not taken for the end.
        follows = {stop: loose(MARKER.split(rest)[0]) or loose(rest) for stop, rest in rests.items()}
        if layout.reasoning and layout.has_inner_turns and layout.reasoning.closing in layout.stops:
            follows[layout.reasoning.closing] = loose(last_mark(layout.header))
        return {stop: Pattern(BLANKS + markup) for stop, markup in follows.items()}

    @cached_property
    def start_marks(self) -> list[str]:
        """A reply starts after the last of these in its prompt. Stops count, so that no earlier turn is read."""
        return [*self.layout.anchors, *(stop for stop in self.layout.stops if stop not in self.inner_stops)]

    @cached_property
    def usual_prompt(self) -> str:
        """What follows a question, through the generation prompt."""
        return self.prober.after_question(prompt=True)

    @cached_property
    def usual_start(self) -> str:
        """The start of a reply that the template's generation prompt writes."""
        return self.start_in(self.usual_prompt) or ""

    def may_have_opened_reasoning(self, prompt: object) -> bool:
        """Whether a prompt that the caller left out may have opened a block, which the reply then only closes."""
        if not (reasoning := self.layout.reasoning):
            return False
        is_closed = reasoning.closing in self.usual_start
        if prompt is None:
            # The usual prompt is assumed, but a switch for thinking would leave its block open.
            return is_closed
        return (
            isinstance(prompt, (str, list)) and not prompt and reasoning.opening in self.usual_start and not is_closed
        )

    def start_in(self, prompt: str) -> str | None:
        """The end of a prompt that is already part of the reply. None if nothing shows where that starts."""
        ends = {start + len(mark): mark for mark in self.start_marks if (start := prompt.rfind(mark)) >= 0}
        if not ends:
            return None
        end, reasoning = max(ends), self.layout.reasoning
        if not reasoning or ends[end] != reasoning.opening:
            return prompt[end:].lstrip()
        # Nothing but the assistant's header opens the reasoning. The template's own words after it are no part of that.
        return reasoning.opening + prompt[end:].removeprefix(after(self.usual_prompt, reasoning.opening))

    def looks_like_call(self, content: str, tools: Toolbox) -> bool:
        """For a template whose calls cannot be parsed."""
        if self._call_marker and self._call_marker in content:
            return True
        names = [re.escape(name) for name in tools.parameters if name in content]
        return any(re.search(rf"""["'=>]{name}["'<>\n]|\b{name}[({{]""", content) for name in names)

    def written(self, message: Json) -> str | None:
        """The reply that the template writes for a probe. None if it refuses several calls, or writes only one."""
        rendered = self.prober.after_question(message)
        reply = reply_in(rendered, self.layout)
        count = len(message.get("tool_calls", ()))
        return None if (count > 1 and OTHER_FUNCTION not in reply) or (not count and not rendered) else reply

    def read_probe(self, reply: str) -> Json:
        return _reader(self.grammar)(reply)

    def reads_back(self, message: Json, read: ProbeReader) -> bool:
        """Whether `read` gives a probe back, as far as the template writes it."""
        reply = self.written(message)
        if reply is None:
            return True
        parsed = read(reply)
        return (
            parsed.get("content", "").strip() == (message["content"] if message["content"] in reply else "")
            and parsed.get("reasoning_content", "").strip() == (THOUGHT if THOUGHT in reply else "")
            and _functions(parsed) == _functions(message)
        )

    def _drop_what_does_not_read_back(self) -> None:
        """Without the markup that fails its probe, that text stays in the content, where nothing is lost."""
        if not self.reads_back(answering(reasoning_content=THOUGHT), _reader(ReplyGrammar(self.layout))):
            self.layout = replace(self.layout, reasoning=None)
        if not self.reads_back(answering(), _reader(ReplyGrammar(self.layout))):
            self.layout = replace(self.layout, content_opening="", content_closing="")

    def _learn_calls(self) -> str:
        prober = self.prober
        layout = with_preamble(prober, self.layout)

        def write(*arguments: Json) -> str:
            return calls_in(prober, layout, calling(*arguments))

        prober.refusal = ""
        written = write({KEY: VALUE})
        if FUNCTION not in written:
            refused = prober.refusal and not written
            reason = f"it fails on a chat with a call ({prober.refusal})" if refused else "it writes none"
            return f"This template's tool calls cannot be parsed: {reason}."
        self.writes_calls = True
        self._call_marker = "".join(MARKER.findall(written.partition(FUNCTION)[0])[:1])
        beside = split(prober.after_question(calling({KEY: VALUE}, content=ANSWER)), ANSWER, FUNCTION)
        follows_text = bool(beside) and not MARKER.search(layout.preamble_closing) and not layout.has_inner_turns
        name_is_in_id = prober.template.profile.results.names_calls_by_id
        id_comes_last = CALL_ID in after(written, VALUE)
        chosen = None
        for found in candidate_syntaxes(write):
            syntax = replace(found, follows_text=follows_text, name_is_in_id=name_is_in_id, id_comes_last=id_comes_last)
            grammar = ReplyGrammar(layout, CallGrammar(syntax, layout, template_markers(prober.template)))
            read = _reader(grammar)
            if all(self.reads_back(trial, read) for trial in probes.trials(probes.HARD_ARGUMENTS)):
                chosen = grammar
                break
            # A template may write hard values so that nothing could read them. It is enough if that is noticed.
            is_noticed = "tool_calls" not in read(write(probes.HARD_ARGUMENTS))
            if is_noticed and all(self.reads_back(trial, read) for trial in probes.trials(probes.EASY_ARGUMENTS)):
                chosen = chosen or grammar
        if not chosen or not chosen.calls:
            return f"This template's tool calls cannot be parsed: they do not read back as written ({written!r})."
        self.layout, self.calls, self.grammar = layout, chosen.calls.syntax, chosen
        return ""


def has_foreign_call(content: str, tools: Toolbox) -> bool:
    """Whether a tool's name stands in or after a tag of calls, as when a model writes another template's format."""
    return tools.is_given and any(tools.declares(tag["name"]) for tag in _CALL_TAG.finditer(content))


def _reader(grammar: ReplyGrammar) -> ProbeReader:
    return lambda reply: ReplyParser(grammar, _PROBE_TOOLS).read_all(reply)


def _functions(message: Json) -> list[Json]:
    return [call["function"] for call in message.get("tool_calls", ())]


_formats: WeakKeyDictionary[ChatCodec, ReplyFormat] = WeakKeyDictionary()


def reply_format(codec: ChatCodec) -> ReplyFormat:
    """Derived on first use, and kept for as long as the tokenizer keeps its template."""
    if codec not in _formats:
        tokens = codec.special_tokens
        turn_format = codec.renderer().turn_format
        ends = [stop for stop in turn_format.stops if stop != turn_format.text_closer]
        stops = filter(None, [*ends, tokens.get("eos_token"), tokens.get("pad_token")])
        _formats[codec] = ReplyFormat(codec.template, tokens, list(dict.fromkeys(stops)))
    return _formats[codec]
