"""The fewest rows in which each reply is learned once, whole, in the context in which it would be generated.

A template may write a reply differently once the chat goes on: without its reasoning, without its stop token, or before
the system text and the tools. Such a reply needs a row that ends earlier.
"""

from bisect import bisect_right
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.messages import Message
from chat_templating.template.profile import TurnFormat
from chat_templating.template.profile.probes import ANSWER, FOLLOW_UP, QUESTION, SYSTEM
from chat_templating.template.renderer import Renderer
from chat_templating.template.spans import Range, Rendering
from chat_templating.template.turns import Turn
from chat_templating.training.readers.batches import MAX_ROW_CHARACTERS

_moves_context: WeakKeyDictionary[TurnFormat, dict[tuple[bool, bool], bool]] = WeakKeyDictionary()


class Labelled(NamedTuple):
    """The text of one row."""

    text: str
    learned: list[Range]


def moves_context(renderer: Renderer, has_system: bool, has_extras: bool) -> bool:
    """Whether the template writes the system text, tools or documents at the last question, after earlier replies."""
    if not has_system and not has_extras:
        return False
    known = _moves_context.setdefault(renderer.turn_format, {})
    if (has_system, has_extras) not in known:
        turns = [("system", SYSTEM)] if has_system else []
        turns += [("user", QUESTION), ("assistant", ANSWER), ("user", FOLLOW_UP)]
        try:
            probe = renderer.trace([{"role": role, "content": text} for role, text in turns], with_extras=True)
            known[has_system, has_extras] = _end_of_context(probe) > probe.text.find(ANSWER) >= 0
        except ChatTemplateError:
            return False
    return known[has_system, has_extras]


def _end_of_context(rendering: Rendering) -> int:
    """Where the last of the tools, the documents and the system text that opens the chat is written."""
    origins = {span.origin for span in rendering.spans}
    first_turn = min((origin.message or 0 for origin in origins if origin.role not in (None, "system")), default=0)
    return max(
        (
            span.end
            for span in rendering.spans
            if span.origin.field in ("tools", "documents")
            or (span.origin.role == "system" and (span.origin.message or 0) < first_turn)
        ),
        default=0,
    )


def split_for_a_later_answer(renderer: Renderer, rendering: Rendering) -> list[Message]:
    """The replies whose text was set apart from their calls, although the template takes both until an answer comes."""
    paths = {change.path for change in rendering.rearranged if change.kind == "text_split"}
    if not paths or renderer.turn_order.splits_text_from_call(False, False):
        return []
    sources = rendering.chat.sources or ()
    return [reply for reply in sources if reply.calls and reply.path in paths and not reply.reasoning]


def ends_each_reply(renderer: Renderer, text: str, learned: list[Range]) -> bool:
    """A quick look that spares most chats the `Splitter`."""
    stops = tuple(renderer.turn_format.stops)
    return not stops or all(text.endswith(stops, 0, end) for _, end in learned)


class _View:
    """One rendering of the chat or of its beginning, and its learned replies by their index."""

    def __init__(self, renderer: Renderer, rendering: Rendering, train_on: str) -> None:
        self.rendering, self.text, self._train_on = rendering, rendering.text, train_on
        self.lost_reasoning = {message.index or 0: message for message in rendering.lost_reasoning}
        # The replies that are not written as they were generated.
        self.lost = {
            *self.lost_reasoning,
            *(reply.index or 0 for reply in split_for_a_later_answer(renderer, rendering)),
        }
        # Each reply that lost its reasoning gets another row, so that is no error here.
        self.learned = renderer.allowing_drops().learned(rendering, train_on)
        self.turns: dict[int, list[Turn]] = {}
        for turn in renderer.turns(rendering):
            if turn.message is not None and self._is_learned(turn):
                self.turns.setdefault(turn.message, []).append(turn)

    def _is_learned(self, turn: Turn) -> bool:
        at = bisect_right(self.learned, turn.start, key=lambda learned: learned[1])
        return at < len(self.learned) and self.learned[at][0] < turn.end

    def lost_before(self, reply: int) -> set[int]:
        return {index for index in self.lost if index < reply}

    @cached_property
    def end_of_context(self) -> int:
        return _end_of_context(self.rendering)

    def learned_from(self, reply: int) -> list[Range]:
        """What is learned after the replies that come before this one."""
        floor = max((turns[-1].end for index, turns in self.turns.items() if index < reply), default=0)
        if self._train_on == "all":
            return [(max(start, floor), end) for start, end in self.learned if end > floor]
        return [(start, end) for start, end in self.learned if start >= floor]


class Splitter:
    """For one chat. Each message's `index` is its position in `messages`."""

    def __init__(
        self, renderer: Renderer, prompter: Renderer, messages: list[Message], train_on: str, context_moves: bool
    ) -> None:
        """`prompter` is like `renderer`, but adds the generation prompt."""
        self._renderer, self._prompter, self._messages = renderer, prompter, messages
        self._train_on, self._context_moves = train_on, context_moves
        self.dropped_reasoning = False

    def rows(self, whole: Rendering, per_turn: bool) -> list[Labelled]:
        view = self._view(self._renderer, len(self._messages)) if self._context_moves else self._view_of(whole)
        waiting = sorted(view.turns)
        if not per_turn and self._count_as_generated(view, waiting) == len(waiting):
            return [Labelled(view.text, view.learned)]
        rows, size = [], 0
        # Each row takes as many of the replies before its last one as it can, which makes the fewest rows.
        while waiting:
            last = waiting.pop()
            row, count = self._row_ending_with(last, self._end_of(last, view), [] if per_turn else waiting)
            rows.append(row)
            if (size := size + len(row.text)) > MAX_ROW_CHARACTERS:
                raise ChatTemplateError(
                    f"The rows that this chat must be split into have more than {MAX_ROW_CHARACTERS:,} characters, "
                    "the limit. Divide it into shorter chats, or use `--train-on last`."
                )
            del waiting[len(waiting) - count :]
        return rows[::-1]

    def _view(self, renderer: Renderer, end: int) -> _View:
        return self._view_of(renderer.trace(self._messages[:end], with_extras=self._context_moves))

    def _view_of(self, rendering: Rendering) -> _View:
        return _View(self._renderer, rendering, self._train_on)

    def _end_of(self, reply: int, whole: _View) -> int:
        """Where each of a reply's calls became a round of its own, the results stand in the middle of the reply."""
        end, messages = reply + 1, self._messages
        if len({turn.turn for turn in whole.turns[reply]}) > 1:
            while end < len(messages) and messages[end].role == "tool":
                end += 1
        return end

    def _row_ending_with(self, last: int, end: int, earlier: list[int]) -> tuple[Labelled, int]:
        """The row, and how many of the `earlier` replies it learns too."""
        final = self._view(self._renderer, end)
        if last in final.lost_reasoning:
            self._drop_reasoning_of(final.lost_reasoning[last])
        has_its_context = last not in final.turns or self._has_its_context(final, last)
        # A reply can make the template strip the very reasoning that led to it. It then goes after its own prompt.
        base = final if has_its_context else self._view(self._prompter, last)
        count = self._count_as_generated(base, earlier)
        learned = base.learned_from(earlier[-count] if count else last)
        if has_its_context:
            return Labelled(final.text, learned), count
        start = final.turns[last][0].start
        shift = len(base.text) - start
        learned += [(max(low, start) + shift, high + shift) for low, high in final.learned if high > start]
        return Labelled(base.text + final.text[start:], learned), count

    def _drop_reasoning_of(self, reply: Message) -> None:
        if not self._renderer.options.allow_dropped:
            raise DroppedInputError(
                f"The template has no place for the reasoning of {reply.path}, and so would teach the answer without "
                "it. Turn thinking on with --var, or use --allow-dropped."
            )
        self.dropped_reasoning = True

    def _count_as_generated(self, view: _View, replies: list[int]) -> int:
        """How many of the last replies stand in `view` as the model would have written them."""
        whole = list(takewhile(lambda reply: self._is_whole(view, reply), reversed(replies)))
        count = 0
        # The reasoning that one prompt lacks, each later one lacks too. That spares most replies a look at theirs.
        lacking: set[int] = set()
        for reply in reversed(whole):
            lost = view.lost_before(reply)
            if lost <= lacking or self._has_its_context(view, reply):
                count, lacking = count + 1, lost
            else:
                count = 0
        return count

    def _is_whole(self, view: _View, reply: int) -> bool:
        if reply not in view.turns or reply in view.lost:
            return False
        if self._train_on == "all":
            return True
        turns = view.turns[reply]
        # Some templates move the text beside a call to after its results, where no model would write it.
        if len({turn.turn for turn in turns}) < len(turns):
            return False
        if self._context_moves and turns[0].start < view.end_of_context:
            return False
        stops = tuple(self._renderer.turn_format.stops)
        return not stops or view.text.endswith(stops, 0, turns[-1].end) or not self._stops_when_last(reply, stops)

    def _stops_when_last(self, reply: int, stops: tuple[str, ...]) -> bool:
        """Where a template writes no stop after a reply even then, another row would gain nothing."""
        final = self._view(self._renderer, reply + 1)
        return reply in final.turns and final.text.endswith(stops, 0, final.turns[reply][-1].end)

    def _has_its_context(self, view: _View, reply: int) -> bool:
        """Whether the reasoning that `view` lacks before the reply was missing from the reply's prompt too."""
        lost = view.lost_before(reply)
        if not lost:
            return True
        return lost <= self._view(self._prompter, reply).lost
