"""Reading the tool calls of a reply.

transformers' own call parsers close a call that was cut off, skip text between its parameters, and end it at a closing
tag inside a string. So the response template finds where the calls start, and they are read strictly here.
"""

import re
from dataclasses import dataclass, field

from chat_templating.replies.call_bodies import Body, Call
from chat_templating.replies.literals import MalformedCall
from chat_templating.replies.markup import MARKER

_BLANK_TO_END = re.compile(r"\s*\Z")


@dataclass
class Calls:
    """What a stretch of calls held. `text` is all that was no valid call, the invalid calls included."""

    valid: list[Call] = field(default_factory=list)
    invalid: list[dict[str, str]] = field(default_factory=list)
    text: str = ""

    def reject(self, text: str, reason: object) -> None:
        self.text += text
        self.invalid.append({"text": text.strip(), "error": f"This is not a valid tool call: {reason}."})


@dataclass(frozen=True)
class CallSyntax:
    """`opening` body `closing`, then `following` body `closing` for each further call, then `ending`."""

    # What shows that calls begin. Where the opening could be prose, this is the opening and the start of a body.
    trigger: str
    distinctive: bool
    opening: re.Pattern[str]
    body: Body
    closing: re.Pattern[str]
    following: re.Pattern[str]
    ending: re.Pattern[str]
    # Where a malformed call ends, if that can be told without risk of reading its arguments as further calls.
    recovery: re.Pattern[str] | None

    def read(self, text: str) -> Calls:
        calls, position = Calls(), 0
        trigger = re.compile(self.trigger)
        while (found := trigger.search(text, position)) and (opened := self.opening.match(text, found.start())):
            calls.text += text[position : found.start()]
            position = self._read_group(text, opened, calls)
        # A lone token after the calls is a stop that the template does not write, such as an end of message.
        if text[position:].strip() and not (calls.valid and MARKER.fullmatch(text[position:].strip())):
            calls.text += text[position:]
        return calls

    def _read_group(self, text: str, opened: re.Match[str], calls: Calls) -> int:
        while True:
            position = self._read_call(text, opened, calls)
            if _BLANK_TO_END.match(text, position):
                return len(text)
            ended, following = self.ending.match(text, position), self.following.match(text, position)
            # Either may be written as nothing at all, and then gives way to the other.
            if ended and (ended[0] or not following):
                return ended.end()
            if following:
                opened = following
            else:
                calls.reject(text[position:], "it is cut off, or does not start as a call does")
                return len(text)

    def _read_call(self, text: str, opened: re.Match[str], calls: Calls) -> int:
        try:
            call, position = self.body.read(text, opened.end())
            closed = self.closing.match(text, position)
            if not closed:
                raise MalformedCall("its end is missing or cut off")
        except MalformedCall as error:
            recovered = self.recovery.search(text, opened.end()) if self.recovery else None
            end = recovered.end() if recovered else len(text)
            calls.reject(text[opened.start() : end], error)
            return end
        calls.valid.append(call._replace(id=call.id or opened.groupdict().get("id") or closed.groupdict().get("id")))
        return closed.end()
