"""Ending a reply's text at its first stop."""

import functools
from collections.abc import Mapping

from chat_templating.replies.parsing.cursor import Literals, Pattern

_literals = functools.lru_cache(256)(Literals)


class StopFinder:
    """Passes text on up to a stop, and holds back what may be the start of one."""

    def __init__(self, stops: tuple[str, ...], inner_stops: Mapping[str, Pattern]) -> None:
        """After one of `inner_stops` the reply goes on, if its pattern follows."""
        self._stops, self._inner_stops = _literals(stops), inner_stops
        self._held = ""
        self.found: str | None = None

    def cut(self, text: str, is_last: bool = False) -> str:
        text, at = self._held + text, 0
        search = self._stops.search if is_last else self._stops.search_growing
        while stop := search(text, at):
            goes_on = self._inner_stops.get(stop[0])
            if stop.lastgroup or (goes_on and not is_last and goes_on.is_undecided(text, stop.end())):
                self._held = text[stop.start() :]
                return text[: stop.start()]
            if not goes_on or not goes_on.match(text, stop.end()):
                self.found = stop[0]
                return text[: stop.start()]
            at = stop.end()
        self._held = ""
        return text
