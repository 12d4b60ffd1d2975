"""Rules about the input that a template drops, refuses or fails on."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.analysis.audit.findings import Example, Finding, Severity
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.errors import ChatTemplateError, DroppedInputError, LimitError, RefusedError
from chat_templating.messages import REASONING_FIELDS
from chat_templating.template import samples
from chat_templating.template.fitting import needs
from chat_templating.template.samples import ANSWER, QUESTION, SYSTEM, TOOLS, WEATHER_QUESTION, SampleChat

_DROP_COST = "Other renderers leave it out without a word, so the model never sees it. Ours raises an error."
_DROP_FIX = "Write it in the template, or call raise_exception() so that callers find out."

_ESSENTIALS = [
    SampleChat("a user message", [QUESTION], True),
    SampleChat("an assistant message", [QUESTION, ANSWER]),
    SampleChat("part of a second turn", samples.TWO_TURNS),
]
_SYSTEM = SampleChat("the system message", [SYSTEM, QUESTION], True)
_MORE_SYSTEM = [
    SampleChat("the system message of a chat that ends with a reply", [SYSTEM, QUESTION, ANSWER]),
    SampleChat("a system message that is not the first message", [QUESTION, ANSWER, SYSTEM, samples.FOLLOW_UP], True),
]
_TOOL_BASICS = [
    SampleChat("tools", [WEATHER_QUESTION], True, TOOLS),
    SampleChat("tool calls", [WEATHER_QUESTION, samples.TOOL_CALL]),
    SampleChat("tool results", [WEATHER_QUESTION, samples.TOOL_CALL, samples.TOOL_RESULT], True),
]
_MORE_CALLS = [
    SampleChat("a second tool call in one message", [WEATHER_QUESTION, samples.TWO_TOOL_CALLS]),
    SampleChat("text beside a tool call", [WEATHER_QUESTION, {**samples.TOOL_CALL, "content": "Let me look."}]),
]
_REASONING = SampleChat("the last reply's reasoning", [QUESTION, samples.REASONED_ANSWER])
_DOCUMENTS = SampleChat("documents", [QUESTION], True, documents=samples.DOCUMENTS)


def essentials(model_format: ModelFormat) -> Finding | None:
    """The first of the plainest chats that does not come out whole."""
    return next((finding for chat in _ESSENTIALS for finding in _try(model_format, chat, "error", "error")), None)


def system_messages(model_format: ModelFormat) -> Iterator[Finding]:
    findings = list(_try(model_format, _SYSTEM, "error"))
    yield from findings
    for chat in [] if findings else _MORE_SYSTEM:
        yield from _try(model_format, chat, "warning", refusal=None)


def optional_fields(model_format: ModelFormat) -> Iterator[Finding]:
    """Half of a feature is a fault. A template that has none of it gets one note."""
    template = model_format.template_for()
    takes_tools = _error(model_format, _TOOL_BASICS[0]) is None
    basics, more = ([replace(c, tools=TOOLS) if takes_tools else c for c in own] for own in (_TOOL_BASICS, _MORE_CALLS))
    takes_calls = _error(model_format, basics[1]) is None
    lacking = [chat for chat in basics if not (takes_tools or takes_calls) and _error(model_format, chat)]
    if takes_tools or takes_calls:
        # A result needs a call before it, whose loss has been reported by then.
        lenient = model_format.text(basics[2], allow_dropped=True)
        loses_results = takes_calls or (lenient is not None and samples.TOOL_RESULT["content"] not in lenient)
        for chat in basics[: 3 if loses_results else 2] + (more if takes_calls else []):
            yield from _try(model_format, chat, "warning")
    if any(map(template.profile.mentions, REASONING_FIELDS)):
        yield from _try(model_format, _REASONING, "warning")
    elif _error(model_format, _REASONING):
        lacking.append(replace(_REASONING, name="reasoning_content"))
    if "documents" in template.variables:
        yield from _try(model_format, _DOCUMENTS, "warning")
    if lacking:
        message = f"The template has no place for {', '.join(chat.name for chat in lacking)}."
        fix = "Nothing, unless the model is meant to use them."
        yield Finding("unsupported-input", "note", message, Example.of(model_format, lacking[0]), _DROP_COST, fix)


def rearrangements(model_format: ModelFormat) -> list[str]:
    """What is done to chats that the template cannot take as they are given."""
    takes_tools = _error(model_format, _TOOL_BASICS[0]) is None
    renderers = [model_format.renderer(), model_format.renderer(TOOLS)] if takes_tools else [model_format.renderer()]
    return list(dict.fromkeys(phrase for renderer in renderers for phrase in needs(renderer)))


def _error(model_format: ModelFormat, chat: SampleChat, rearrange: bool = False) -> ChatTemplateError | None:
    try:
        model_format.trace(chat, rearrange=rearrange)
    except LimitError:
        raise
    except ChatTemplateError as error:
        return error
    return None


def _try(
    model_format: ModelFormat, chat: SampleChat, severity: Severity, refusal: Severity | None = "note"
) -> Iterator[Finding]:
    """A refusal is at least not silent, so it has a severity of its own. What rearranging solves is no fault."""
    if (error := _error(model_format, chat)) is None:
        return
    example, reason = Example.of(model_format, chat), str(error).partition("\n")[0].split(": ", 1)[-1]
    if chat not in _ESSENTIALS and _error(model_format, chat, rearrange=True) is None:
        if isinstance(error, DroppedInputError):
            message = f"The template has no place for {chat.name}, so we rearrange such chats."
            cost = "None here. Other renderers leave it out without a word."
            yield Finding(
                "rearranged-input",
                "note",
                message,
                example,
                cost,
                "Nothing, unless other renderers use this template too.",
            )
    elif isinstance(error, DroppedInputError):
        yield Finding("dropped-input", severity, f"The template drops {chat.name}.", example, _DROP_COST, _DROP_FIX)
    elif not isinstance(error, RefusedError):
        message, fix = f"The template fails on {chat.name}: {reason}", "Correct the line that the error names."
        yield Finding("render-error", severity, message, example, "Such chats cannot be rendered.", fix)
    elif refusal:
        message, fix = f"The template refuses {chat.name}: {reason}", "Leave it out, or add it to the template."
        yield Finding("refused-input", refusal, message, example, "Such chats raise an error.", fix)
