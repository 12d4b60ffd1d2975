"""Filters, tests and calls to Python expressions: the common ones inline, and the rest through `calls.py`."""

from typing import Any

from jinja2 import TemplateAssertionError, nodes

from chat_templating.engine.analysis.macros import absent_arguments, bound_arguments, direct_macros
from chat_templating.engine.analysis.tree import is_name, is_namespace_call, is_positional
from chat_templating.engine.calls import RECASES
from chat_templating.engine.compiler.expressions import Code, ExpressionCompiler
from chat_templating.engine.compiler.writer import Scope, Writer
from chat_templating.engine.jsontext import JsonWriter, json_writer
from chat_templating.engine.kinds import Record
from chat_templating.engine.sandbox import SANDBOX

_SHORT = 64
_TESTS = {
    "defined": "(type({}) is not Undefined)",
    "undefined": "(type({}) is Undefined)",
    "none": "({} is None)",
    "true": "({} is True)",
    "false": "({} is False)",
    "string": "isinstance({}, str)",
    "mapping": "isinstance({}, dict)",
    "boolean": "(type({}) is bool)",
}
_RESULTS_OF_METHODS = {"startswith": bool, "endswith": bool, "split": list}
_TRUE_OF_TEXT = frozenset({"defined", "string"})
_SAME_FOR_NONE_AND_UNDEFINED = frozenset({"true", "false", "string", "mapping", "boolean"})


def _is_short_text(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Const) and isinstance(node.value, str) and len(node.value) <= _SHORT


def _selects_equal(node: nodes.Filter) -> bool:
    if node.name != "selectattr" or len(node.args) != 3 or not all(map(_is_short_text, node.args)):
        return False
    key, test, _ = (argument.as_const() for argument in node.args)
    # A key with dots or digits is a path.
    return key.isidentifier() and test in ("equalto", "eq", "==")


def _constant_json_writer(node: nodes.Filter) -> JsonWriter | None:
    """For a `tojson` whose arguments are constants that cannot make its result much larger."""
    given = {str(keyword.key): getattr(keyword.value, "value", keyword) for keyword in node.kwargs}
    indent = given.pop("indent", None)
    if node.args or node.dyn_args or node.dyn_kwargs or not given.keys() <= {"ensure_ascii", "sort_keys"}:
        return None
    if not all(type(flag) is bool for flag in given.values()):
        return None
    return json_writer(indent=indent, **given) if indent is None or (type(indent) is int and 0 < indent <= 8) else None


class InvocationCompiler(ExpressionCompiler):
    def __init__(self, writer: Writer, tree: nodes.Template) -> None:
        super().__init__(writer, tree)
        self.direct_macros = direct_macros(tree)
        self.absent_arguments = {name: absent_arguments(macro) for name, macro in self.direct_macros.items()}

    def direct_call(self, node: nodes.Call, scope: Scope) -> str | None:
        """Source that writes a macro's text to the output, if this calls a macro that needs no object."""
        if not isinstance(node.node, nodes.Name) or node.node.name not in self.direct_macros:
            return None
        name = node.node.name
        bound = zip(bound_arguments(self.direct_macros[name], node) or (), self.absent_arguments[name], strict=False)
        arguments = [self.source(given, scope) if given else self.writer.constant(absent) for given, absent in bound]
        return f"{self.writer.variable(scope, name)}({', '.join(arguments)})"

    def compared(self, node: nodes.Expr, scope: Scope) -> str:
        """Text that changes case only to be compared never reaches the output, so it needs no record."""
        if not isinstance(node, nodes.Filter) or node.name not in ("upper", "lower"):
            return super().compared(node, scope)
        if node.node is None or node.args or not is_positional(node):
            return super().compared(node, scope)
        with self.nested():
            first, held = self.hold(self.source(node.node, scope))
        general = f"apply_filter(run, {self.writer.constant(node.name)}, ({held},), {{}})"
        return self.step(Code(f"({held}.{node.name}() if {self.is_text(first)} else {general})")).source

    def arguments(
        self, node: nodes.Call | nodes.Filter | nodes.Test, scope: Scope, first: str = "", **extra: str
    ) -> str:
        """A tuple and a dict of the call's arguments."""
        args = [first] if first else []
        args += [self.source(argument, scope) for argument in node.args]
        if node.dyn_args is not None:
            args.append(f"*items_of(run, {self.source(node.dyn_args, scope)})")
        named = {keyword.key: self.source(keyword.value, scope) for keyword in node.kwargs} | extra
        kwargs = [f"{self.writer.constant(key)}: {value}" for key, value in named.items()]
        if node.dyn_kwargs is not None:
            kwargs.append(f"**{self.source(node.dyn_kwargs, scope)}")
        return f"({''.join(f'{argument}, ' for argument in args)}), {{{', '.join(kwargs)}}}"

    def visit_Test(self, node: nodes.Test, scope: Scope) -> Code:
        self._require(node, "test", SANDBOX.tests, scope)
        if is_positional(node) and not node.args and node.name in _TESTS:
            tested = self.compile(node.node, scope, lenient=node.name in _SAME_FOR_NONE_AND_UNDEFINED)
            if tested.kind is str and tested.source.isidentifier():
                return Code(repr(node.name in _TRUE_OF_TEXT), bool)
            return Code(_TESTS[node.name].format(tested.source), bool)
        subject = self.source(node.node, scope)
        if is_positional(node) and not node.args and node.name in ("iterable", "sequence"):
            (first, held), test = self.hold(subject), self.writer.constant(SANDBOX.tests[node.name])
            return Code(f"(type({first}) is str or {test}({held}))", bool)
        name = self.writer.constant(node.name)
        return self.step(Code(f"apply_test(run, {name}, {self.arguments(node, scope, subject)})"))

    def visit_Filter(self, node: nodes.Filter, scope: Scope, captured: str = "") -> Code:
        """`captured` is what the innermost filter applies to, in a filter block."""
        self._require(node, "filter", SANDBOX.filters, scope)
        if node.node is None:
            subject = Code(captured)
        elif captured and isinstance(node.node, nodes.Filter):
            with self.nested():
                subject = self.visit_Filter(node.node, scope, captured)
        else:
            subject = self.compile(node.node, scope)
        name = self.writer.constant(node.name)
        if code := self._common_filter(node, subject, name, scope):
            return code
        arguments = self.arguments(node, scope, subject.source)
        return self.step(Code(f"apply_filter(run, {name}, {arguments}, {scope.autoescape})"))

    def _common_filter(self, node: nodes.Filter, given: Code, name: str, scope: Scope) -> Code | None:
        subject = given.source
        if node.name == "tojson" and (write := _constant_json_writer(node)):
            return self.step(Code(f"tojson(run, {subject}, {self.writer.constant(write)})", str))
        if not is_positional(node):
            return None
        if node.name in ("default", "d"):
            return Code(
                f"{self.writer.constant(SANDBOX.filters['default'])}({subject}, *{self.tuple_of(node.args, scope)})"
            )
        if _selects_equal(node):
            key, _, wanted = (self.source(argument, scope) for argument in node.args)
            first, held = self.hold(subject)
            general = f"apply_filter(run, {name}, ({held}, *{self.tuple_of(node.args, scope)}), {{}})"
            return Code(f"(select_equal(run, {held}, {key}, {wanted}) if type({first}) is list else {general})")
        if node.args:
            return None
        if node.name in ("length", "count"):
            return Code(f"len({subject})", int)
        first, held = self.hold(subject)
        general = f"apply_filter(run, {name}, ({held},), {{}})"
        if node.name == "trim":
            return self.step(self.on_text(given, first, self._stripped(held, "strip()", only_space=True), general, str))
        if node.name == "items":
            quick, check = f"iter({held}.items())", f"isinstance({first}, dict)"
        elif node.name == "dictsort":
            quick, check = f"dictsort({held})", f"isinstance({first}, dict)"
        elif node.name in ("upper", "lower", "capitalize"):
            quick, check = f"recased(run, {held}, {held}.{node.name}())", f"type({first}) is str"
        elif node.name == "string":
            return self.step(Code(f"({held} if isinstance({first}, str) else text(run, {held}))"))
        else:
            return None
        return self.step(Code(f"({quick} if {check} else {general})"))

    def _stripped(self, name: str, call: str, only_space: bool) -> str:
        """Text is still whole without its white space, but not without other characters."""
        if not only_space:
            return f"{name}.{call}"
        result = self.writer.temporary()
        return f"({name} if ({result} := {name}.{call}) is {name} else run.derived({result}, {name}))"

    @staticmethod
    def _require(node: nodes.Filter | nodes.Test, kind: str, known: dict[str, Any], scope: Scope) -> None:
        if node.name not in known and not scope.conditional:
            raise TemplateAssertionError(f"No {kind} named {node.name!r}.", node.lineno)

    def visit_Call(self, node: nodes.Call, scope: Scope) -> Code:
        if isinstance(node.node, nodes.Getattr) and is_positional(node) and (code := self._method(node, scope)):
            return self.step(code)
        if direct := self.direct_call(node, scope):
            return self.step(Code(f"run.capture((len(out), {direct})[0])", str))
        function = self.source(node.node, scope)
        if is_name(node.node, "range") and is_positional(node) and not scope.autoescape:
            # A caller's variable of that name is plain data, so the call fails if it makes no range.
            kind = None if self.hides_range else range
            return self.step(Code(f"call_range(run, {function}, {self.tuple_of(node.args, scope)})", kind))
        arguments = self.arguments(node, scope)
        general = f"call(run, {function}, {arguments}, {scope.autoescape})"
        if is_namespace_call(node):
            first, held = self.hold(arguments.removeprefix("(), "))
            general = f"call(run, {function}, (), {held})"
            return Code(f"(Namespace({held}) if {first} is not None and {function} is namespace else {general})")
        return self.step(Code(general))

    def _method(self, node: nodes.Call, scope: Scope) -> Code | None:
        """The methods that templates call most, where their arguments are short constants."""
        assert isinstance(node.node, nodes.Getattr)
        name, count = node.node.attr, len(node.args)
        is_get = name == "get" and count in (1, 2) and all(isinstance(item, nodes.Const) for item in node.args)
        strips = name in ("strip", "lstrip", "rstrip")
        recases = name in RECASES and not count
        of_text = strips or recases or name in ("startswith", "endswith", "split") or (name == "replace" and count == 2)
        of_dict = is_get or (name in ("items", "keys", "values") and not count)
        if not (of_dict or (of_text and all(map(_is_short_text, node.args)))):
            return None
        subject = self.compile(node.node.node, scope)
        first, held = self.hold(subject.source)
        arguments = self.tuple_of(node.args, scope)
        if is_get and isinstance(subject.kind, Record):
            return Code(f"{subject.source}.get{arguments}")
        # `name` is one of the names listed above, so it may stand in source.
        quick = f"{held}.{name}{arguments}"
        if strips:
            only_space = not any(argument.as_const().strip() for argument in node.args)
            quick = self._stripped(held, name + arguments, only_space)
        elif name == "replace":
            quick = f"replace(run, {held}, {arguments[1:]}"
        elif name == "split":
            pieces = self.writer.temporary()
            quick = f"({pieces} if len({pieces} := {quick}) < 2 else keep_identity(run, {held}, {pieces}))"
        general = f"call(run, get_attribute({held}, {self.writer.constant(name)}), {arguments})"
        if recases:
            return Code(f"(recased(run, {held}, {quick}) if type({first}) is str else {general})")
        if of_dict:
            return Code(f"({quick} if isinstance({first}, dict) else {general})")
        return self.on_text(subject, first, quick, general, _RESULTS_OF_METHODS.get(name, str))
