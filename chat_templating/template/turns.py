"""Where each reply starts and ends in a rendered chat."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chat_templating.template.profile import TurnFormat
from chat_templating.template.spans import Rendering


class Turn(NamedTuple):
    """The text that a model writes for a reply, end of turn included."""

    # The reply's position in the caller's list.
    message: int | None
    start: int
    end: int
    # Its position among the messages that the template saw.
    turn: int
    # Where its header ends, and what a generation prompt would put there, such as the opening of reasoning.
    opened: int
    cue: str


@dataclass(slots=True)
class _Group:
    """A stretch of spans that one message wrote, with no other's between."""

    turn: int | None
    start: int
    end: int


def find_turns(rendering: Rendering, turn_format: TurnFormat, is_prefill: bool) -> list[Turn]:
    return list(_TurnFinder(rendering, turn_format, is_prefill).find())


class _TurnFinder:
    """Finds each assistant turn by its spans, then its header and its end in the template's text around them."""

    def __init__(self, rendering: Rendering, turn_format: TurnFormat, is_prefill: bool) -> None:
        self._spans, self._text, self._chat = rendering.spans, rendering.text, rendering.chat
        self._format, self._is_prefill = turn_format, is_prefill
        self._replies = {
            turn
            for turn, message in enumerate(rendering.messages)
            if message["role"] == "assistant" or (message["role"] != "user" and self._chat.role(turn) == "assistant")
        }

    def _groups(self) -> list[_Group]:
        groups: list[_Group] = []
        names = set()
        for start, end, origin, _, _ in self._spans:
            turn = origin.turn
            if turn in self._replies and origin.field != "content":
                if origin.field == "tool_calls" and "arguments" not in origin.keys:
                    # The header of a result may repeat the name or id of its call.
                    if origin.keys[-1] != "name" or origin in names:
                        continue
                    names.add(origin)
                elif origin.field not in ("reasoning", "tool_calls"):
                    continue
            if groups and groups[-1].turn == turn:
                groups[-1].end = end
            else:
                groups.append(_Group(turn, start, end))
        return groups

    def find(self) -> Iterator[Turn]:
        groups, text, count, index_of = self._groups(), self._text, len(self._chat.messages), self._chat.index
        # Replies that wrote nothing of their own, such as empty ones. The last comes first.
        unseen = sorted(self._replies.difference([group.turn for group in groups]), reverse=True)
        groups.append(_Group(count, len(text), len(text)))
        floor, after_reply = 0, False
        for at, group in enumerate(groups):
            turn = group.turn
            while unseen and turn is not None and unseen[-1] < turn:
                empty = unseen.pop()
                if opening := self._opening(floor, group.start, forwards=True):
                    opened, start, cue = opening
                    end = self._end(start, group.start, is_last=at == len(groups) - 1)
                    yield Turn(index_of(empty), start, end, empty, opened, cue)
                    floor, after_reply = end, True
            if turn is None or turn not in self._replies:
                floor, after_reply = group.end, False
                continue
            headless = floor if after_reply else group.start
            opened, start, cue = self._opening(floor, group.start) or (headless, headless, "")
            is_last = at == len(groups) - 2
            is_open = self._is_prefill and turn == count - 1 and is_last
            end = len(text) if is_open else self._end(group.end, groups[at + 1].start, is_last)
            # An empty text that is written after the results of its calls opens no turn of its own.
            if start < end and not (start == group.end and text[start:end] == self._format.opener):
                yield Turn(index_of(turn), start, end, turn, opened, cue)
            # A header may begin with the end of the turn before it, so the next search includes that.
            floor, after_reply = group.end, end == group.end

    def _opening(self, low: int, high: int, forwards: bool = False) -> tuple[int, int, str] | None:
        """Where the header ends, where the reply starts, and the whole cue between the two."""
        text = self._text
        for key, continuations in self._format.openings:
            position = text.find(key, low, high) if forwards else text.rfind(key, low, high)
            if position >= 0:
                position += len(key)
                for continuation in continuations:
                    if text.startswith(continuation, position):
                        return position, position + len(continuation), continuations[0]
        return None

    def _end(self, low: int, high: int, is_last: bool) -> int:
        text, turn_format = self._text, self._format
        earliest = 0
        for end in turn_format.ends:
            if (position := text.find(end, low, high)) >= 0:
                earliest, high = position + len(end), position
        if earliest:
            return earliest
        if turn_format.header_key and (header := text.find(turn_format.header_key, low, high)) >= 0:
            high, is_last = header, True
        if is_last:
            return low + len(text[low:high].rstrip())
        closer = text.find(turn_format.call_closer, low, high)
        return closer + len(turn_format.call_closer) if closer >= 0 else low
