"""What becomes of a row that is longer than the maximum length."""

from dataclasses import dataclass

from chat_templating.encoding.batching import Row, cut
from chat_templating.errors import ChatTemplateError
from chat_templating.training.table import Outcome, TrainingRow

TOO_LONG = ("cut", "drop", "error")


@dataclass(frozen=True)
class LengthLimit:
    max_length: int | None
    too_long: str
    side: str
    """The side that is cut: "left" or "right"."""

    def __post_init__(self) -> None:
        if self.max_length is not None and self.max_length < 1:
            raise ChatTemplateError(f"The maximum length must be at least 1, not {self.max_length}.")
        if self.too_long not in TOO_LONG:
            raise ChatTemplateError(f"--too-long is {self.too_long!r}. It must be one of {', '.join(TOO_LONG)}.")
        if self.too_long != "cut" and self.max_length is None:
            raise ChatTemplateError(f"--too-long {self.too_long} needs --max-length, which says what is too long.")

    def apply(self, outcome: Outcome) -> None:
        limit = self.max_length
        if limit is None or (longest := max(map(_length, outcome.rows))) <= limit:
            return
        if self.too_long == "error":
            raise ChatTemplateError(
                f"The row has {longest:,} tokens, and the maximum length is {limit:,}. "
                "Raise --max-length, or use --too-long cut or --too-long drop."
            )
        if self.too_long == "drop":
            outcome.rows = [row for row in outcome.rows if _length(row) <= limit]
            outcome.counted.add("rows_too_long")
            return
        # Of a chat that was split, the replies past the limit go, as they would from one long row.
        reached = [row for row in outcome.rows if self._keeps_something_learned(row[0], limit)]
        outcome.rows = reached or outcome.rows
        outcome.counted.add("rows_cut")
        for row in outcome.rows:
            for sequence in row:
                if self._is_cut_inside_a_reply(sequence, limit):
                    outcome.counted.add("rows_cut_inside_reply")
                cut(sequence, limit, self.side)
            if len(row) > 1 and row[0].ids == row[1].ids:
                raise ChatTemplateError(
                    f"Cut to {limit:,} tokens, the chosen and the rejected chat are equal. "
                    "Raise --max-length, or use --too-long drop."
                )

    def _place_of_cut(self, sequence: Row, limit: int) -> int:
        return len(sequence.ids) - limit if self.side == "left" else limit

    def _keeps_something_learned(self, sequence: Row, limit: int) -> bool:
        place = self._place_of_cut(sequence, limit)
        return sequence.learned[-1][1] > place if self.side == "left" else sequence.learned[0][0] < place

    def _is_cut_inside_a_reply(self, sequence: Row, limit: int) -> bool:
        place = self._place_of_cut(sequence, limit)
        return any(start < place < end for start, end in sequence.learned)


def _length(row: TrainingRow) -> int:
    return max(len(sequence.ids) for sequence in row)
