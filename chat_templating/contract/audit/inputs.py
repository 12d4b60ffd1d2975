"""Rules about the input that a template drops, refuses or fails on."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.contract.audit.findings import Example, Finding, Severity
from chat_templating.contract.subject import Subject
from chat_templating.errors import ChatTemplateError, DroppedInputError, LimitError, RefusedError
from chat_templating.template import samples as chats
from chat_templating.template.adapt import REASONING_FIELDS
from chat_templating.template.samples import ANSWER, QUESTION, SYSTEM, TOOLS, WEATHER_QUESTION, Chat

_DROP_COST = "Other renderers leave it out without a word, so the model never sees it. Ours raises an error."
_DROP_FIX = "Write it in the template, or call raise_exception() so that callers find out."

_ESSENTIALS = [
    Chat("a user message", [QUESTION], True),
    Chat("an assistant message", [QUESTION, ANSWER]),
    Chat("part of a second turn", chats.TWO_TURNS),
]
_SYSTEM = Chat("the system message", [SYSTEM, QUESTION], True)
_MORE_SYSTEM = [
    Chat("the system message of a chat that ends with a reply", [SYSTEM, QUESTION, ANSWER]),
    Chat("a system message that is not the first message", [QUESTION, ANSWER, SYSTEM, chats.FOLLOW_UP], True),
]
_TOOL_BASICS = [
    Chat("tools", [WEATHER_QUESTION], True, TOOLS),
    Chat("tool calls", [WEATHER_QUESTION, chats.TOOL_CALL]),
    Chat("tool results", [WEATHER_QUESTION, chats.TOOL_CALL, chats.TOOL_RESULT], True),
]
_MORE_CALLS = [
    Chat("a second tool call in one message", [WEATHER_QUESTION, chats.TWO_TOOL_CALLS]),
    Chat("text beside a tool call", [WEATHER_QUESTION, {**chats.TOOL_CALL, "content": "Let me look."}]),
]
_REASONING = Chat("the last reply's reasoning", [QUESTION, chats.REASONED_ANSWER])
_DOCUMENTS = Chat("documents", [QUESTION], True, documents=chats.DOCUMENTS)


def essentials(subject: Subject) -> Finding | None:
    """The first of the plainest chats that does not come out whole."""
    return next((finding for chat in _ESSENTIALS for finding in _try(subject, chat, "error", "error")), None)


def system_messages(subject: Subject) -> Iterator[Finding]:
    findings = list(_try(subject, _SYSTEM, "error"))
    yield from findings
    for chat in [] if findings else _MORE_SYSTEM:
        yield from _try(subject, chat, "warning", refusal=None)


def optional_fields(subject: Subject) -> Iterator[Finding]:
    """Half of a feature is a fault. A template that has none of it gets one note."""
    template = subject.template_for()
    takes_tools = _error(subject, _TOOL_BASICS[0]) is None
    basics, more = ([replace(c, tools=TOOLS) if takes_tools else c for c in own] for own in (_TOOL_BASICS, _MORE_CALLS))
    takes_calls = _error(subject, basics[1]) is None
    lacking = [chat for chat in basics if not (takes_tools or takes_calls) and _error(subject, chat)]
    if takes_tools or takes_calls:
        # A result needs a call before it, whose loss has been reported by then.
        lenient = subject.text(basics[2], allow_dropped=True)
        loses_results = takes_calls or (lenient is not None and chats.TOOL_RESULT["content"] not in lenient)
        for chat in basics[: 3 if loses_results else 2] + more * takes_calls:
            yield from _try(subject, chat, "warning")
    if any(map(template.profile.mentions, REASONING_FIELDS)):
        yield from _try(subject, _REASONING, "warning")
    elif _error(subject, _REASONING):
        lacking.append(replace(_REASONING, name="reasoning_content"))
    if "documents" in template.variables:
        yield from _try(subject, _DOCUMENTS, "warning")
    if lacking:
        message = f"The template has no place for {', '.join(chat.name for chat in lacking)}."
        fix = "Nothing, unless the model is meant to use them."
        yield Finding("unsupported-input", "note", message, Example.of(subject, lacking[0]), _DROP_COST, fix)


def _error(subject: Subject, chat: Chat) -> ChatTemplateError | None:
    try:
        subject.trace(chat)
    except LimitError:
        raise
    except ChatTemplateError as error:
        return error
    return None


def _try(subject: Subject, chat: Chat, severity: Severity, refusal: Severity | None = "note") -> Iterator[Finding]:
    """A refusal is at least not silent, so it has a severity of its own."""
    if (error := _error(subject, chat)) is None:
        return
    example, reason = Example.of(subject, chat), str(error).partition("\n")[0].split(": ", 1)[-1]
    if isinstance(error, DroppedInputError):
        yield Finding("dropped-input", severity, f"The template drops {chat.name}.", example, _DROP_COST, _DROP_FIX)
    elif not isinstance(error, RefusedError):
        message, fix = f"The template fails on {chat.name}: {reason}", "Correct the line that the error names."
        yield Finding("render-error", severity, message, example, "Such chats cannot be rendered.", fix)
    elif refusal:
        message, fix = f"The template refuses {chat.name}: {reason}", "Leave it out, or add it to the template."
        yield Finding("refused-input", refusal, message, example, "Such chats raise an error.", fix)
