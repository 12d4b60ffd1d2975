"""Learning the markup around a reply's content and reasoning."""

import re
from dataclasses import replace
from functools import reduce
from itertools import permutations

from chat_templating.messages import Json
from chat_templating.replies.learning.probes import ReplyProber, answering, calling, split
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
from chat_templating.replies.syntax import Layout, Reasoning
from chat_templating.template import ChatTemplate
from chat_templating.template.markers import any_of
from chat_templating.template.profile.probes import ANSWER, FOLLOW_UP, FUNCTION, KEY, THOUGHT, VALUE
from chat_templating.template.profile.reasoning import REASONING_NAME


def learn_layout(prober: ReplyProber, stops: tuple[str, ...]) -> Layout:
    prompt, answer = prober.after_question(prompt=True), prober.after_question(answering())
    to_answer, after_answer = split(answer, ANSWER) or (prompt, "")
    thinking = _reasoning_probe(prober)
    reasoning = None if thinking else _reasoning_kept_in_content(prober, prompt)
    to_name = split(prober.after_question(calling({KEY: VALUE})), FUNCTION)
    header = _header(
        prompt, _before(to_answer, reasoning), thinking[0] if thinking else "", to_name[0] if to_name else ""
    )
    if thinking and (opening := thinking[0].removeprefix(header).strip()) and (closing := first_mark(thinking[1])):
        reasoning = Reasoning(opening, closing, own_turn=bool(header) and last_mark(header) in thinking[1])
    if reasoning:
        reasoning = replace(reasoning, always_closed=reasoning.closing in answer)

    bare = Layout(header, (), reasoning, stops)
    content_opening = _without_empty_reasoning(_without_open_block(to_answer.removeprefix(header), bare), bare)
    if content_opening.isspace() and header:
        content_opening = content_opening.removeprefix(leading_space(prompt.rpartition(last_mark(header))[2]))
    closing = reply_in(answer, bare).partition(ANSWER)[2]
    return replace(
        bare,
        anchors=_anchors(prober, bare, prompt),
        content_opening=content_opening,
        content_closing=closing,
        closes_turn=closing != after_answer,
    )


def with_preamble(prober: ReplyProber, layout: Layout) -> Layout:
    """Add the markup around content that stands before calls."""
    beside = split(_after_reasoning(prober, layout, calling({KEY: VALUE}, content=ANSWER)), ANSWER, FUNCTION)
    if not beside or (layout.reasoning and layout.reasoning.opening in beside[0]):
        return layout
    opening, between = beside[0].strip(), beside[1]
    alone = _after_reasoning(prober, layout, calling({KEY: VALUE})).partition(FUNCTION)[0]
    if MARKER.search(opening) and alone.startswith(opening):
        # The content's tags are written even if there is none.
        tag = first_mark(between)
        is_closing = tag in layout.content_closing or _is_pair((last_mark(opening), tag))
        return replace(layout, preamble_opening=opening, preamble_closing=tag) if is_closing else layout
    closing = between.removesuffix(alone)
    is_markup = opening and MARKER.match(closing.lstrip())
    return replace(layout, preamble_opening=opening, preamble_closing=closing if is_markup else leading_space(closing))


def reply_in(rendered: str, layout: Layout) -> str:
    """The assistant's part of the text that follows a probe question, without what ends its turn."""
    reply = _without_open_block(rendered.removeprefix(common_start(layout.header, rendered)), layout)
    start = max(reply.find(ANSWER), reply.find(FUNCTION), 0)
    # A template that does not end the turn goes straight on to its next header.
    next_header = re.split(any_of(layout.stops), layout.header)[-1]
    headers = [] if layout.has_inner_turns else MARKER.findall(next_header)
    headers = [marker for marker in headers if marker not in reply[:start]]
    ends = (reply.find(end, start) for end in (*layout.stops, *headers))
    return reply[: min((end for end in ends if end >= 0), default=None)]


def calls_in(prober: ReplyProber, layout: Layout, message: Json) -> str:
    """The reply from its first call on, where `message` has nothing but calls."""
    reply = _after_reasoning(prober, layout, message)
    # Some templates write the content's tags before a call even if there is none, which a model does not.
    for tags in ((layout.content_opening, layout.content_closing), (layout.preamble_opening, layout.preamble_closing)):
        if all(map(MARKER.search, tags)) and (empty := re.match(r"\s*".join(["", *map(loose, tags)]), reply)):
            return reply[empty.end() :].removeprefix(last_mark(layout.header)).lstrip()
    return reply


def _after_reasoning(prober: ReplyProber, layout: Layout, message: Json) -> str:
    return _without_empty_reasoning(reply_in(prober.after_question(message), layout), layout).lstrip()


def _without_open_block(reply: str, layout: Layout) -> str:
    """Some templates write the last reply after their generation prompt, and so in a block that nothing closes."""
    reasoning = layout.reasoning
    if not reasoning or reasoning.closing in reply or not reply.lstrip().startswith(reasoning.opening):
        return reply
    return reply.lstrip().removeprefix(reasoning.opening).lstrip()


def _without_empty_reasoning(reply: str, layout: Layout) -> str:
    if not layout.reasoning or layout.has_inner_turns:
        return reply
    opening, closing = loose(layout.reasoning.opening), loose(layout.reasoning.closing)
    return re.sub(rf"\A\s*{optional(opening)}\s*{closing}\s*", "", reply)


def _header(prompt: str, to_answer: str, to_thought: str, to_name: str) -> str:
    """What the prompt and every kind of reply start with, given the text up to each kind's first word."""
    header = reduce(common_start, filter(None, [to_thought, to_name]), to_answer)
    while last_mark(header) not in prompt:
        header = "".join(pieces(header)[:-1])
    # Reasoning and calls get an opening of their own, even if the prompt and all replies have it. But a call may
    # follow the marker of the role at once.
    is_calls_opening = to_name and header.rstrip() == to_name.rstrip() and not MARKER.search(last_mark(header))
    if is_calls_opening or (to_thought and header.rstrip() == to_thought.rstrip()):
        header = header.rstrip().removesuffix(last_mark(header))
    return header.rstrip()


def _anchors(prober: ReplyProber, layout: Layout, prompt: str) -> tuple[str, ...]:
    header, reasoning, after_result = layout.header, layout.reasoning, prober.after_tool_result()
    within_reply = "".join(
        reply_in(prober.after_question(each), layout) for each in (calling({KEY: VALUE}), answering())
    )
    anchors = [last_mark(header) or (reasoning.opening if reasoning else "")]
    if anchors[0] not in after_result:
        anchors.append(last_mark(_before(after_result, reasoning)))
    # The end of the last message, for a prompt that leaves the header to the model.
    ends = (first_mark(_before(text, reasoning)) for text in (prompt, after_result))
    anchors += [end for end in ends if MARKER.fullmatch(end) and end not in within_reply]
    return tuple(dict.fromkeys(filter(None, anchors)))


def _before(text: str, reasoning: Reasoning | None) -> str:
    """`text` up to the reasoning block that it opens or closes."""
    return text.partition(reasoning.opening)[0].partition(reasoning.closing)[0] if reasoning else text


def _reasoning_probe(prober: ReplyProber) -> list[str] | None:
    """The markup before and after reasoning. Some templates write reasoning only beside a tool call."""
    answer = prober.after_question(answering(reasoning_content=THOUGHT))
    call = prober.after_question(calling({KEY: VALUE}, reasoning_content=THOUGHT))
    return split(answer, THOUGHT, ANSWER) or split(call, THOUGHT, FUNCTION)


def _reasoning_kept_in_content(prober: ReplyProber, prompt: str) -> Reasoning | None:
    """The tags of a template that has no field for reasoning, yet names them so, opens a block, or removes it."""
    plain = prober.after_question(answering())
    for opening, closing in filter(_is_pair, permutations(sorted(template_markers(prober.template)), 2)):
        reply = answering(opening + THOUGHT + closing + ANSWER)
        history = prober.after_question(reply, {"role": "user", "content": FOLLOW_UP})
        removed = ANSWER in history and THOUGHT not in history
        opened = prompt.rstrip().endswith(opening) and opening not in plain
        if removed or opened or REASONING_NAME.search(opening):
            # The block may have a name, as in `<|channel>thought`.
            empty_block = re.compile(rf"{re.escape(opening)}(\w*)\s*{re.escape(closing)}")
            written = next(filter(None, map(empty_block.search, sorted(prober.template.literals))), None)
            return Reasoning(opening + (written[1] if written else ""), closing)
    return None


def _is_pair(markers: tuple[str, ...]) -> bool:
    """Such as `<think>` and `</think>`, `<|channel>` and `<channel|>`, or `<START_PLAN>` and `<END_PLAN>`."""
    opening, closing = (marker.lower() for marker in markers)
    mirrored = f"<{opening[2:-1]}|>" if opening.startswith("<|") else ""
    closings = (mirrored, re.sub("start|begin", "end", opening))
    return "/" not in opening and opening != closing and (closing.replace("/", "") == opening or closing in closings)


def template_markers(template: ChatTemplate) -> set[str]:
    return {marker for literal in template.literals for marker in MARKER.findall(literal)}
