"""One execution of a template: what it wrote, and what it has used up."""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from time import monotonic, thread_time
from typing import Any

from chat_templating.engine import limits
from chat_templating.engine.traced import Stretch, Traced, as_generated, stretches_of, traced, with_stretches
from chat_templating.errors import LimitError

CHECK_INTERVAL = 0.01
# Up to this many pieces of allowed size are cheaper to join first and measure afterwards.
_FEW_PIECES = 32


class Run:
    """Made by `Program.run_bound`, which fills in the annotated attributes: a constructor would cost every call."""

    values: list[Any]
    tracing: bool
    now: datetime | None
    deadline: float
    # The output, in pieces. Macros and blocks write here too, and take their pieces out again.
    out: list[str]
    # Pairs of a string that was made and the values that it holds in full.
    derivations: list[tuple[str, Sequence[Any]]]
    text: str

    # Whether text was changed in the middle, so that the output may hold what no input did.
    rewrote = False
    # The derivation of the latest text that `reuse.py` wrote again.
    reused: tuple[str, Sequence[Any]] | None = None
    depth = 0
    # The latest sums of lists and their sizes, by `id`, which saves measuring a growing list again at each step.
    sums: dict[int, tuple[Any, int]] | None = None
    _allowance: limits.Allowance | None = None
    _generation_blocks = 0
    # In a plain run, the first piece of each `{% generation %}` block and the piece after its last.
    _blocks: list[tuple[int, int]] | None = None
    _started: float | None = None

    @classmethod
    def of_one(cls, derivation: tuple[str, Sequence[Any]]) -> "Run":
        """As if nothing but this string had been written."""
        run = cls()
        run.text = derivation[0]
        run.out, run.derivations = [run.text], [derivation]
        return run

    @property
    def allowance(self) -> limits.Allowance:
        if self._allowance is None:
            self._allowance = limits.allowance_for(self.values)
        return self._allowance

    def check_time(self) -> None:
        """Called once the wall clock passes `deadline`. Only processor time counts, so a busy machine is no fault."""
        seconds = self.allowance.seconds
        if self._started is None:
            self._started = thread_time()
        elif thread_time() - self._started > seconds:
            raise LimitError(f"The template worked for more than its limit of {seconds:.1f} s")
        self.allow((len(self.out) + len(self._blocks or ()) * limits.ITEM_SIZE) * 2)
        kept_size = sum([len(made) for made, _ in self.derivations]) + limits.ITEM_SIZE * len(self.derivations)
        if kept_size > self.allowance.size:
            # They keep every intermediate string alive. Without them, less is proved and nothing is wrong.
            self.derivations.clear()
        self.deadline = monotonic() + CHECK_INTERVAL

    def tick(self) -> None:
        if monotonic() > self.deadline:
            self.check_time()

    def descend(self) -> None:
        """Enter a macro. Whoever calls this lowers `depth` again afterwards."""
        self.depth += 1
        if self.depth > limits.MAX_CALL_DEPTH:
            raise LimitError(f"The template's macro calls nest deeper than the limit of {limits.MAX_CALL_DEPTH}")

    def allow(self, size: int) -> None:
        if size > limits.BASE_SIZE and size > self.allowance.size:
            raise LimitError(f"The template made a value larger than its limit of {self.allowance.size:,} characters")

    def size_of(self, value: Any) -> int:
        size = limits.size_of(value, limits.BASE_SIZE)
        return limits.size_of(value, self.allowance.size) if size > limits.BASE_SIZE else size

    def checked(self, value: Any) -> Any:
        """Measure a new list or mapping: sharing lets a few steps build one that takes years to print or compare."""
        self.allow(self.size_of(value))
        return value

    def derived(self, made: str, source: Any) -> str:
        """Note that `made` holds all of `source`. Returns the string to go on with, which has an identity."""
        if (len(made) < 2 or type(source) is bool) and type(made) is str:
            made = traced(made, None)
        self.derivations.append((made, (source,)))
        return made

    def concatenate(self, pieces: Sequence[str]) -> str:
        if len(pieces) > _FEW_PIECES:
            self.allow(sum(map(len, pieces)))
        text = "".join(pieces)
        if len(text) > limits.BASE_SIZE:
            self.allow(len(text))
        return text

    def join(self, pieces: Sequence[str]) -> str:
        text = self.concatenate(pieces)
        if self.tracing:
            text = with_stretches(text, stretches_of(pieces))
        if len(pieces) != 1 or text is not pieces[0]:
            self.derivations.append((text, pieces))
        return text

    def capture(self, mark: int) -> str:
        """Take what was written since `mark` out of the output."""
        pieces = self.out[mark:]
        del self.out[mark:]
        return pieces[0] if len(pieces) == 1 and type(pieces[0]) in (str, Traced) else self.join(pieces)

    def mark_generated(self, mark: int) -> None:
        """What was written since `mark` is a `{% generation %}` block."""
        if not self.tracing:
            if self._blocks is None:
                self._blocks = []
            self._blocks.append((mark, len(self.out)))
            return
        pieces = self.out[mark:]
        self._generation_blocks += 1
        text = as_generated(self.concatenate(pieces), pieces, self._generation_blocks)
        self.out[mark:] = (text,)
        self.derivations.append((text, pieces))

    def generated_ranges(self) -> list[tuple[int, int]]:
        """Where in `text` each block stands that wrote any. Only for a plain run of a program with plain blocks."""
        starts = [0, *accumulate(map(len, self.out))]
        return [(starts[first], starts[last]) for first, last in self._blocks or () if starts[first] < starts[last]]

    def stretches(self) -> list[Stretch]:
        """Where each part of `text` came from. Only for a run that was tracing."""
        return stretches_of(self.out)

    def written(self, first_piece: int = 0, first_derivation: int = 0) -> tuple[list[Any], set[int]]:
        """Each object that is certainly in the output in full, give or take white space, and the `id` of each."""
        written: list[Any] = self.out[first_piece:]
        ids = set(map(id, written))
        for made, sources in reversed(self.derivations[first_derivation:]):
            if id(made) in ids and has_identity(made):
                written += sources
                ids.update(map(id, sources))
        return written, ids


def has_identity(text: str) -> bool:
    """Python shares the shortest strings, so finding one in the output proves nothing."""
    return len(text) > 1 or type(text) is not str
