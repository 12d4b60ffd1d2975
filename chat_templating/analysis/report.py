"""The result of verifying a contract, or of comparing two formats."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Difference:
    """`key` is the contract's key. For a conversation, `expected` and `found` show the token at `position`."""

    key: str
    expected: str
    found: str
    cause: str
    position: int | None = None
    conversations: list[str] = field(default_factory=list)

    def lines(self, labels: tuple[str, str]) -> list[str]:
        heading = self.key
        if self.conversations:
            more = len(self.conversations) - 1
            heading += f': "{self.conversations[0]}"' + (
                f", token {self.position}" if self.position is not None else ""
            )
            heading += f" (alike in {more} more)" if more else ""
        rows = (
            (labels[0], self.expected),
            (labels[1], self.found),
            ("cause", self.cause.replace("\n", "\n" + " " * 12)),
        )
        return [heading, *(f"  {label + ':':<10}{text}" for label, text in rows)]


@dataclass
class Report:
    """`notes` are changes that leave the tokens as they were, and checks that could not be made."""

    name: str
    differences: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    labels: tuple[str, str] = ("expected", "found")

    @property
    def ok(self) -> bool:
        return not self.differences

    def to_dict(self) -> dict[str, Any]:
        differences = [asdict(difference) for difference in self.differences]
        return {"name": self.name, "ok": self.ok, "differences": differences, "notes": self.notes}

    def __str__(self) -> str:
        verdict = "no differences" if self.ok else counted(len(self.differences), "difference")
        lines = [line for difference in self.differences for line in difference.lines(self.labels)]
        lines += [f"note: {note}" for note in self.notes]
        return "\n  ".join([f"{self.name}: {verdict}", *lines])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
