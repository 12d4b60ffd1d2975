"""Reading a whole reply: its reasoning, its content and its calls."""

import re

from chat_templating.messages import Json
from chat_templating.replies.markup import (
    BLANKS,
    MARKER,
    either,
    last_mark,
    lead,
    leading_space,
    loose,
    padding,
    trailing_space,
)
from chat_templating.replies.parsing.calls import CallGrammar, CallReader
from chat_templating.replies.parsing.cursor import Cursor, Literals, Pattern, Reading
from chat_templating.replies.parsing.literals import ignore
from chat_templating.replies.parsing.output import Output
from chat_templating.replies.parsing.schemas import Toolbox
from chat_templating.replies.syntax import Layout

# Models write more or fewer line breaks around reasoning than the template.
_LINE_BREAKS = "\n" * 8
_ONE_FIELD = re.compile(rf"(?P<first>{MARKER.pattern})\w+(?P<last>{MARKER.pattern})")
_NOTHING = Literals(())


class ReplyGrammar:
    """All that is needed to read one template's replies."""

    def __init__(self, layout: Layout, calls: CallGrammar | None = None) -> None:
        self.layout, self.calls = layout, calls
        header = last_mark(layout.header)
        # The model writes the header itself if the prompt was made without a generation prompt.
        self.header = Pattern(BLANKS + either([loose(header) + BLANKS if MARKER.search(header) else ""]))
        self.content_opening = Pattern(either([_opening(layout.content_opening), _any_channel(layout)]))
        self.preamble_opening = Pattern(either([_opening(layout.preamble_opening)]))
        space = layout.content_opening if layout.content_opening.isspace() else ""
        self.leading_space = Pattern(padding(space))

        dividers = [markup for markup in (layout.content_closing, layout.preamble_closing) if MARKER.search(markup)]
        if layout.reasoning and layout.has_inner_turns:
            dividers += [layout.reasoning.closing, header]
        padded = (loose(markup) + padding(trailing_space(markup)) for markup in sorted(dividers, key=len, reverse=True))
        self.divider = Pattern(BLANKS + either(padded))
        self.space_before_divider = max(map(leading_space, dividers), key=len, default="")
        unmarked = "" if MARKER.search(layout.content_closing) else layout.content_closing
        self.unmarked_end = Pattern(rf"{either([loose(unmarked)])}{BLANKS}\Z")
        self.space_before_end = leading_space(unmarked)
        starts = [*map(lead, dividers), lead(unmarked.strip()), *(calls.patterns.starts if calls else ())]

        opening, closing = (layout.reasoning.opening, layout.reasoning.closing) if layout.reasoning else ("", "")
        self.reasoning_opening = Pattern(BLANKS + either([loose(opening)]) + padding(_LINE_BREAKS))
        # One space after the marker is the template's, and more are the text's.
        self.reasoning_closing = Pattern(rf"{BLANKS}{either([loose(closing)])}(?P<spaces> {{0,2}})\n{{0,8}}")
        self.reasoning_ends = Literals([lead(closing)])
        self.reasoning_marks = Literals([lead(opening), lead(closing)])
        self.content_ends = Literals(starts)

    def compile(self) -> None:
        """Patterns are compiled when first used. Do it now."""
        holders: list[object] = [self]
        if calls := self.calls:
            holders += [calls.patterns, calls.recovery, *([calls.pairs, *calls.pairs.forms] if calls.pairs else [])]
        for holder in holders:
            for pattern in vars(holder).values():
                if isinstance(pattern, Pattern):
                    pattern.is_undecided("", 0)
                    pattern.match("")


def _opening(markup: str) -> str:
    if not markup.strip():
        return ""
    space = padding(trailing_space(markup)) or (r"\n?" if markup[-1].isalnum() else "")
    return BLANKS + loose(markup) + (r"\b" if markup.rstrip()[-1].isalnum() else "") + space


def _any_channel(layout: Layout) -> str:
    """Where one word of the header tells reasoning from content, any other word is content too."""
    content = _ONE_FIELD.fullmatch(layout.content_opening.strip())
    if not content or not layout.reasoning or not layout.reasoning.opening.startswith(content["first"]):
        return ""
    kind = rf"(?: ?(?:{MARKER.pattern})?\w{{1,64}})?"
    return rf"{BLANKS}{re.escape(content['first'])}\w{{1,64}}{kind}{re.escape(content['last'])}"


class ReplyParser:
    """Add text to `cursor`, and step `reading` to read it into `output`."""

    def __init__(
        self, grammar: ReplyGrammar, tools: Toolbox, *, reads_reasoning: bool = True, reads_calls: bool = True
    ) -> None:
        self.cursor, self.output = Cursor(), Output()
        self._grammar, self._reads_calls = grammar, reads_calls
        self._reads_reasoning = reads_reasoning and grammar.layout.reasoning is not None
        self._calls = CallReader(self.cursor, grammar.calls, tools, self.output) if grammar.calls else None
        self.reading = self._read()
        # Whether the first block of reasoning is the answer, should the model end its turn without closing it.
        self._block_may_be_answer = False
        # Whether the text may be in a block whose opening is missing. It then waits until that is settled.
        self.may_start_in_reasoning = False
        self._is_reasoning = self._is_past_reasoning = False
        self._saw_call_markup = False
        self._text_end = 0

    @property
    def reasoning_has_ended(self) -> bool:
        """Whether the answer comes next, or has begun. Markup that is whole counts at once, whatever may follow it."""
        cursor, grammar, output = self.cursor, self._grammar, self.output
        has_answer = self._is_past_reasoning or output.content.has_text or output.calls_begun
        if (has_answer or not self._reads_reasoning) and not self._is_reasoning:
            return True
        if grammar.layout.content_opening.strip():
            return not self._is_reasoning and bool(grammar.content_opening.match(cursor.text, cursor.at))
        return bool(grammar.reasoning_closing.match(cursor.text, cursor.at))

    def start_with(self, start: str, is_assumed: bool) -> None:
        """Add what the prompt holds of the reply. `is_assumed` says that the real prompt may end otherwise."""
        reasoning = self._grammar.layout.reasoning
        is_closed = reasoning is not None and reasoning.closing in start
        if reasoning and reasoning.opening in start and not is_closed:
            # Some templates open the block in the prompt, yet write a reply that has no reasoning without closing it.
            self._block_may_be_answer = is_assumed or not reasoning.always_closed
        has_markup = is_closed or (reasoning is not None and reasoning.opening in start)
        if not (has_markup and not self._reads_reasoning) and not (is_closed and is_assumed):
            self.cursor.add(start)
            self.may_start_in_reasoning = is_closed

    def read_all(self, text: str) -> Json:
        """The message of a reply that the model ended."""
        self.cursor.add(text)
        self.cursor.ended = self.cursor.stopped = True
        next(self.reading, None)
        return self.output.message()

    def _read(self) -> Reading[None]:
        output = self.output
        yield from self._read_parts()
        output.content.trim(self._grammar.space_before_end)
        if output.content.has_text or not output.calls:
            output.content.flush()
        if self._saw_call_markup and not output.invalid:
            output.report("".join(output.content.parts), "the markup of a call stands outside of one")

    def _read_parts(self) -> Reading[None]:
        yield from self._read_part_start()
        while (yield from self._read_content()):
            yield from self._read_part_start()

    def _read_part_start(self) -> Reading[None]:
        """Read all that stands before the next text: headers, reasoning, calls and the content's opening."""
        cursor, grammar, output = self.cursor, self._grammar, self.output
        while True:
            is_start = not output.content.has_text and not output.calls
            if self._reads_reasoning and (is_start or grammar.layout.has_inner_turns):
                if (yield from cursor.skip(grammar.reasoning_opening)):
                    yield from self._read_reasoning()
                    continue
                if (yield from self._skip_reasoning_closing()):
                    continue
            if (yield from cursor.skip(grammar.content_opening)):
                self._is_past_reasoning, self.may_start_in_reasoning = True, False
                return
            if (is_start and (yield from cursor.skip(grammar.header))) or (yield from cursor.skip(grammar.divider)):
                continue
            if (yield from cursor.skip(grammar.preamble_opening)) or (yield from self._read_calls(opens_part=True)):
                continue
            if not (is_start and self._reads_reasoning and (yield from self._is_in_unopened_block())):
                break
            yield from self._read_reasoning()
        if cursor.position == 0:
            yield from cursor.skip(grammar.leading_space)

    def _read_content(self) -> Reading[bool]:
        """Read text up to the next part. False at the end of the reply."""
        cursor, grammar, content = self.cursor, self._grammar, self.output.content
        while (yield from cursor.copy_until(grammar.content_ends, content.add)):
            self._text_end = cursor.position
            if (yield from cursor.skip(grammar.divider)):
                content.trim(grammar.space_before_divider)
                return True
            if (yield from cursor.skip(grammar.unmarked_end)):
                return False
            if (yield from self._read_calls(opens_part=False)):
                return True
            if grammar.calls and self._reads_calls and (yield from cursor.peek(grammar.calls.patterns.stray)):
                self._saw_call_markup = True
            content.add(cursor.take(1))
        return False

    def _read_calls(self, opens_part: bool) -> Reading[bool]:
        if not self._calls:
            return False
        if self._reads_calls:
            return (yield from self._calls.read(opens_part))
        if not (yield from self._calls.begins()):
            return False
        # Another parser is to read them, so all the markup stays.
        self.cursor.move_to(self._text_end)
        yield from self.cursor.copy_until(_NOTHING, self.output.content.add)
        self._calls = None
        return True

    def _is_in_unopened_block(self) -> Reading[bool]:
        """Whether the next marker of reasoning is a closing one. Nothing is consumed."""
        cursor, grammar, start = self.cursor, self._grammar, self.cursor.position
        if not self.may_start_in_reasoning:
            return False
        self.may_start_in_reasoning, closing = False, None
        while (yield from cursor.copy_until(grammar.reasoning_marks, ignore)):
            closing = yield from cursor.peek(grammar.reasoning_closing)
            if closing or (yield from cursor.peek(grammar.reasoning_opening)):
                break
            cursor.at += 1
        cursor.move_to(start)
        return bool(closing)

    def _skip_reasoning_closing(self) -> Reading[bool]:
        closing = yield from self.cursor.skip(self._grammar.reasoning_closing)
        if closing:
            if len(closing["spaces"]) > 1:
                self.cursor.at = closing.start("spaces")
            self.may_start_in_reasoning = False
            self._is_past_reasoning = not self._grammar.layout.content_opening.strip()
            self._text_end = self.cursor.position
        return bool(closing)

    def _read_reasoning(self) -> Reading[None]:
        cursor, grammar, reasoning = self.cursor, self._grammar, self.output.reasoning
        self.may_start_in_reasoning, self._is_reasoning = False, True
        may_be_answer, self._block_may_be_answer = self._block_may_be_answer, False
        while (yield from cursor.skip(grammar.reasoning_opening)):
            may_be_answer = False
        opened_at = cursor.position
        reasoning.space = "\n" if reasoning.has_text else ""
        earlier = len(reasoning.parts)
        while self._is_reasoning and (yield from cursor.copy_until(grammar.reasoning_ends, reasoning.add)):
            if (yield from self._skip_reasoning_closing()):
                reasoning.trim(_LINE_BREAKS)
                self._is_reasoning = False
            else:
                reasoning.add(cursor.take(1))
        if reasoning.has_text:
            reasoning.flush()
        if self._is_reasoning and cursor.stopped:
            yield from self._settle_unclosed(opened_at, earlier, may_be_answer)

    def _settle_unclosed(self, start: int, earlier_parts: int, may_be_answer: bool) -> Reading[None]:
        """The model ended its turn within the reasoning, which would hide its calls or its answer."""
        output, content = self.output, self.output.content
        before, calls_before = content.take(), len(output.calls) + len(output.invalid)
        content.is_streamed = self._reads_reasoning = False
        self.cursor.move_to(start)
        if self._reads_calls:
            yield from self._read_parts()
        else:
            yield from self.cursor.copy_until(_NOTHING, content.add)
        text = content.take()
        content.add(before)
        content.is_streamed = True
        broken = [call["text"] for call in output.invalid]
        if len(output.calls) + len(broken) > calls_before:
            for call in broken:
                text = text.replace(call, "", 1)
                content.add(call)
            output.reasoning.parts[earlier_parts:] = [text.strip()] if text.strip() else []
        elif may_be_answer:
            del output.reasoning.parts[earlier_parts:]
            content.add(text)
        elif self._saw_call_markup:
            output.report(text, "it stands in reasoning that is never closed")
