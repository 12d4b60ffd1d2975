"""What `inspect` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

from chat_templating.analysis.inspection import page, terminal
from chat_templating.analysis.inspection.tokens import Token


@dataclass(frozen=True, repr=False)
class Inspection:
    """Prints as a table, and shows as coloured tokens in a notebook.

    `rearranged` has a sentence for each change that the chat needed for this template. `has_sources` is false for a
    row of ids, whose tokens do not say where they came from.
    """

    name: str
    text: str
    tokens: list[Token]
    rearranged: list[str] = field(default_factory=list)
    has_sources: bool = True

    def summary(self) -> str:
        """How many tokens there are, and how many of them are control tokens and learned."""
        control, learned = sum(t.control for t in self.tokens), sum(t.learned for t in self.tokens)
        return f"{len(self.tokens):,} tokens, {control:,} control, {learned:,} learned"

    def to_dict(self) -> dict[str, Any]:
        """Every field, ready for JSON."""
        return asdict(self)

    def to_html(self) -> str:
        """One page that needs no other file and runs no script."""
        return self._html(whole_page=True)

    def table(self, colour: bool = False) -> str:
        """One row per token, for a terminal."""
        return "\n".join([*terminal.table(self.tokens, self.has_sources, colour), *self._last_lines()])

    def runs(self, colour: bool = False) -> str:
        """The text in its own lines, for a terminal, with what is learned between ⟦ and ⟧."""
        return "\n".join([terminal.runs(self.tokens, colour), *self._last_lines()])

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self._html(whole_page=False)

    def _html(self, whole_page: bool) -> str:
        return page.html(self.name, self.summary(), self.rearranged, self.tokens, self.has_sources, whole_page)

    def _last_lines(self) -> list[str]:
        return [*map(terminal.rearrangement, self.rearranged), self.summary()]
