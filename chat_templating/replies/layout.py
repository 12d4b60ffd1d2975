"""Learning the markup around a reply's content and reasoning."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from itertools import permutations
from typing import Any

from chat_templating.replies.markup import (
    MARKER,
    common_start,
    first_mark,
    last_mark,
    leading_space,
    loose,
    optional,
    pieces,
)
from chat_templating.replies.probes import (
    ANSWER,
    KEY,
    NAME,
    QUESTION,
    THOUGHT,
    VALUE,
    Prober,
    answering,
    calling,
    split,
)

_REASONING_NAME = re.compile("think|thought|reason", re.IGNORECASE)


@dataclass(frozen=True)
class Reasoning:
    opening: str
    closing: str
    # Whether the template starts a new assistant turn after the reasoning.
    own_turn: bool = False


@dataclass(frozen=True)
class Layout:
    """A reply is `header`, reasoning, `content_opening`, content, `content_closing`, and one of `stops`."""

    header: str
    # The marks of which the last one in a prompt is where the reply starts.
    anchors: tuple[str, ...]
    reasoning: Reasoning | None
    stops: tuple[str, ...]
    content_opening: str = ""
    content_closing: str = ""
    # What opens content that stands before calls, where that has markup of its own.
    preamble_opening: str = ""
    # False where a turn ends only with the header of the next.
    closes_turn: bool = True

    def reply_in(self, rendered: str) -> str:
        """The assistant's part of the text that follows a probe question, without what ends its turn."""
        return self.up_to_end(rendered.removeprefix(common_start(self.header, rendered)))

    def up_to_end(self, reply: str) -> str:
        # A template that does not end the turn goes straight on to its next header.
        headers = [] if self.reasoning and self.reasoning.own_turn else MARKER.findall(self.header)
        ends = (reply.find(end) for end in (*self.stops, *headers))
        return reply[: min((end for end in ends if end >= 0), default=None)]

    def without_empty_content(self, reply: str) -> str:
        """Some templates write the content's tags before a call even if there is none, which a model does not."""
        if not (MARKER.search(self.content_opening) and MARKER.search(self.content_closing)):
            return reply
        return reply.removeprefix(self.content_opening + self.content_closing).removeprefix(last_mark(self.header))

    def without_empty_reasoning(self, reply: str) -> str:
        if not self.reasoning or self.reasoning.own_turn:
            return reply
        opening, closing = loose(self.reasoning.opening), loose(self.reasoning.closing)
        return re.sub(rf"\A\s*{optional(opening)}\s*{closing}\s*", "", reply)


def learn_layout(prober: Prober, stops: tuple[str, ...]) -> Layout:
    prompt = prober.after_question(prompt=True)
    to_answer, after_answer = split(prober.after_question(answering()), ANSWER) or (prompt, "")
    thinking = _reasoning_probe(prober)
    reasoning = None if thinking else _reasoning_kept_in_content(prober, prompt)
    to_name = split(prober.after_question(calling({KEY: VALUE})), NAME)
    header = _header(prompt, _before(to_answer, reasoning), thinking and thinking[0], to_name and to_name[0])
    if thinking and (opening := thinking[0].removeprefix(header).strip()) and (closing := first_mark(thinking[1])):
        reasoning = Reasoning(opening, closing, own_turn=bool(header) and last_mark(header) in thinking[1])

    bare = Layout(header, _anchors(header, prompt, prober.after_tool_result(), reasoning), reasoning, stops)
    content_opening = bare.without_empty_reasoning(to_answer.removeprefix(header))
    if content_opening.isspace() and header:
        content_opening = content_opening.removeprefix(leading_space(prompt.rpartition(last_mark(header))[2]))
    closing = bare.up_to_end(after_answer)
    return replace(bare, content_opening=content_opening, content_closing=closing, closes_turn=closing != after_answer)


def _header(prompt: str, to_answer: str, *to_others: Any) -> str:
    """What the prompt and every kind of reply start with, given the text up to each kind's first word."""
    others = [text for text in to_others if text]
    header = reduce(common_start, others, to_answer)
    while last_mark(header) not in prompt:
        header = "".join(pieces(header)[:-1])
    # Reasoning and calls need an opening of their own, even if the prompt and all replies have it.
    if header.rstrip() in (text.rstrip() for text in others):
        header = header.rstrip().removesuffix(last_mark(header))
    return header.rstrip()


def _anchors(header: str, prompt: str, after_result: str, reasoning: Reasoning | None) -> tuple[str, ...]:
    anchors = [last_mark(header)]
    if anchors[0] not in after_result:
        anchors.append(last_mark(_before(after_result, reasoning)))
    # The end of the last message, for a prompt that leaves the header to the model.
    ends = (first_mark(_before(text, reasoning)) for text in (prompt, after_result))
    return tuple(dict.fromkeys(filter(None, [*anchors, *filter(MARKER.fullmatch, ends)])))


def _before(text: str, reasoning: Reasoning | None) -> str:
    """`text` up to the reasoning block that it opens or closes."""
    return text.partition(reasoning.opening)[0].partition(reasoning.closing)[0] if reasoning else text


def _reasoning_probe(prober: Prober) -> list[str] | None:
    """The markup before and after reasoning. Some templates write reasoning only beside a tool call."""
    answer = prober.after_question(answering(reasoning_content=THOUGHT))
    call = prober.after_question(calling({KEY: VALUE}, reasoning_content=THOUGHT))
    return split(answer, THOUGHT, ANSWER) or split(call, THOUGHT, NAME)


def _reasoning_kept_in_content(prober: Prober, prompt: str) -> Reasoning | None:
    """The tags of a template that has no field for reasoning, yet names them so, opens a block, or removes it."""
    plain = prober.after_question(answering())
    for opening, closing in filter(_is_pair, permutations(sorted(template_markers(prober)), 2)):
        reply = answering(opening + THOUGHT + closing + ANSWER)
        history = prober.after_question(reply, {"role": "user", "content": QUESTION[::-1]})
        removed = ANSWER in history and THOUGHT not in history
        opened = prompt.rstrip().endswith(opening) and opening not in plain
        if removed or opened or _REASONING_NAME.search(opening):
            # The block may have a name, as in `<|channel>thought`.
            empty_block = re.compile(rf"{re.escape(opening)}(\w*)\s*{re.escape(closing)}")
            written = next(filter(None, map(empty_block.search, sorted(prober.template.literals))), None)
            return Reasoning(opening + (written[1] if written else ""), closing)
    return None


def _is_pair(markers: tuple[str, ...]) -> bool:
    """Such as `<think>` and `</think>`, `<|channel>` and `<channel|>`, or `<START_PLAN>` and `<END_PLAN>`."""
    opening, closing = (marker.lower() for marker in markers)
    closings = (f"<{opening[2:-1]}|>" * opening.startswith("<|"), re.sub("start|begin", "end", opening))
    return "/" not in opening and opening != closing and (closing.replace("/", "") == opening or closing in closings)


def template_markers(prober: Prober) -> set[str]:
    return {marker for literal in prober.template.literals for marker in MARKER.findall(literal)}
