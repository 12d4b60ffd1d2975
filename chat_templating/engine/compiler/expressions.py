"""Jinja expressions to Python expressions.

The common case of each operation is written inline behind a type check, and every other case calls the runtime.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from jinja2 import TemplateAssertionError, Undefined, nodes

from chat_templating.engine.analysis.namespaces import defined_namespace
from chat_templating.engine.analysis.tree import chain, constant_key, constant_number, walk
from chat_templating.engine.compiler.writer import Scope, Writer
from chat_templating.engine.kinds import Kind, Kinds, ListOf, Record, either
from chat_templating.engine.limits import MAX_NESTING
from chat_templating.errors import LimitError

# Code without loops looks at the clock after this many steps whose time depends on the size of a value.
_STEPS_PER_TICK = 24

_COMPARISONS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<=", "in": "in", "notin": "not in"}
_GUARDED_OPERATORS = {"*": "multiply", "**": "power", "%": "modulo"}
_MARKUP_FILTERS = frozenset({"safe", "escape", "e", "forceescape"})
_DICT_ATTRIBUTES = frozenset(dir(dict))

# In terms of the loop's index and its list of items.
LOOP_ATTRIBUTES: dict[str, tuple[str, type | None]] = {
    "index0": ("{0}", int),
    "index": ("({0} + 1)", int),
    "first": ("(not {0})", bool),
    "last": ("({0} == len({1}) - 1)", bool),
    "length": ("len({1})", int),
    "revindex": ("(len({1}) - {0})", int),
    "revindex0": ("(len({1}) - {0} - 1)", int),
    "previtem": ("({1}[{0} - 1] if {0} else NO_PREVIOUS_ITEM)", None),
    "nextitem": ("({1}[{0} + 1] if {0} + 1 < len({1}) else NO_NEXT_ITEM)", None),
}


class Code(NamedTuple):
    source: str
    kind: Kind = None


def means_a_key(name: str) -> bool:
    """Whether `x.name` and `x['name']` are the same for a dict. `x.items` finds the method first."""
    return not name.startswith("_") and name not in _DICT_ATTRIBUTES


def _is_word(node: nodes.Node, word: str) -> bool:
    return isinstance(node, nodes.Const) and isinstance(node.value, str) and node.value.lower() == word


class ExpressionCompiler:
    def __init__(self, writer: Writer, tree: nodes.Template) -> None:
        self.writer = writer
        # For each `loop` variable that needs no object: the names of its index and its list.
        self.inline_loops: dict[str, tuple[str, str]] = {}
        # For each loop's item: the name that says whether it is a dict, if in doubt, and those of the keys read ahead.
        self.loop_items: dict[str, tuple[str, dict[str, str]]] = {}
        # For each namespace that needs no object: the local variable that holds each attribute.
        self.namespace_locals: dict[str, dict[str, str]] = {}
        self.steps = 0
        self._depth = 0
        self._namespaces: set[str] = set()
        self._has_markup = False
        # Whether the template gives the name `range` to something of its own.
        self.hides_range = False
        for node in walk([tree]):
            if isinstance(node, (nodes.Name, nodes.Macro)) and node.name == "range":
                self.hides_range |= getattr(node, "ctx", "store") != "load"
            if isinstance(node, (nodes.Filter, nodes.EvalContextModifier)):
                self._has_markup |= self._may_make_markup(node)
            elif name := defined_namespace(node):
                self._namespaces.add(name)

    @staticmethod
    def _may_make_markup(node: nodes.Node) -> bool:
        if not isinstance(node, nodes.Filter):
            return True
        return node.name in _MARKUP_FILTERS or (node.name == "map" and bool(node.args or node.dyn_args))

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitError(f"The template nests deeper than the limit of {MAX_NESTING}")
        yield
        self._depth -= 1

    @contextmanager
    def skippable(self) -> Iterator[None]:
        """Around code that may not run, so that a look at the clock in it does not count for the code after it."""
        before = self.steps
        yield
        self.steps = max(before, self.steps)

    def compile(self, node: nodes.Node, scope: Scope, lenient: bool = False) -> Code:
        """`lenient` says that the user of the value treats None like an undefined value, which is slower."""
        with self.nested():
            if isinstance(node, (nodes.Getattr, nodes.Getitem)):
                return self._lookup(node, scope, lenient)
            if isinstance(node, (nodes.And, nodes.Or)):
                return self._logical(node, scope, lenient)
            kind = "BinExpr" if isinstance(node, nodes.BinExpr) and node.operator != "+" else type(node).__name__
            return getattr(self, f"visit_{kind}")(node, scope)

    def source(self, node: nodes.Node, scope: Scope, lenient: bool = False) -> str:
        return self.compile(node, scope, lenient).source

    def is_text(self, source: str) -> str:
        """A check that `+` and the methods of `str` mean what they usually do."""
        return f"type({source}) in PLAIN_TEXT" if self._has_markup else f"isinstance({source}, str)"

    def on_text(self, subject: Code, first: str, quick: str, general: str, kind: type) -> Code:
        """`quick` if `subject`, which `first` evaluates, is text. Then the result is a `kind`."""
        if subject.kind is str and first.isidentifier():
            return Code(quick, kind)
        return Code(f"({quick} if {self.is_text(first)} else {general})", kind if subject.kind is str else None)

    def implied_by(self, test: nodes.Node, scope: Scope) -> Kinds:
        """What is known of variables where `test` is true."""
        match test:
            case nodes.Test(name="string", node=nodes.Name(name=name)) if not self._has_markup:
                return {self.writer.variable(scope, name): str}
        return {}

    def hold(self, source: str) -> tuple[str, str]:
        """Source that evaluates an expression, and a name for its value from then on."""
        if source.isidentifier():
            return source, source
        name = self.writer.temporary()
        return f"({name} := {source})", name

    def step(self, code: Code) -> Code:
        self.steps += 1
        if self.steps < _STEPS_PER_TICK:
            return code
        self.steps = 0
        return Code(f"(run.tick() or {code.source})", code.kind)

    @staticmethod
    def counted(code: Code) -> Code:
        """Text for a number that the template worked out, with no record that could pass it off as an input."""
        return Code(f"str({code.source})", str) if code.kind is int else code

    def tuple_of(self, items: Sequence[nodes.Node], scope: Scope) -> str:
        return f"({''.join(f'{self.source(item, scope)}, ' for item in items)})"

    def visit_Const(self, node: nodes.Const, scope: Scope) -> Code:
        literal = node.value is None or isinstance(node.value, bool)
        return Code(repr(node.value) if literal else self.writer.constant(node.value), type(node.value))

    def visit_Name(self, node: nodes.Name, scope: Scope) -> Code:
        variable = self.writer.variable(scope, node.name)
        return Code(variable, self.writer.kinds.get(variable))

    def visit_Tuple(self, node: nodes.Tuple, scope: Scope) -> Code:
        return self._container(node.items, self.tuple_of(node.items, scope), tuple)

    def visit_List(self, node: nodes.List, scope: Scope) -> Code:
        return self._container(node.items, f"[{self.tuple_of(node.items, scope)[1:-1]}]", list)

    def visit_Dict(self, node: nodes.Dict, scope: Scope) -> Code:
        pairs = ", ".join(f"{self.source(pair.key, scope)}: {self.source(pair.value, scope)}" for pair in node.items)
        parts = [part for pair in node.items for part in (pair.key, pair.value)]
        return self._container(parts, f"{{{pairs}}}", dict)

    def _container(self, parts: Sequence[nodes.Node], source: str, kind: type) -> Code:
        if all(isinstance(part, nodes.Const) for part in parts):
            return Code(source, kind)
        return self.step(Code(f"run.checked({source})", kind))

    def visit_Not(self, node: nodes.Not, scope: Scope) -> Code:
        return Code(f"(not {self.source(node.node, scope, lenient=True)})", bool)

    def visit_Neg(self, node: nodes.UnaryExpr, scope: Scope) -> Code:
        if (number := constant_number(node)) is not None:
            return Code(self.writer.constant(number), int)
        operand = self.compile(node.node, scope)
        return Code(f"({node.operator}{operand.source})", int if operand.kind is int else None)

    visit_Pos = visit_Neg

    def _logical(self, node: nodes.BinExpr, scope: Scope, lenient: bool) -> Code:
        operands = []
        for operand in chain(node):
            with self.skippable():
                operands.append(self.source(operand, scope, lenient))
        return Code(f"({f' {node.operator} '.join(operands)})")

    def visit_Add(self, node: nodes.Add, scope: Scope) -> Code:
        operands = [self.compile(operand, scope) for operand in chain(node)]
        if any(operand.kind is int for operand in operands[:2]):
            whole = all(operand.kind is int for operand in operands)
            return Code(f"({' + '.join(operand.source for operand in operands)})", int if whole else None)
        kind = str if all(operand.kind is str for operand in operands) else None
        if len(operands) == 2 and not isinstance(node.right, nodes.Const):
            # Templates gather text with `ns.text = ns.text + part`, and mostly there is one part.
            (first, left), (second, right) = (self.hold(operand.source) for operand in operands)
            is_first_part = f"(({first} is {self.writer.constant('')}) & (type({second}) in PLAIN_TEXT))"
            return self.step(Code(f"({right} if {is_first_part} else add(run, ({left}, {right})))", kind))
        return self.step(Code(f"add(run, ({', '.join(operand.source for operand in operands)}))", kind))

    def visit_BinExpr(self, node: nodes.BinExpr, scope: Scope) -> Code:
        left, right = self.compile(node.left, scope), self.compile(node.right, scope)
        whole = left.kind is int and right.kind is int and node.operator in ("-", "//", "%")
        if node.operator in _GUARDED_OPERATORS and not whole:
            return self.step(Code(f"{_GUARDED_OPERATORS[node.operator]}(run, {left.source}, {right.source})"))
        code = Code(f"({left.source} {node.operator} {right.source})", int if whole else None)
        return code if right.kind is int else self.step(code)

    def visit_Concat(self, node: nodes.Concat, scope: Scope) -> Code:
        operands = "".join(f"{self.counted(self.compile(operand, scope)).source}, " for operand in node.nodes)
        source = f"concat(run, ({operands}), {scope.autoescape})"
        return self.step(Code(source, None if scope.autoescape else str))

    def visit_Compare(self, node: nodes.Compare, scope: Scope) -> Code:
        against_constant = len(node.ops) == 1 and isinstance(node.ops[0].expr, nodes.Const)
        lenient = against_constant and node.ops[0].op in ("eq", "ne") and node.ops[0].expr.as_const() is not None
        parts = [self.compared(node.expr, scope) if lenient else self.source(node.expr, scope)]
        for operand in node.ops:
            with self.skippable():
                parts += [_COMPARISONS[operand.op], self.source(operand.expr, scope)]
        code = Code(f"({' '.join(parts)})", bool)
        self.steps += len(node.ops) - 1
        if len(node.ops) > _STEPS_PER_TICK:
            raise LimitError(f"The template chains more comparisons than the limit of {_STEPS_PER_TICK}")
        return code if against_constant else self.step(code)

    def compared(self, node: nodes.Expr, scope: Scope) -> str:
        """Source for a value that is only compared with a constant other than None."""
        return self.source(node, scope, lenient=True)

    def visit_CondExpr(self, node: nodes.CondExpr, scope: Scope) -> Code:
        scope = replace(scope, conditional=True)
        test = self.source(node.test, scope, lenient=True)
        if node.expr2 and _is_word(node.expr1, "true") and _is_word(node.expr2, "false"):
            words = f"{self.source(node.expr1, scope)}, {self.source(node.expr2, scope)}"
            return Code(f"spell_boolean(run, {test}, {words})", str)
        with self.skippable():
            chosen = self.compile(node.expr1, scope)
        if node.expr2 is None:
            hint = f"the inline if-expression on line {node.lineno} evaluated to false and has no else"
            other = Code(self.writer.constant(Undefined(hint)))
        else:
            with self.skippable():
                other = self.compile(node.expr2, scope)
        return Code(f"({chosen.source} if {test} else {other.source})", either([chosen.kind, other.kind]))

    def _lookup(self, node: nodes.Getattr | nodes.Getitem, scope: Scope, lenient: bool) -> Code:
        if isinstance(node, nodes.Getattr) and (local := self.namespace_local(node)):
            return Code(local)
        owner = self.compile(node.node, scope)
        if isinstance(node, nodes.Getattr) and owner.source in self.inline_loops:
            pattern, kind = LOOP_ATTRIBUTES[node.attr]
            return Code(pattern.format(*self.inline_loops[owner.source]), kind)
        if (name := constant_key(node)) is not None:
            return self._named_lookup(node, owner, name, lenient)
        assert isinstance(node, nodes.Getitem)
        key = node.arg
        if isinstance(key, nodes.Slice):
            sliced = owner.kind if isinstance(owner.kind, ListOf) else None
            if constant_number(key.stop) == -1 and key.step is None:
                start = 0 if key.start is None else constant_number(key.start)
                if start in (0, 1):
                    return self.step(Code(f"without_brackets(run, {owner.source}, {start})", sliced))
            bounds = ["" if bound is None else self.source(bound, scope) for bound in (key.start, key.stop, key.step)]
            return self.step(Code(f"{owner.source}[{':'.join(bounds)}]", sliced))
        return self._indexed(owner, key, scope)

    def namespace_local(self, node: nodes.Getattr) -> str | None:
        """The local variable that holds `ns.name`, if `ns` needs no object."""
        if isinstance(node.node, nodes.Name) and node.node.name in self.namespace_locals:
            return self.namespace_locals[node.node.name][node.attr]
        return None

    def _indexed(self, owner: Code, key: nodes.Expr, scope: Scope) -> Code:
        (first, items), index = self.hold(owner.source), self.compile(key, scope)
        second, at = self.hold(index.source)
        item_kind = owner.kind.item if isinstance(owner.kind, ListOf) and index.kind is int else None
        if constant_number(key) in (0, -1):
            within = first if item_kind else f"type({first}) is list and {items}"
        elif item_kind and first == items:
            within = f"0 <= {second} < len({items})"
        else:
            # `&` evaluates both sides, as it must where the second gives the index its name.
            both = "and" if second == at else "&"
            within = f"(type({first}) is list) {both} (type({second}) is int) and 0 <= {at} < len({items})"
        code = Code(f"({items}[{at}] if {within} else get_item({items}, {at}))", item_kind)
        return code if index.kind is int else self.step(code)

    def _named_lookup(self, node: nodes.Getattr | nodes.Getitem, owner: Code, name: str, lenient: bool) -> Code:
        key = self.writer.constant(name)
        general = "get_attribute" if isinstance(node, nodes.Getattr) else "get_item"
        if not means_a_key(name):
            return Code(f"{general}({owner.source}, {key})")
        is_dict, read_ahead = self.loop_items.get(owner.source, ("", {}))
        if isinstance(owner.kind, Record) and name in owner.kind.required:
            return Code(read_ahead.get(name, f"{owner.source}[{key}]"), owner.kind.required[name])
        if name in read_ahead and is_dict:
            return Code(f"({read_ahead[name]} if {is_dict} else {general}({owner.source}, {key}))")
        absent = "" if lenient else ", " + self.writer.constant(Undefined(obj={}, name=name))
        if isinstance(owner.kind, Record):
            return Code(f"{owner.source}.get({key}{absent})", None if lenient else owner.kind.optional.get(name))
        first, held = self.hold(owner.source)
        if isinstance(node.node, nodes.Name) and node.node.name in self._namespaces:
            quick = f"{held}._attributes.get({key}{absent}) if type({first}) is Namespace"
        else:
            quick = f"{held}.get({key}{absent}) if {is_dict or f'isinstance({first}, dict)'}"
        return Code(f"({quick} else {general}({held}, {key}))")

    def visit_Slice(self, node: nodes.Slice, scope: Scope) -> Code:
        raise TemplateAssertionError("A slice cannot be part of a tuple.", node.lineno)
