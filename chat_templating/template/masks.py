"""Which text of a rendered chat a model learns: what it would have produced itself."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.roles import standard_role
from chat_templating.template.profile.probes import Message
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.spans import Range, Rendering

TRAIN_ON = ("assistant", "last", "all")
_SWITCHED_OFF = (0, "0", "false", "False")


class Turn(NamedTuple):
    """The text that a model writes for a reply, end of turn included."""

    # The reply's position in the caller's list.
    message: int
    start: int
    end: int


def find_turns(rendering: Rendering, turn_format: TurnFormat, prefill: bool) -> list[Turn]:
    return [Turn(*turn) for turn in _Turns(rendering, turn_format, prefill).find()]


def check_train_on(train_on: Any) -> None:
    if train_on not in TRAIN_ON:
        raise ChatTemplateError(f"train_on is {train_on!r}. It must be one of {', '.join(map(repr, TRAIN_ON))}.")


def learned_ranges(
    rendering: Rendering, turn_format: TurnFormat, train_on: str, marked: bool, prefill: bool
) -> list[Range]:
    """Ranges of the text, in order. `marked` says that the template's `{% generation %}` blocks decide."""
    messages = rendering.messages
    skipped = {index for index, message in enumerate(messages) if len(message) > 2 and _is_switched_off(message)}
    if train_on == "last":
        skipped.update([index for index in range(len(messages)) if rendering.role(index) == "assistant"][:-1])
    if not skipped and (train_on == "all" or marked):
        return [(0, len(rendering.text))] if train_on == "all" else rendering.generated
    if not turn_format.is_known and not marked:
        raise ChatTemplateError(
            "This template refuses a plain question and answer, so where its replies start and end cannot be learned. "
            "Put {% generation %} and {% endgeneration %} around them."
        )
    turns = list(_Turns(rendering, turn_format, prefill).find())
    if not skipped:
        return [turn[1:] for turn in turns]
    left_out = [(start, end) for index, start, end in turns if index in skipped]
    if train_on == "all":
        left_out += [(span.start, span.end) for span in rendering.spans if span.origin.message in skipped]
        return _complement(sorted(left_out), len(rendering.text))
    if marked:
        return _not_touching(rendering.generated, left_out)
    return [(start, end) for index, start, end in turns if index not in skipped]


def _is_switched_off(message: Message) -> bool:
    return message.get("weight") in _SWITCHED_OFF or message.get("loss") in _SWITCHED_OFF


def _complement(ranges: list[Range], length: int) -> list[Range]:
    kept, position = [], 0
    for start, end in [*ranges, (length, length)]:
        if start > position:
            kept.append((position, start))
        position = max(position, end)
    return kept


def _not_touching(ranges: list[Range], others: list[Range]) -> list[Range]:
    kept, at = [], 0
    for start, end in ranges:
        while at < len(others) and others[at][1] <= start:
            at += 1
        if at == len(others) or others[at][0] >= end:
            kept.append((start, end))
    return kept


class _Turns:
    """Finds each assistant turn by its spans, then its header and its end in the template's text around them."""

    def __init__(self, rendering: Rendering, turn_format: TurnFormat, prefill: bool) -> None:
        self.rendering, self.text, self.turn_format, self.prefill = rendering, rendering.text, turn_format, prefill
        self.replies = {
            index
            for index, message in enumerate(rendering.messages)
            if message["role"] != "user" and standard_role(message["role"]) == "assistant"
        }

    def _groups(self) -> list[list[Any]]:
        """Each stretch of spans that one message wrote with no other's between: its index, start and end."""
        groups: list[list[Any]] = []
        names = set()
        for start, end, origin, _, _ in self.rendering.spans:
            index = origin.message
            if index in self.replies:
                if origin.field == "tool_calls" and "arguments" not in origin.keys:
                    # The header of a result may repeat the name or id of its call.
                    if origin.keys[-1] != "name" or origin in names:
                        continue
                    names.add(origin)
                elif origin.field not in ("content", "reasoning", "tool_calls"):
                    continue
            if groups and groups[-1][0] == index:
                groups[-1][2] = end
            else:
                groups.append([index, start, end])
        return groups

    def find(self) -> Iterator[tuple[int, int, int]]:
        groups = self._groups()
        # Replies that wrote nothing of their own, such as empty ones. The last comes first.
        unseen = sorted(self.replies.difference([group[0] for group in groups]), reverse=True)
        groups.append([len(self.rendering.messages), len(self.text), len(self.text)])
        floor, after_reply = 0, False
        for at, (index, first, last) in enumerate(groups):
            while unseen and index is not None and unseen[-1] < index:
                empty = unseen.pop()
                if (start := self._start(floor, first, forwards=True)) >= 0:
                    end = self._end(start, first, is_last=at == len(groups) - 1)
                    yield empty, start, end
                    floor, after_reply = end, True
            if index in self.replies:
                start = self._start(floor, first)
                if start < 0:
                    start = floor if after_reply else first
                is_open = self.prefill and index == len(self.rendering.messages) - 1 and at == len(groups) - 2
                end = len(self.text) if is_open else self._end(last, groups[at + 1][1], at == len(groups) - 2)
                # An empty text that is written after the results of its calls opens no turn of its own.
                if start < end and not (start == last and self.text[start:end] == self.turn_format.opener):
                    yield index, start, end
                # A header may begin with the end of the turn before it, so the next search includes that.
                floor, after_reply = last, end == last
            else:
                floor, after_reply = last, False

    def _start(self, low: int, high: int, forwards: bool = False) -> int:
        for key, continuations in self.turn_format.openings:
            position = self.text.find(key, low, high) if forwards else self.text.rfind(key, low, high)
            if position >= 0:
                position += len(key)
                for continuation in continuations:
                    if self.text.startswith(continuation, position):
                        return position + len(continuation)
        return -1

    def _end(self, low: int, high: int, is_last: bool) -> int:
        text, turn_format = self.text, self.turn_format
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
