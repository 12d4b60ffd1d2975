"""A traced render, and what it shows to be missing."""

from typing import TYPE_CHECKING, Any

from chat_templating.engine import Run
from chat_templating.errors import RenderError
from chat_templating.template.adapt import is_text_part
from chat_templating.template.checks.dropped import Loss, silent_messages
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.parts import is_parts
from chat_templating.template.profile.probes import TEXT, Message, text_part
from chat_templating.template.spans import Origin, Rendering, Tracer

if TYPE_CHECKING:
    from chat_templating.template.renderer import Renderer

# Each media part that is checked costs a render, so in a long chat only this many at each end are.
_MEDIA_CHECKED = 16


def trace(
    renderer: "Renderer", messages: list[Message], with_extras: bool, **changes: Any
) -> tuple[Rendering, list[Loss]]:
    """`changes` are to the renderer's variables."""
    extras, guard, variables = renderer.extras, renderer.guard, renderer.variables | changes
    # Tracing tools costs more than tracing most chats, so it waits for a reason.
    with_extras = with_extras or (guard is not None and bool(extras.texts) and guard.suspects(extras.texts, True))
    rendering, run, origins = _spans(renderer, messages, variables, with_extras)
    if renderer.allow_dropped:
        return rendering, []
    if extras.needed and not with_extras and not proves_written(run, extras.needed, []):
        rendering, run, origins = _spans(renderer, messages, variables, True)
    losses = list(renderer.template.drop_finder.find(rendering, origins, variables))
    if silent := silent_messages(rendering, origins):
        losses += _unwritten(renderer, messages, variables, silent)
    if len(origins) > len(messages) and any(origin.keys and origin.field == "content" for origin in origins):
        losses += _unseen_media(renderer, messages, variables, run.text)
    return rendering, losses


def _spans(
    renderer: "Renderer", messages: list[Message], variables: dict[str, Any], with_extras: bool
) -> tuple[Rendering, Run, list[Origin]]:
    tracer, variables = Tracer(), variables.copy()
    copies = [tracer.message(index, message) for index, message in enumerate(messages)]
    for name in renderer.extras.to_trace if with_extras else ():
        variables[name] = tracer.value(variables[name], None, name)
    run = renderer.run(copies, variables)
    return Rendering.of(run, messages), run, tracer.origins


def _unwritten(
    renderer: "Renderer", messages: list[Message], variables: dict[str, Any], silent: list[int]
) -> list[Loss]:
    """Those of the `silent` messages that the template would leave out even if they had text."""
    speaking = messages.copy()
    for index in silent:
        speaking[index] = messages[index] | {"content": renderer.profile.content(messages[index]["role"], TEXT)}
    heard = {span.origin.message for span in _spans(renderer, speaking, variables, False)[0].spans}
    return [(Origin(index, "content", (), ""), "") for index in silent if index not in heard]


def _unseen_media(renderer: "Renderer", messages: list[Message], variables: dict[str, Any], text: str) -> list[Loss]:
    """An image writes no text of its own, so it is in the prompt if the prompt differs without it."""
    places = [
        (index, at)
        for index, message in enumerate(messages)
        if isinstance(message.get("content"), list) and is_parts(message["content"], message["role"])
        for at, part in enumerate(message["content"])
        if isinstance(part, dict) and not is_text_part(part)
    ]
    losses = []
    for index, at in dict.fromkeys(places[:_MEDIA_CHECKED] + places[-_MEDIA_CHECKED:]):
        parts, without = messages[index]["content"], messages.copy()
        without[index] = messages[index] | {"content": parts[:at] + parts[at + 1 :] or [text_part("")]}
        try:
            is_seen = renderer.template.program.run(variables | {"messages": without}, now=renderer.now).text != text
        except RenderError:
            is_seen = True
        if not is_seen:
            losses.append((Origin(index, "content", (at,), ""), str(parts[at].get("type"))))
    return losses
