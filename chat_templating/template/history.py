"""Replies as the model generated them, where the template rewrites them or leaves part of them out."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from chat_templating.errors import RenderError
from chat_templating.template.fitting.prose import inline_reasoning
from chat_templating.template.profile import TurnFormat
from chat_templating.template.profile.reasoning import ReasoningFormat
from chat_templating.template.spans import Origin, Rendering, Span
from chat_templating.template.turns import Turn, find_turns


class _Splice:
    """A text and its spans, put together from pieces of renderings."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.spans: list[Span] = []
        self._length = 0

    def copy(self, rendering: Rendering, start: int, end: int) -> None:
        shift, spans = self._length - start, rendering.spans
        for at in range(bisect_left(spans, start, key=lambda span: span.start), len(spans)):
            if spans[at].end > end:
                break
            # An empty text at the seam was copied with the piece before.
            if start and spans[at].end == start:
                continue
            self.spans.append(spans[at]._replace(start=spans[at].start + shift, end=spans[at].end + shift))
        self.write(rendering.text[start:end])

    def quote(self, origin: Origin, first: int, last: int) -> None:
        self.spans.append(Span(self._length, self._length + last - first, origin, first, last))
        self.write(origin.text[first:last])

    def write(self, text: str) -> None:
        self.pieces.append(text)
        self._length += len(text)


class ReplyWriter:
    def __init__(
        self, as_final: Callable[[int], Rendering], turn_format: TurnFormat, reasoning: ReasoningFormat | None
    ) -> None:
        """`as_final` renders the chat up to and with a turn."""
        self._as_final, self._turn_format, self._reasoning = as_final, turn_format, reasoning

    def as_generated(self, whole: Rendering, turns: range, is_prefill: bool) -> Rendering:
        """`whole` with each reply among `turns` as it stood when it was the last one, its reasoning included."""
        splice, position = _Splice(), 0
        for turn, found in groupby(find_turns(whole, self._turn_format, is_prefill), lambda reply: reply.turn):
            old, *later = found
            if turn not in turns or old.opened < position:
                continue
            try:
                final = self._as_final(turn)
            except RenderError:
                # Some templates refuse a chat that has only a greeting.
                continue
            new = next(
                (reply for reply in find_turns(final, self._turn_format, is_prefill=False) if reply.turn == turn), None
            )
            if new is None:
                continue
            # Where results stand in the middle of a reply, only what comes before its first call is taken over.
            old_end, new_end = (_answer_start(whole, old), _answer_start(final, new)) if later else (old.end, new.end)
            splice.copy(whole, position, old.opened)
            splice.copy(final, self._open_reply(splice, final, new), new_end)
            position = old_end
        splice.copy(whole, position, len(whole.text))
        return replace(whole, text="".join(splice.pieces), spans=splice.spans, generated=None)

    def _open_reply(self, splice: _Splice, final: Rendering, reply: Turn) -> int:
        """Write what the template leaves out at the reply's start. Returns where to go on in `final`."""
        reasoning, cue = self._reasoning, reply.cue
        if reasoning is None or not reasoning.opening or reasoning.closing in cue:
            return reply.opened
        unwritten = final.unwritten_reasoning().get(reply.turn)
        closed_at = final.text.find(reasoning.closing, reply.opened, _answer_start(final, reply))
        is_left_open = reasoning.opening in cue and reasoning.closing not in final.text[reply.opened : reply.end]
        if unwritten is None and not is_left_open:
            return reply.opened
        splice.write(cue if reasoning.opening in cue else cue + reasoning.lead)
        if unwritten is not None:
            markers = final.chat.reasoning_markers
            inline = markers and unwritten.field == "content" and inline_reasoning(unwritten.text, *markers)
            splice.quote(unwritten, *(inline or (0, len(unwritten.text))))
        splice.write(reasoning.trail)
        # The template may have written an empty block of its own.
        start = reply.start if closed_at < 0 else max(reply.start, closed_at + len(reasoning.closing))
        return start + _leading_space(final, start, reply.end)


def _leading_space(rendering: Rendering, start: int, end: int) -> int:
    text = rendering.text[start:end]
    return len(text) - len(text.lstrip("\n"))


def _answer_start(rendering: Rendering, reply: Turn) -> int:
    """Where the reply's first text or call starts."""
    own = (span for span in rendering.spans if span.origin.turn == reply.turn and span.start >= reply.start)
    return next((span.start for span in own if span.origin.field != "reasoning"), reply.end)


def with_final_stop(rendering: Rendering, turn_format: TurnFormat) -> Rendering:
    """Where the next turn's header ends a reply, the last reply has nothing to stop on. This adds that header."""
    last, stops = rendering.messages[-1], turn_format.stops
    if rendering.chat.role(-1) != "assistant" or not stops:
        return rendering
    stop = stops[-1] if last.get("tool_calls") else stops[0]
    written = max((span.end for span in rendering.spans), default=0)
    if not turn_format.units.is_marker(stop) or any(
        end in rendering.text[written:] for end in (*stops, *turn_format.ends)
    ):
        return rendering
    return replace(rendering, text=rendering.text + stop, generated=None)
