"""Reading a run of tool calls: which text is a call, where it ends, and what becomes of a broken one."""

import re
from enum import Enum, auto

from chat_templating.replies.markup import ANY_ID, MARK, MARKER
from chat_templating.replies.parsing.call_patterns import CallPatterns
from chat_templating.replies.parsing.cursor import Cursor, Match, Pattern, Reading
from chat_templating.replies.parsing.literals import MalformedCall
from chat_templating.replies.parsing.objects import read_arguments, read_call_object
from chat_templating.replies.parsing.output import CallDraft, Output
from chat_templating.replies.parsing.pair_patterns import PairPatterns
from chat_templating.replies.parsing.pairs import PairsReader
from chat_templating.replies.parsing.recovery import Recovery
from chat_templating.replies.parsing.schemas import Toolbox
from chat_templating.replies.syntax import CallSyntax, Layout, NamedBody, ObjectBody, PairsBody

_NO_HEAD = "it is cut off, or does not start as a call does"
_NO_END = "its end is missing or cut off"
_LINE_BREAKS = Pattern(r"\n{0,8}")


class CallGrammar:
    """All that is needed to read one template's calls."""

    def __init__(self, syntax: CallSyntax, layout: Layout, template_markers: set[str]) -> None:
        self.syntax = syntax
        self.patterns = CallPatterns(syntax, layout, template_markers)
        self.pairs = PairPatterns(syntax.body, self.patterns) if isinstance(syntax.body, PairsBody) else None
        self.recovery = Recovery(self.patterns, self.pairs)
        # Models write more or less whitespace before a call than the template does.
        space = layout.preamble_closing if layout.preamble_closing.isspace() else ""
        self.space_before = 4 * (space or ("" if syntax.follows_text else "\n"))


class _Certainty(Enum):
    # Its markup says that it is a call.
    CERTAIN = auto()
    # It has the form of a call in a format with no marks, and stands where one does. Its name decides.
    LIKELY = auto()
    # Its opening is missing, or it stands within text. What follows it decides, so it is not streamed.
    DOUBTFUL = auto()


class _NoCall(Exception):
    """The text only began like a call."""


class _Unmarked(Exception):
    """The text is a whole call, but may be an example of one."""


class _Quoted(Exception):
    """The text stands where the format has its calls, but within a JSON answer or a block of code."""


def _is_quoting(content: list[str]) -> bool:
    """Whether the content so far ends within a JSON answer or a block of code."""
    text = "".join(content)
    return text.lstrip().startswith(("{", "[")) or text.count("```") % 2 == 1


class CallReader:
    def __init__(self, cursor: Cursor, grammar: CallGrammar, tools: Toolbox, output: Output) -> None:
        self._cursor, self._grammar, self._tools, self._output = cursor, grammar, tools, output
        self._syntax, self._patterns = grammar.syntax, grammar.patterns
        # Whether the markup so far leaves no room for anything but another call or the end of the calls.
        self._is_in_block = False
        # The end of the last text that only began like a call. Objects within it are no calls either.
        self._is_text_until = 0
        # After one example of a call, the next text of that form is no surer for standing right behind it.
        self._saw_example = False

    def begins(self) -> Reading[bool]:
        """Whether a call may begin here."""
        cursor = self._cursor
        head = yield from cursor.peek(self._patterns.first_head)
        return bool((head and head["opening"]) or (yield from cursor.peek(self._patterns.trigger)))

    def read(self, opens_part: bool) -> Reading[bool]:
        """Read the calls that begin here. If none does, nothing is consumed. `opens_part`: no text stands before."""
        cursor, patterns, content = self._cursor, self._patterns, self._output.content
        self._is_in_block = False
        if not (yield from self._read_one(is_first=True, opens_part=opens_part)):
            return False
        while True:
            if (yield from self._read_one(is_first=False)):
                continue
            ending = yield from cursor.peek(patterns.part_of_ending)
            if (yield from cursor.skip(patterns.rest_of_reply)):
                return True
            if ending and ending[0].strip():
                cursor.at += len(ending[0].rstrip())
                self._is_in_block = False
            elif self._is_in_block:
                yield from self._reject(cursor.position, cursor.position + 1, _NO_HEAD)
            else:
                break
        if not content.has_text:
            yield from cursor.skip(_LINE_BREAKS)
        return True

    def _read_one(self, *, is_first: bool, opens_part: bool = True) -> Reading[bool]:
        cursor, patterns, start = self._cursor, self._patterns, self._cursor.position
        head = yield from cursor.peek(patterns.first_head if is_first else patterns.next_head)
        certainty = self._certainty(head, is_first, opens_part) if head else None
        if not head or not certainty or (start < self._is_text_until and certainty is not _Certainty.CERTAIN):
            trigger = yield from cursor.peek(patterns.trigger if is_first else patterns.next_trigger)
            if not trigger and opens_part and not self._output.calls:
                trigger = yield from cursor.peek(patterns.leader)
            if trigger:
                yield from self._reject(start, start + len(trigger[0]), _NO_HEAD)
            return bool(trigger)
        call = CallDraft(self._output)
        try:
            cursor.at = head.start("body")
            yield from self._read_body(head, call, certainty)
            yield from self._read_end(call, certainty)
        except MalformedCall as error:
            if self._was_meant(call, certainty):
                yield from self._reject(start, start + head.end("opening") - head.start(), error)
                return True
        except _Unmarked:
            text, self._saw_example = cursor.since(start), True
            self._output.content.add(text)
            self._output.report(text, "it stands within other text, and has no marker of a call")
            return True
        except _Quoted:
            self._saw_example = True
            cursor.move_to(start)
            return (yield from self._read_one(is_first=is_first, opens_part=opens_part))
        except _NoCall:
            pass
        else:
            self._accept(call)
            return True
        self._is_text_until = cursor.position
        cursor.move_to(start)
        return False

    def _certainty(self, head: Match, is_first: bool, opens_part: bool) -> _Certainty | None:
        syntax, groups = self._syntax, head.groupdict()
        opening = head["opening"].removeprefix(groups.get("moved") or "")
        usual = syntax.opening if is_first or syntax.following is None else syntax.following
        has_mark = bool(MARK.search(opening) or self._patterns.trigger.match(opening))
        if groups.get("bare") is not None and not has_mark:
            return None
        if not isinstance(syntax.body, ObjectBody) and not self._is_sure_name(head):
            return None
        if has_mark or (self._is_in_block and (isinstance(syntax.body, ObjectBody) or not MARK.search(usual))):
            return _Certainty.CERTAIN
        if not isinstance(syntax.body, ObjectBody) and usual.strip() and not opening.strip():
            # Nothing shows where the name starts.
            return _Certainty.DOUBTFUL if self._tools.declares(head["name"]) else None
        if isinstance(syntax.body, NamedBody) and MARK.search(syntax.body.after_name):
            return _Certainty.CERTAIN
        if not self._patterns.is_marked and (opens_part or syntax.follows_text) and not self._saw_example:
            return _Certainty.LIKELY
        return _Certainty.DOUBTFUL

    def _is_sure_name(self, head: Match) -> bool:
        """Where markup beside the name is missing, an id or a number may have joined the name."""
        body, groups = self._syntax.body, head.groupdict()
        if ANY_ID in self._syntax.opening and groups["id"] is None:
            return self._tools.declares(head["name"])
        if groups.get("shortened") is None:
            return True
        may_be_joined = isinstance(body, NamedBody) and not MARKER.fullmatch(body.after_name.strip())
        return self._tools.declares(head["name"]) if may_be_joined else self._tools.may_call(head["name"])

    def _read_body(self, head: Match, call: CallDraft, certainty: _Certainty) -> Reading[None]:
        def on_name(name: str) -> None:
            call.name, call.schema = name, self._tools.schema_of(name)
            if certainty is not _Certainty.CERTAIN and not self._tools.may_call(name):
                raise MalformedCall(f"there is no tool named {name:.60}")
            if certainty is _Certainty.LIKELY and _is_quoting(self._output.content.parts):
                raise _Quoted

        def on_arguments() -> None:
            if certainty is not _Certainty.DOUBTFUL and groups.get("bare") is None:
                call.begin(waits_for_id=self._syntax.id_comes_last and not call.id)

        body, groups = self._syntax.body, head.groupdict()
        call.id = groups.get("id")
        if isinstance(body, ObjectBody):
            yield from read_call_object(self._cursor, body, call, on_name, on_arguments)
            return
        if self._syntax.name_is_in_id and (whole := re.search(rf"[\w.]*{re.escape(head['name'])}:\d+", head[0])):
            call.id = whole[0]
        call.has_arguments = True
        on_name(head["name"])
        on_arguments()
        if isinstance(body, NamedBody):
            yield from read_arguments(self._cursor, body.notation, call)
        elif self._grammar.pairs:
            yield from PairsReader(self._cursor, self._grammar.pairs, call).read()

    def _read_end(self, call: CallDraft, certainty: _Certainty) -> Reading[None]:
        """Pass over the closing markup. Some may be missing, if what follows shows that the call is whole."""
        cursor, patterns = self._cursor, self._patterns
        whole = yield from cursor.skip(patterns.closing)
        closing = whole or (yield from cursor.skip(patterns.part_of_closing))
        if not closing:
            raise MalformedCall(_NO_END)
        call.id = call.id or closing.groupdict().get("id")
        is_marked = bool(MARK.search(closing[0]))
        if not whole and not (yield from self._is_followed()):
            raise MalformedCall(_NO_END)
        if certainty is not _Certainty.CERTAIN and not is_marked:
            if not call.has_arguments and (not self._tools.declares(call.name) or call.schema.requires_arguments):
                raise MalformedCall("it has no arguments")
            if certainty is _Certainty.DOUBTFUL:
                yield from self._check_unmarked(call)
        if isinstance(self._syntax.body, ObjectBody) and not self._syntax.closing + self._syntax.ending:
            # The end of a list of calls, in a format that has none.
            yield from cursor.skip_text("]")
        self._is_in_block = not whole or bool(self._syntax.ending.strip())

    def _check_unmarked(self, call: CallDraft) -> Reading[None]:
        """A call that no marker shows to be one must name a tool, end the reply, and not be quoted."""
        is_declared = self._tools.declares(call.name)
        if not is_declared and self._patterns.is_marked:
            raise _NoCall
        if not is_declared or not (yield from self._is_followed()) or _is_quoting(self._output.content.parts):
            raise _Unmarked

    def _is_followed(self) -> Reading[bool]:
        """Whether another call, the end of the calls or the model's stop comes next."""
        cursor, patterns = self._cursor, self._patterns
        for pattern in (patterns.next_trigger, patterns.ending):
            if (yield from cursor.peek(pattern)):
                return True
        head = yield from cursor.peek(patterns.next_head)
        if head and head.groupdict().get("bare") is None:
            return True
        return bool((yield from cursor.peek(patterns.rest_of_reply))) and cursor.stopped

    def _was_meant(self, call: CallDraft, certainty: _Certainty) -> bool:
        """Whether a text that is no valid call is reported, and not simply content."""
        if certainty is _Certainty.CERTAIN or call.has_begun:
            return True
        if certainty is _Certainty.LIKELY:
            return bool(self._output.calls) or self._tools.declares(call.name)
        return call.has_arguments and self._tools.declares(call.name)

    def _accept(self, call: CallDraft) -> None:
        content = self._output.content
        call.accept()
        content.trim(self._grammar.space_before if content.has_text else content.space)
        content.flush()

    def _reject(self, start: int, inside: int, reason: object) -> Reading[None]:
        """Report the broken call that starts at `start` and goes on at `inside`. Its text stays in the content."""
        cursor = self._cursor
        cursor.move_to(start)
        yield from cursor.wait_for_end()
        # At least one character is consumed, or the same call would be rejected for ever.
        end = self._grammar.recovery.end_of(cursor.text, cursor.at + max(inside - start, 1), cursor.stopped)
        ending = self._patterns.ending.match(cursor.text, end)
        text = cursor.take((ending.end() if ending else end) - cursor.at)
        self._is_in_block = self._is_in_block and bool(self._patterns.next_head.match(cursor.text, cursor.at))
        if cursor.text.startswith(",", cursor.at):
            self._is_in_block = True
        self._output.content.add(text)
        self._output.report(text, reason)
