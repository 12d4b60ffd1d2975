"""The language as transformers sets it up, and what a template may reach from a value."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.filters import _GroupTuple
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Cycler, Joiner
from markupsafe import Markup

from chat_templating.engine import objects
from chat_templating.engine.jsontext import FrozenDict, to_json
from chat_templating.engine.traced import TRACED_TYPES

# Exact types: a subclass from outside can bring any method.
_OPEN_TYPES = frozenset(
    {str, bytes, int, float, bool, list, tuple, dict, set, range, Markup, *TRACED_TYPES, FrozenDict, _GroupTuple}
    | {LoopContext, Cycler, Joiner, objects.Namespace, objects.Macro, objects.DictGlobal}
)


class _GenerationTag(Extension):
    """Parses `{% generation %}` to an `OverlayScope`, a node that no other syntax makes."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.OverlayScope(nodes.Const(None), body, lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return type(obj) in _OPEN_TYPES and super().is_safe_attribute(obj, attr, value)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        if attribute.startswith("_"):
            raise SecurityError(f"access to the private attribute {attribute!r} is not allowed")
        return super().unsafe_undefined(obj, attribute)

    def wrap_str_format(self, value: Any) -> None:
        """Leave `str.format` as it is: every call goes through `calls.call`, which formats safely."""

    def call_filter(
        self,
        name: str,
        value: Any,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        context: Any = None,
        eval_ctx: Any = None,
    ) -> Any:
        """`map` applies filters by name, and they need the same guards as any other."""
        return context.apply_filter(name, (value, *(args or ())), dict(kwargs or {}))


SANDBOX = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
SANDBOX.filters["tojson"] = to_json
SANDBOX.globals.update(
    dict=objects.DictGlobal(),
    namespace=objects.namespace,
    raise_exception=objects.raise_exception,
    strftime_now=objects.strftime_now,
)
