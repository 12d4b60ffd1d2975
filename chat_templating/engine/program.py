"""A compiled template."""

import warnings
from datetime import datetime
from time import monotonic
from traceback import walk_tb
from typing import Any

from jinja2 import TemplateError, TemplateRuntimeError, TemplateSyntaxError, Undefined, nodes
from jinja2.runtime import LoopContext

from chat_templating.engine import calls, idioms, objects, operators, reuse
from chat_templating.engine.analysis.constants import Constants
from chat_templating.engine.analysis.generation import has_enclosed_blocks
from chat_templating.engine.analysis.tree import walk
from chat_templating.engine.compiler.macros import TemplateCompiler
from chat_templating.engine.compiler.writer import Writer
from chat_templating.engine.jsontext import FrozenDict
from chat_templating.engine.kinds import Kinds
from chat_templating.engine.limits import MAX_NAMES, MAX_NESTING, MAX_NODES, MAX_SOURCE_LENGTH
from chat_templating.engine.run import CHECK_INTERVAL, Run
from chat_templating.engine.sandbox import SANDBOX
from chat_templating.engine.traced import Traced
from chat_templating.errors import ChatTemplateError, InvalidTemplateError, LimitError, RefusedError, RenderError

_FILENAME = "<chat template>"
_QUOTED_LENGTH = 160

# All that generated code can name, beside its own constants.
_RUNTIME: dict[str, Any] = {
    "__builtins__": {},
    **{
        item.__name__: item
        for item in (
            *(bool, dict, enumerate, int, isinstance, iter, len, list, range, str, type),
            *(monotonic, LoopContext, Undefined),
            *(calls.apply_filter, calls.apply_test, calls.call, calls.recased, calls.replace, calls.write_call),
            *(idioms.call_range, idioms.dictsort, idioms.keep_identity, idioms.select_equal),
            *(idioms.are_mappings, idioms.spell_boolean, idioms.tojson, idioms.without_brackets),
            *(objects.Macro, objects.Namespace, objects.namespace, TemplateRuntimeError),
            *(objects.attributes_of, objects.check_attribute_name),
            *(operators.add, operators.concat, operators.modulo, operators.multiply, operators.power),
            *(FrozenDict, reuse.reuse),
            *(operators.escaped, operators.items_of, operators.text),
        )
    },
    "get_attribute": SANDBOX.getattr,
    "get_item": SANDBOX.getitem,
    "PLAIN_TEXT": (str, Traced),
    "LOOP_BODY": objects.Signature("loop", ("items", "depth"), absent=(None, None)),
    "NO_PREVIOUS_ITEM": Undefined("there is no previous item"),
    "NO_NEXT_ITEM": Undefined("there is no next item"),
}


def _check_size(tree: nodes.Template) -> None:
    """Compiling has no clock, and jinja2's analysis of scopes copies every name at every `if`."""
    found = list(walk(tree.body))
    names = {node.name for node in found if isinstance(node, (nodes.Name, nodes.Macro))}
    if len(found) > MAX_NODES or len(names) > MAX_NAMES:
        raise LimitError(f"The template is over the limit of {MAX_NODES:,} elements or of {MAX_NAMES} variable names")


class Program:
    def __init__(self, source: str, declared: Kinds | None = None) -> None:
        """`declared` is what every run's variables will be. That is not checked, which makes the program faster."""
        if len(source) > MAX_SOURCE_LENGTH:
            raise LimitError(f"The template has {len(source):,} characters; the limit is {MAX_SOURCE_LENGTH:,}.")
        self.source = source
        writer = Writer(declared or {})
        try:
            tree = SANDBOX.parse(source)
            _check_size(tree)
            TemplateCompiler(writer, tree)
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                code = compile(writer.source(), _FILENAME, "exec")
        except TemplateSyntaxError as error:
            raise InvalidTemplateError(f"The template is broken: {error.message}{self._at(error.lineno)}") from None
        except LimitError as error:
            raise LimitError(f"{error}{self._at(writer.template_line)}") from None
        except (RecursionError, MemoryError):
            raise LimitError(f"The template nests deeper than the limit of {MAX_NESTING}.") from None
        except (SyntaxError, ValueError) as error:
            raise InvalidTemplateError(f"The template is broken: {getattr(error, 'msg', error)}.") from None
        namespace = _RUNTIME | writer.constants
        exec(code, namespace)
        self._render = namespace["render"]
        self._template_lines = writer.template_lines
        self.variables = frozenset(writer.inputs)
        self._names = list(writer.inputs)
        # Where `bind` puts each variable.
        self.positions = {name: position for position, name in enumerate(self._names)}
        self._defaults = [SANDBOX.globals.get(name, Undefined(name=name)) for name in self._names]
        self.constants = Constants(tree)
        # Whether `Run.generated_ranges` holds.
        self.has_plain_blocks = self.constants.has_generation_blocks and not has_enclosed_blocks(tree)

    def run(self, variables: dict[str, Any], tracing: bool = False, now: datetime | None = None) -> Run:
        """Render. `variables` hold plain data only; with `tracing`, the origins of `Traced` strings are followed."""
        return self.run_bound(self.bind(variables), tracing, now)

    def bind(self, variables: dict[str, Any]) -> list[Any]:
        """A value for each name that the template reads. Callers who change few variables keep this."""
        return list(map(variables.get, self._names, self._defaults))

    def run_bound(self, values: list[Any], tracing: bool, now: datetime | None) -> Run:
        run = Run()
        run.values = values
        run.tracing = tracing
        run.now = now
        run.deadline = monotonic() + CHECK_INTERVAL
        out: list[str] = []
        run.out = out
        run.derivations = []
        try:
            self._render(run, values, out)
            run.text = run.concatenate(out)
        except Exception as error:
            out.clear()
            run.derivations.clear()
            raise self._explain(error) from None
        return run

    def _explain(self, error: Exception) -> ChatTemplateError:
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILENAME]
        where = self._at(self._template_lines[lines[-1] - 1]) if lines else "."
        error.__traceback__ = None
        if isinstance(error, LimitError):
            return LimitError(f"{error}{where}")
        if isinstance(error, (RecursionError, MemoryError)):
            return LimitError(f"The template went past the limit on nesting or memory{where}")
        if type(error) is TemplateError:
            return RefusedError(f"The template refused this input: {error}{where}")
        return RenderError(f"The template failed: {type(error).__name__}: {error}{where}")

    def _at(self, line: int) -> str:
        lines = self.source.replace("\r\n", "\n").split("\n")
        text = lines[min(line, len(lines)) - 1].strip()
        if len(text) > _QUOTED_LENGTH:
            text = text[:_QUOTED_LENGTH] + "..."
        return f"\n  line {line}: {text}"
