"""Learning the markup around a reply's content and reasoning."""

import re
from dataclasses import dataclass

from chat_templating.conversation.parsing.markup import (
    MARKER,
    common_start,
    first_mark,
    last_mark,
    leading_space,
    loose,
    optional,
    pieces,
)
from chat_templating.conversation.parsing.probes import (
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
    content_opening: str
    content_closing: str
    stops: tuple[str, ...]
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

    def without_empty_reasoning(self, reply: str) -> str:
        if not self.reasoning or self.reasoning.own_turn:
            return reply
        opening, closing = loose(self.reasoning.opening), loose(self.reasoning.closing)
        return re.sub(rf"\A\s*{optional(opening)}\s*{closing}\s*", "", reply)


def learn_layout(prober: Prober, stops: tuple[str, ...]) -> Layout:
    prompt = prober.after_question(prompt=True)
    to_answer, after_answer = split(prober.after_question(answering()), ANSWER) or (prompt, "")
    thinking = _reasoning_probe(prober)
    to_name = (split(prober.after_question(calling({KEY: VALUE})), NAME) or [""])[0]
    pair = None if thinking else _reasoning_kept_in_content(prober, prompt)

    header = _before(to_answer, pair)
    if thinking:
        # The header stops short of the reasoning's opening, even if the template writes that in every reply.
        header = common_start(
            header, _without_last_mark(thinking[0]) if header.startswith(thinking[0].rstrip()) else thinking[0]
        )
    if to_name:
        header = common_start(header, _without_last_mark(to_name) if header.startswith(to_name) else to_name)
    while last_mark(header) not in prompt:
        header = "".join(pieces(header)[:-1])
    header = header.rstrip()

    reasoning = pair
    if thinking and (opening := thinking[0].removeprefix(header).strip()) and (closing := first_mark(thinking[1])):
        reasoning = Reasoning(opening, closing, own_turn=bool(header) and last_mark(header) in thinking[1])
    after_result = prober.after_tool_result()
    anchors = [last_mark(header)]
    if anchors[0] not in after_result:
        anchors.append(last_mark(_before(after_result, reasoning)))
    bare = Layout(header, tuple(filter(None, anchors)), reasoning, "", "", stops)
    content_opening = bare.without_empty_reasoning(to_answer.removeprefix(header))
    if content_opening.isspace() and header:
        content_opening = content_opening.removeprefix(leading_space(prompt.rpartition(last_mark(header))[2]))
    content_closing = bare.up_to_end(after_answer)
    closes_turn = content_closing != after_answer
    return Layout(header, bare.anchors, reasoning, content_opening, content_closing, stops, closes_turn)


def _without_last_mark(text: str) -> str:
    return text.rstrip().removesuffix(last_mark(text))


def _before(text: str, reasoning: Reasoning | None) -> str:
    """`text` up to the reasoning block that it opens or closes."""
    return text.partition(reasoning.opening)[0].partition(reasoning.closing)[0] if reasoning else text


def _reasoning_probe(prober: Prober) -> list[str] | None:
    """The markup before and after reasoning. Some templates write reasoning only beside a tool call."""
    answer = prober.after_question(answering(reasoning_content=THOUGHT))
    call = prober.after_question(calling({KEY: VALUE}, reasoning_content=THOUGHT))
    return split(answer, THOUGHT, ANSWER) or split(call, THOUGHT, NAME)


def _reasoning_kept_in_content(prober: Prober, prompt: str) -> Reasoning | None:
    """The tags of a template that has no field for reasoning, yet opens a block, writes it empty, or removes it."""
    literals = sorted(prober.template.literals)
    markers = sorted(template_markers(prober))
    for opening in markers:
        for closing in markers:
            if not _is_pair(opening, closing):
                continue
            empty_block = re.compile(rf"{re.escape(opening)}(\w*\s*){re.escape(closing)}")
            written_empty = next(filter(None, map(empty_block.search, literals)), None)
            reply = answering(opening + THOUGHT + closing + ANSWER)
            history = prober.after_question(reply, {"role": "user", "content": QUESTION[::-1]})
            removed = ANSWER in history and THOUGHT not in history
            opened = prompt.rstrip().endswith(opening) and opening not in history.partition(opening + THOUGHT)[0]
            spaced = written_empty and written_empty[1].isspace()
            if removed or opened or spaced or empty_block.search(prober.after_question(answering())):
                return Reasoning(opening + (written_empty[1].strip() if written_empty else ""), closing)
    return None


def _is_pair(opening: str, closing: str) -> bool:
    """Such as `<think>` and `</think>`, or `<|channel>` and `<channel|>`."""
    if "/" in opening or opening == closing:
        return False
    return closing.replace("/", "") == opening or (opening[:2] == "<|" and closing == f"<{opening[2:-1]}|>")


def template_markers(prober: Prober) -> set[str]:
    return {marker for literal in prober.template.literals for marker in MARKER.findall(literal)}
