"""What a template writes after a reply: the rest of its turn, the later messages and the next generation prompt."""

from typing import NamedTuple

from chat_templating.conversation.intake import role_of
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.template import Renderer, Rendering
from chat_templating.template.turns import Turn


class Sequel(NamedTuple):
    # A whole prompt, in which made-up replies stand for the real ones.
    text: str
    # Where the reply's turn ends in it.
    start: int


def sequel(renderer: ConversationRenderer, using: Renderer, messages: list[Json], reply: int) -> Sequel:
    """The text after `messages[reply]`. It depends on the kind of that reply, and on none of its words."""
    rendering = trace_after(renderer, using, messages, reply)
    first, *further = turns_of(using, rendering, reply)
    later = {span.origin.message: span for span in rendering.spans if (span.origin.message or 0) > reply}
    if moved := [span.origin for span in later.values() if span.start < first.end]:
        raise ChatTemplateError(
            f"The template writes {moved[0].path} before the end of the last reply, but with keep_history=True a "
            "conversation only grows. Add it as a user's message, or start a conversation without that option."
        )
    return Sequel(_without(further, first.end, rendering, renderer.turn_format.header_key), first.end)


def trace_after(renderer: ConversationRenderer, using: Renderer, messages: list[Json], reply: int) -> Rendering:
    """The chat with made-up replies up to and with `messages[reply]`."""
    replies = [index for index in range(reply + 1) if role_of(messages[index]) == "assistant"]
    return renderer.with_stand_ins(using.trace, messages, replies)


def turns_of(using: Renderer, rendering: Rendering, reply: int) -> list[Turn]:
    # A reply may have been joined with the one before it.
    joined = {span.origin.turn for span in rendering.spans if span.origin.message == reply}
    turns = [turn for turn in using.turns(rendering) if turn.message == reply or turn.turn in joined]
    if not turns:
        raise ChatTemplateError(
            f"keep_history needs to find where messages[{reply}] ends, but the template does not write that reply."
        )
    return turns


def _without(turns: list[Turn], position: int, rendering: Rendering, header: str) -> str:
    """Where a turn holds one call, a reply becomes several. The model has written them all, so only results remain."""
    text = rendering.text
    kept = [text[:position]]
    for turn in turns:
        ends = [span.end for span in rendering.spans if position <= span.start < turn.start]
        if ends:
            opens = text.rfind(header, ends[-1], turn.start) if header else -1
            results = text[position : turn.start if opens < 0 else opens]
            # The whitespace between two turns comes again after this one.
            space = results[: len(results) - len(results.lstrip())]
            kept.append(results.removesuffix(space))
        position = turn.end
    return "".join(kept) + text[position:]
