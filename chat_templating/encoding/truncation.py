"""Making a prompt fit, without losing its system messages, its last question or its generation prompt."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Message

_OPENING = re.compile(r"\s*<([^<>\s]{1,64})>\n?")


class NoRoomError(ChatTemplateError):
    """Even with no text in its last turn, the prompt is too long."""


def truncate_prompt(
    messages: Sequence[Message],
    length_of: Callable[[list[Message]], int],
    max_length: int,
    keep_end: bool = False,
    prefill: bool = False,
) -> list[Message]:
    """Drop the oldest whole turns, then shorten the longest texts, until the prompt has at most `max_length` tokens.

    System messages are shortened last, and then share the room with the other texts.
    A text keeps its start, or its end with `keep_end`. A `prefill` always keeps its end, which the model continues.
    """
    roles = [message.role for message in messages]
    starts = _turn_starts(roles)
    last_user = max((index for index, role in enumerate(roles) if role == "user"), default=None)

    def from_start(start: int) -> list[Message]:
        kept = [index for index in range(start) if roles[index] == "system" or index == last_user]
        return [*(messages[index] for index in kept), *messages[start:]]

    count = _most_that_fit(len(starts), lambda count: length_of(from_start(starts[-count])) <= max_length)
    if count:
        return from_start(starts[-count])
    fewest = from_start(starts[-1])

    def shortened(limit: int, spares_system: bool) -> list[Message]:
        return [
            message
            if spares_system and message.role == "system"
            else _shorten(message, limit, keep_end or (prefill and index == len(fewest) - 1))
            for index, message in enumerate(fewest)
        ]

    def longest_that_fits(spares_system: bool) -> int:
        longest = max(len(text) for message in fewest for text in ["", *_texts(message)])
        return _most_that_fit(
            longest, lambda limit: length_of(shortened(limit, spares_system)) <= max_length, max_length
        )

    for spares_system in (True, False):
        if limit := longest_that_fits(spares_system):
            return shortened(limit, spares_system)
    # Arguments are never shortened, since a cut value would be another call.
    calls = "".join(f", the call {call.path}" for message in fewest for call in message.calls[:3])
    raise NoRoomError(
        f"max_length={max_length} leaves no room for the messages: the role markers, tools{calls} and generation "
        f"prompt take {length_of(shortened(0, spares_system=False))} tokens. Raise max_length."
    )


def _turn_starts(roles: list[str]) -> list[int]:
    """Where the kept part may begin: at a user's turn, or, after the last one, at a later round of tool use."""
    users = [index for index, role in enumerate(roles) if role == "user"]
    rounds = range(users[-1] + 2, len(roles)) if users else ()
    return sorted({0, *users, *(index for index in rounds if roles[index - 1 : index + 1] == ["tool", "assistant"])})


def _most_that_fit(most: int, fits: Callable[[int], bool], first_guess: int = 1) -> int:
    """The largest count up to `most` that fits, or 0. Counting up keeps the work in step with what is kept."""
    low, high = 0, max(min(first_guess, most), 1)
    while high <= most and fits(high):
        low, high = high, high * 2
    return low + bisect_left(range(low + 1, min(high, most + 1)), True, key=lambda count: not fits(count))


def _texts(message: Message) -> list[str]:
    content = message.content
    values = [part.text for part in content] if isinstance(content, list) else [content]
    return [value for value in (*values, message.reasoning) if isinstance(value, str)]


def _end_of(text: str, limit: int) -> str:
    """Without the marker that opens it, unfinished reasoning would pass for the answer."""
    start = max(len(text) - limit, 0)
    opening = _OPENING.match(text)
    if not opening or f"</{opening[1]}>" in text[: start + len(opening[1]) + 2]:
        return text[start:]
    return opening[0] + text[max(start, opening.end()) :]


def _shorten(message: Message, limit: int, keep_end: bool) -> Message:
    def cut(text: str) -> str:
        return _end_of(text, limit) if keep_end else text[:limit]

    content = message.content
    if isinstance(content, str):
        content = cut(content)
    elif isinstance(content, list):
        content = [replace(part, text=cut(part.text)) for part in content]
    return replace(message, content=content, reasoning=message.reasoning and cut(message.reasoning))
