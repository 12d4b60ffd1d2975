"""The Python source being written for a template.

Nothing that the template spells becomes source: its strings and numbers are constants in the function's globals, and
its variables get numbered names.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.idtracking import VAR_LOAD_ALIAS, VAR_LOAD_RESOLVE, VAR_LOAD_UNDEFINED, Symbols

from chat_templating.engine.kinds import Kinds

# Joining stops here, so that compiling stays linear.
_LONG_TEXT, _MANY_PIECES = 1000, 16


@dataclass(frozen=True)
class Scope:
    # jinja2's own analysis of which names a scope binds, so that the scoping rules are exactly its rules.
    symbols: Symbols
    # Under an `if`, an unknown filter is an error only when reached.
    conditional: bool = False
    loops: int = 0
    # The variable that holds where the outermost open capture in this loop began, which `break` must discard.
    capture: str | None = None
    # A Python expression for whether output is escaped; empty where it never is.
    autoescape: str = ""

    def inner(self, node: nodes.Node, **options: Any) -> "Scope":
        symbols = Symbols(self.symbols)
        symbols.analyze_node(node, **options)
        return replace(self, symbols=symbols, conditional=False)


class Writer:
    def __init__(self, declared: Kinds) -> None:
        """`declared` is what the caller promises of its variables."""
        self._declared = declared
        # What is known of each local at the line that is being written.
        self.kinds: Kinds = {}
        self.lines: list[str] = []
        self.template_lines: list[int] = []
        self.constants: dict[str, Any] = {}
        # Each name that the template takes from its caller, and the local that holds what was given.
        self.inputs: dict[str, str] = {}
        self.template_line = 1
        self._indent = 0
        # What the latest output wrote, and the line count and indentation after it.
        self._last_pieces: list[str] = []
        self._after_last_output: tuple[int, int] | None = None
        self._numbers = count()
        self._strings: dict[str, str] = {}
        self._variables: dict[str, str] = {}

    def line(self, source: str) -> None:
        self.lines.append(" " * self._indent + source)
        self.template_lines.append(self.template_line)

    def complete(self, index: int, source: str) -> None:
        """Add to the end of a line that could not be finished when it was written."""
        self.lines[index] += source

    def output(self, pieces: list[str]) -> None:
        """Write expressions to the output, in one line with those before them if only one of the two can fail."""
        if self._after_last_output == (len(self.lines), self._indent) and len(self._last_pieces) < _MANY_PIECES:
            if all(map(str.isidentifier, pieces)):
                self._write(self._last_pieces + pieces, self._take_back_line())
                return
            if all(map(self._is_text, self._last_pieces)):
                self._take_back_line()
                pieces = self._last_pieces + pieces
        self._write(pieces, self.template_line)

    def _take_back_line(self) -> int:
        self.lines.pop()
        return self.template_lines.pop()

    def _write(self, pieces: list[str], template_line: int) -> None:
        merged: list[str] = []
        for piece in pieces:
            if merged and self._is_text(merged[-1]) and self._is_text(piece):
                piece = self.constant(self.constants[merged[-1]] + self.constants[piece])
                merged.pop()
            merged.append(piece)
        self.line(f"out.append({merged[0]})" if len(merged) == 1 else f"out.extend(({', '.join(merged)}))")
        self.template_lines[-1] = template_line
        self._last_pieces, self._after_last_output = merged, (len(self.lines), self._indent)

    def _is_text(self, source: str) -> bool:
        return type(self.constants.get(source)) is str and len(self.constants[source]) < _LONG_TEXT

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._indent += 1
        written = len(self.lines)
        yield
        if len(self.lines) == written:
            self.line("pass")
        self._indent -= 1

    @contextmanager
    def function(self, header: str) -> Iterator[None]:
        """It reads the locals around it when it is called, by which time they may hold anything."""
        outer, self.kinds = self.kinds, {}
        with self.block(f"def {header}"):
            yield
        self.kinds = outer

    def temporary(self) -> str:
        return f"t{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        if type(value) is str and value in self._strings:
            return self._strings[value]
        name = f"k{next(self._numbers)}"
        self.constants[name] = value
        if type(value) is str:
            self._strings[value] = name
        return name

    def variable(self, scope: Scope, name: str) -> str:
        return self._local(scope.symbols.ref(name))

    def variables_of(self, names: Collection[str], scope: Scope) -> set[str]:
        """Each local from which code below `scope` could take a value for one of these names."""
        found = {self._local(reference) for name in names if (reference := scope.symbols.find_ref(name))}
        return found | {self.inputs[name] for name in names if name in self.inputs}

    def enter(self, scope: Scope) -> None:
        """Give each name that the scope binds its starting value."""
        for name, reference in scope.symbols.refs.items():
            action, source = scope.symbols.loads[reference]
            local, kind = self._local(reference), None
            if action == VAR_LOAD_RESOLVE:
                given, kind = self.inputs.setdefault(name, f"a{len(self.inputs)}"), self._declared.get(name)
                self.line(f"{local} = {given}")
            elif action == VAR_LOAD_ALIAS:
                kind = self.kinds.get(self._local(source))
                self.line(f"{local} = {self._local(source)}")
            elif action == VAR_LOAD_UNDEFINED:
                self.line(f"{local} = {self.constant(Undefined(name=name))}")
            self.kinds[local] = kind

    def source(self) -> str:
        """The second line takes the caller's values apart, and can be written only now."""
        return "\n".join([self.lines[0], f" [{', '.join(self.inputs.values())}] = values", *self.lines[2:]])

    def _local(self, reference: str) -> str:
        return self._variables.setdefault(reference, f"v{len(self._variables)}")
