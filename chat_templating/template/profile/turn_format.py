"""How a template opens and closes the assistant's turns, learned from probes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from chat_templating.messages import MEDIA, REASONING_FIELDS
from chat_templating.template.markers import Units, closing_of, common_start
from chat_templating.template.profile.probes import (
    ANSWER,
    FOLLOW_UP,
    LAST_VALUE,
    QUESTION,
    RESULT,
    SYSTEM,
    TEXT,
    THOUGHT,
    VALUE,
    TemplateMessage,
    after,
    text_part,
)
from chat_templating.template.profile.shapes import Shapes

# In units. Real generation prompts have a few dozen at most.
_LONGEST_CUE = 256


class _ReplyEnd(NamedTuple):
    # What ends a reply in a prompt, and what a model stops on.
    ends: list[str]
    stops: list[str]
    by_next_header: bool = False


class _AfterCalls(NamedTuple):
    # The markers that close calls, and those that then open a result.
    closing: list[str]
    opening: list[str]


class TurnFormat:
    """A template's turns under one choice of variables, which can change it: `enable_thinking` does."""

    def __init__(self, profile: Shapes, variables: dict[str, Any], tokens: Iterable[str] = ()) -> None:
        self._profile, self._variables = profile, variables
        self._eos = variables.get("eos_token")
        specials = [value for name, value in variables.items() if name.endswith("_token") and isinstance(value, str)]
        self.units = Units([*tokens, *specials])
        self._question = profile.message("user", QUESTION)
        self._exchange = [self._question, profile.message("assistant", ANSWER)]
        self._history = self._render([*self._exchange, profile.message("user", FOLLOW_UP)])
        # All that stands between a question and what the model writes.
        self._lead = after(self._render([self._question], prompt=True), QUESTION)
        lead = self.units.split(self._lead)
        without = self.units.split(after(self._render([self._question]), QUESTION))
        self.generation_prompt = "".join(lead[len(common_start(lead, without)) :])
        # What must stand before a reply: the generation prompt, or else the end of the user's turn.
        self.cue = self.units.split(self.generation_prompt.lstrip() or self._lead.lstrip())[:_LONGEST_CUE]

    def _render(self, messages: list[TemplateMessage], prompt: bool = False) -> str:
        return self._profile.render(messages, **self._variables, add_generation_prompt=prompt)

    @cached_property
    def is_known(self) -> bool:
        """Whether the template wrote the reply in a probe, without which nothing here is true."""
        return ANSWER in self._history or ANSWER in self._render(self._exchange)

    @cached_property
    def header(self) -> str:
        """The part of the cue that also opens the assistant's earlier turns."""
        opening = after(self._history, QUESTION, ANSWER)
        starts = ("".join(self.cue[:count]) for count in range(len(self.cue), 0, -1))
        return next((start for start in starts if start in opening), "")

    @cached_property
    def header_key(self) -> str:
        """The shortest start of the header that tells it from the headers of other roles."""
        others = self._history.partition(QUESTION)[0][-200:] + "\0" + after(self._history, ANSWER, FOLLOW_UP)
        units = self.units.split(self.header)
        starts = ("".join(units[:count]) for count in range(1, len(units) + 1))
        return next((start for start in starts if start not in others), self.header.rstrip())

    @cached_property
    def openings(self) -> list[tuple[str, list[str]]]:
        """Texts after which a reply starts, best first. With each, what the prompt may go on with, longest first."""
        resumed = after(
            self._render([self._question, self._profile.calling(VALUE), self._profile.result()], prompt=True), RESULT
        )
        cues = [(self.header_key, "".join(self.cue))] if self.header_key else []
        # Some formats go on after a tool's result with no header, and some put the speaker's name in theirs.
        for text in (resumed, self.header):
            cues += [(marker, marker + after(text, marker)) for marker in self.units.markers(text)[:-9:-1]]
        openings = []
        for key, cue in cues:
            rest = self.units.split(cue[len(key) :])[:_LONGEST_CUE]
            openings.append((key, ["".join(rest[:count]) for count in range(len(rest), -1, -1)]))
        return openings

    @cached_property
    def _reasoned(self) -> str:
        thinking = dict.fromkeys(REASONING_FIELDS, THOUGHT)
        return self._render([self._question, self._exchange[1] | thinking])

    @cached_property
    def _inner(self) -> set[str]:
        """The markers after which the same reply goes on: from reasoning to text, or from text to a call."""
        calling = self._render([self._question, self._profile.calling(VALUE) | self._exchange[1]])
        between = ((self._reasoned, THOUGHT, ANSWER), (calling, ANSWER, VALUE))
        texts = [after(text, first, second) for text, first, second in between if second in after(text, first)]
        return set(self.units.markers("".join(texts)))

    @cached_property
    def _reply_end(self) -> _ReplyEnd:
        following = after(self._history, ANSWER, FOLLOW_UP)
        middle, final = self.units.visible(following), self.units.visible(after(self._render(self._exchange), ANSWER))
        if shared := common_start(middle, final):
            certain = (self._eos, *self.units.markers(self._lead)[:1])
            markers = [unit for unit in shared if self.units.is_marker(unit)]
            markers = [marker for marker in markers if marker == self._eos or marker not in self._inner] or markers
            count = following.index(shared[0]) + len("".join(shared))
            end = next((marker for marker in markers if marker in certain), "") or (
                markers[-1] if markers else following[:count].strip()
            )
            return _ReplyEnd([end], [end])
        if final:
            ends = final[:1] + [unit for unit in middle[:1] if self.units.is_marker(unit)]
            return _ReplyEnd(ends, final[:1] + [end for end in ends if end not in self._inner])
        late_system = self._render([*self._exchange, self._profile.message("system", SYSTEM)])
        ends = middle[:1] + self.units.visible(after(late_system, ANSWER, SYSTEM) if SYSTEM in late_system else "")[:1]
        stops = [unit if self.units.is_marker(unit) else following.rstrip() for unit in middle[:1]]
        return _ReplyEnd(ends, stops, by_next_header=True)

    def _after_calls(self, *values: str) -> _AfterCalls:
        calling = [self._question, self._profile.calling(*values)]
        final = self.units.markers(after(self._render(calling), values[-1]))
        middle = self.units.markers(after(self._render([*calling, self._profile.result()]), values[-1], RESULT))
        shared = common_start(middle, final) if middle else final
        return _AfterCalls(shared, middle[len(shared) :])

    @cached_property
    def _call_end(self) -> list[str]:
        ends, _, by_next_header = self._reply_end
        closing, opening = self._after_calls(VALUE, LAST_VALUE)
        if not closing and not opening:
            closing, opening = self._after_calls(VALUE)
        calling = after(self._render([self._question, self._profile.calling(VALUE)]), VALUE)
        if any(end in calling or end in closing for end in ends):
            return []
        return opening[:1] if by_next_header else closing[-1:]

    @cached_property
    def ends(self) -> list[str]:
        """Each text that can end an assistant turn in a rendered chat."""
        ends = dict.fromkeys([*self._reply_end.ends, *self._call_end, self.opener])
        return [end for end in ends if end and end != self.text_closer]

    @cached_property
    def text_closer(self) -> str:
        """One of `stops` that closes only a reply's text, since another always follows it and ends the turn."""
        middle, final = (
            self.units.visible(after(text, ANSWER))[:2] for text in (self._history, self._render(self._exchange))
        )
        return final[0] if middle == final and len(set(final) & set(self.stops)) == 2 else ""

    @cached_property
    def opener(self) -> str:
        """The marker that opens the turns of all roles, if there is one. Where no end is written, it ends a turn."""
        following = self.units.markers(after(self._history, ANSWER, FOLLOW_UP))
        return self.cue[0] if self.generation_prompt.strip() and self.cue[0] in following else ""

    @cached_property
    def call_closer(self) -> str:
        """The last marker of a call, for templates that write no end of turn after one."""
        return "".join(self._after_calls(VALUE).closing[-1:])

    @cached_property
    def stops(self) -> list[str]:
        """Each text with which a model ends its turn."""
        return list(dict.fromkeys(self._reply_end.stops + self._call_end))

    @cached_property
    def reasoning_markers(self) -> set[str]:
        """The markers that only reasoning brings, and the empty pairs that stand in its place."""
        found = set(self.units.markers(self._reasoned)) - set(self.units.markers(self._history))
        markers = self.units.markers(after(self._history, QUESTION, ANSWER))
        for opening in markers:
            if (closing := closing_of(opening)) in markers:
                found |= {opening, closing}
        return found - {*self.ends, self._eos}

    @cached_property
    def result_markers(self) -> list[str]:
        """The markers that open and close a tool's result."""
        text = self._render([self._question, self._profile.calling(VALUE), self._profile.result()])
        if RESULT not in text:
            return []
        markers = self._after_calls(VALUE).opening + self.units.markers(after(text, RESULT))
        return [marker for marker in markers if marker not in self.reasoning_markers]

    @cached_property
    def quotes(self) -> list[str]:
        """The marker that stands on both sides of a string in a call, if there is one."""
        before, _, behind = self._render([self._question, self._profile.calling(VALUE)]).rpartition(VALUE)
        return [marker for marker in self.units.markers(behind)[:1] if before.endswith(marker)]

    @cached_property
    def structure(self) -> str:
        """Text that holds every marker of a turn or of a medium, and none of those that a reply may contain."""
        media = [{"type": kind} for kind in MEDIA]
        chats = [[self._profile.message("system", SYSTEM), *self._exchange, self._question]]
        chats += [[{"role": "user", "content": [part, text_part(TEXT)]}] for part in media]
        text = "".join([self._history, *map(self._render, chats), *self.ends])
        for marker in self.reasoning_markers:
            text = text.replace(marker, "")
        return text
