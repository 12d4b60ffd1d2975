"""The renders that a prefill takes."""

from typing import TYPE_CHECKING

from chat_templating.errors import DroppedInputError
from chat_templating.template.adapt import Chat
from chat_templating.template.checks.dropped import Loss, dropped_error
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.checks.tracing import trace
from chat_templating.template.prefill import Prefill, may_open_a_block
from chat_templating.template.profile.probes import Message
from chat_templating.template.spans import Rendering

if TYPE_CHECKING:
    from chat_templating.template.renderer import Renderer


def continue_plainly(renderer: "Renderer", chat: Chat) -> str | None:
    """Without tracing, where the template writes the text as it is, after everything else."""
    text = chat.messages[-1].get("content")
    if renderer.prefill != "content" or not isinstance(text, str) or not chat.needed or chat.needed[-1] is not text:
        return None
    if may_open_a_block(text):
        return None
    final = Prefill.of(chat.messages, "content").extended
    run = renderer.run([*chat.messages[:-1], final])
    while run.out and run.out[-1] is not final["content"]:
        run.out.pop()
    if not run.out or not proves_written(run, chat.needed[:-1], renderer.extras.needed):
        return None
    run.out[-1] = text
    return None if renderer.is_suspect(chat, run.rewrote) else "".join(run.out)


def continue_traced(renderer: "Renderer", messages: list[Message], with_extras: bool) -> Rendering:
    prefill, final, literals = Prefill.of(messages, renderer.prefill), len(messages) - 1, renderer.template.literals
    with_extras = with_extras or bool(renderer.variables["documents"])
    whole, losses = trace(renderer, [*messages[:-1], prefill.extended], with_extras)
    losses = [loss for loss in losses if prefill.comes_before(loss[0], final)]
    rendering = prefill.cut(whole, renderer.turn_format, literals)
    if rendering is not None and not renderer.allow_dropped:
        losses += _cut_away(whole, rendering, prefill)
    if rendering is not None and not losses:
        rendering.messages = messages
        return rendering
    # Some templates write the system message, the tools or the documents only when the user speaks last.
    stands_alone = final and not prefill.keys[:1] > (0,) and not messages[-1].get("reasoning_content")
    if stands_alone and prefill.field == "content" and whole.role(final) == "assistant":
        prompt, losses = trace(renderer, messages[:-1], with_extras, add_generation_prompt=True)
        prompt.messages = messages
        if not losses:
            return prefill.appended_to(prompt, len(prompt.text), renderer.turn_format, literals)
    if losses:
        raise dropped_error(losses, whole)
    raise DroppedInputError(
        f"continue_final_message is set, but the template does not write messages[{final}].{renderer.prefill}."
    )


def _cut_away(whole: Rendering, cut: Rendering, prefill: Prefill) -> list[Loss]:
    """Input that the template writes only after the text to continue."""
    final, kept = len(whole.messages) - 1, {span.origin for span in cut.spans}
    return [
        (origin, origin.text)
        for origin in dict.fromkeys(span.origin for span in whole.spans)
        if origin not in kept and origin.text.strip() and prefill.comes_before(origin, final)
    ]
