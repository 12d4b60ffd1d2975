"""Spans for a mask from a plain run, which costs half as much as a traced one.

Most templates write each text whole, as it is, trimmed or quoted, and a call's arguments as one piece of JSON. Such
pieces can be found by identity. The masks equal those of a traced run; for any other run, the result is None.
"""

from collections.abc import Sequence
from typing import Any

from chat_templating.engine import Run, to_json
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.fitting import FittedChat
from chat_templating.template.spans import Origin, Rendering, Span

_NAME, _ARGUMENTS = (0, "function", "name"), (0, "function", "arguments")
_MAX_DEPTH = 8
# After this many misses in a row, only one chat in so many is tried.
_MAX_MISSES, _PAUSE = 8, 32


class Backoff:
    """Some templates never suit this lane, and trying it first would then only cost. No mask depends on this."""

    def __init__(self) -> None:
        self._misses = self._pause = 0

    def may_try(self) -> bool:
        self._pause = max(self._pause - 1, 0)
        return not self._pause

    def note(self, has_worked: bool) -> None:
        self._misses = 0 if has_worked else self._misses + 1
        if self._misses >= _MAX_MISSES:
            self._pause = _PAUSE


def locate(run: Run, chat: FittedChat) -> Rendering | None:
    """A rendering with one span for each text, reasoning, call's name and call's arguments."""
    origins = _origins(chat)
    if origins is None:
        return None
    finder = _Finder(origins, run)
    finder.search(run.out, 0, 0)
    if len(finder.spans) != len(origins) or len({span.origin for span in finder.spans}) != len(origins):
        return None
    return Rendering(run.text, finder.spans, None, chat)


def locate_blocks(run: Run, chat: FittedChat) -> Rendering | None:
    """A rendering with no spans, for a template whose `{% generation %}` blocks say what is learned."""
    if chat.has_reasoning:
        reasoning = [message["reasoning_content"] for message in chat.messages if "reasoning_content" in message]
        if not proves_written(run, reasoning, []):
            return None
    return Rendering(run.text, [], run.generated_ranges(), chat)


def _origins(chat: FittedChat) -> dict[int, Origin] | None:
    """By the `id` of the value. None where one object stands in two places, or a message has no simple text."""
    origins, count = {}, 0
    for turn, message in enumerate(chat.messages):
        content = message.get("content")
        if len(message) > 2:
            if reasoning := message.get("reasoning_content"):
                origins[id(reasoning)] = Origin(chat, turn, "reasoning", (), reasoning)
                count += 1
            for call in message.get("tool_calls") or ():
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                origins[id(name)] = Origin(chat, turn, "tool_calls", _NAME, name)
                origins[id(arguments)] = Origin(chat, turn, "tool_calls", _ARGUMENTS, "")
                count += 2
            if not content and "tool_calls" in message:
                continue
        if not isinstance(content, str):
            return None
        origins[id(content)] = Origin(chat, turn, "content", (), content)
        count += 1
    return origins if len(origins) == count else None


class _Finder:
    def __init__(self, origins: dict[int, Origin], run: Run) -> None:
        self._origins = origins
        self._sources = {id(made): sources for made, sources in run.derivations if sources}
        self.spans: list[Span] = []

    def search(self, pieces: Sequence[str], position: int, depth: int) -> None:
        """`pieces` stand one after another in the text, from `position` on."""
        origins, sources_of, spans = self._origins, self._sources, self.spans
        for piece in pieces:
            start, position, key = position, position + len(piece), id(piece)
            if key in origins:
                spans.append(tuple.__new__(Span, (start, position, origins[key], 0, position - start)))
            elif key in sources_of and depth < _MAX_DEPTH:
                self._search_within(piece, sources_of[key], start, depth)

    def _search_within(self, made: str, sources: Sequence[Any], position: int, depth: int) -> None:
        if len(sources) > 1:
            if all(isinstance(source, str) for source in sources) and "".join(sources) == made:
                self.search(sources, position, depth + 1)
            return
        source = sources[0]
        while id(source) not in self._origins and len(earlier := self._sources.get(id(source), ())) == 1:
            source, depth = earlier[0], depth + 1
            if depth > _MAX_DEPTH:
                return
        if (origin := self._origins.get(id(source))) is None:
            return
        is_trimmed = isinstance(source, str) and len(made) <= len(source) and made in source
        is_json = type(source) is dict and made[:1] == "{" and made[-1:] == "}"
        if is_trimmed or is_json:
            self.spans.append(tuple.__new__(Span, (position, position + len(made), origin, 0, len(origin.text))))
        elif isinstance(source, str) and source and made[:1] == '"' and made == to_json(source):
            self.spans.append(Span(position + 1, position + len(made) - 1, origin, 0, len(source)))
