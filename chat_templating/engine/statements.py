"""Jinja statements to the body of a Python function."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from jinja2 import TemplateAssertionError, Undefined, nodes
from jinja2.compiler import find_undeclared
from jinja2.idtracking import Symbols

from chat_templating.engine.expressions import LOOP_ATTRIBUTES, is_plain_key
from chat_templating.engine.invocations import InvocationCompiler
from chat_templating.engine.limits import MAX_LOOP_NESTING
from chat_templating.engine.loops import Flag, idling_flag, keys_read, loop_uses
from chat_templating.engine.macros import IMPLICIT_PARAMETERS, absent_arguments
from chat_templating.engine.namespaces import defined_namespace, local_namespaces
from chat_templating.engine.purity import Purity
from chat_templating.engine.tree import chain, walk
from chat_templating.engine.writer import Scope, Writer
from chat_templating.errors import LimitError

_CHECK_TIME = "if monotonic() > run.deadline: run.check_time()"
_OFTEN = 3
_MAX_REUSE_INPUTS = 32


class StatementCompiler:
    def __init__(self, writer: Writer, tree: nodes.Template) -> None:
        self.writer = writer
        self.expressions = InvocationCompiler(writer, tree)
        self.local_namespaces = local_namespaces(tree)
        self.purity = Purity(self.expressions.direct_macros)
        self.root = Scope(Symbols())
        self.root.symbols.analyze_node(tree)
        with writer.block("def render(run, values, out)"):
            writer.line("pass")
            writer.enter(self.root)
            self.compile(tree.body, self.root)

    def compile(self, body: Iterable[nodes.Node], scope: Scope) -> None:
        outer_namespaces = self.expressions.namespace_locals
        with self.expressions.nested():
            for node in body:
                self.writer.template_line = node.lineno
                getattr(self, f"visit_{type(node).__name__}")(node, scope)
        self.expressions.namespace_locals = outer_namespaces

    def visit_Output(self, node: nodes.Output, scope: Scope) -> None:
        for child in node.nodes:
            self.writer.template_line = child.lineno
            if isinstance(child, nodes.TemplateData):
                self.writer.output([self.writer.constant(child.data)])
            elif scope.autoescape:
                value = self._assigned(self.expressions.source(child, scope))
                self.writer.output([f"(escaped if {scope.autoescape} else text)(run, {value})"])
            elif isinstance(child, nodes.Add):
                self._write_sum(child, scope)
            elif isinstance(child, nodes.Call) and isinstance(child.node, nodes.Name):
                self._write_call(child, scope)
            else:
                operands = child.nodes if isinstance(child, nodes.Concat) else [child]
                self.writer.output([self._as_text(operand, scope) for operand in operands])

    def _assigned(self, source: str) -> str:
        if source.isidentifier():
            return source
        name = self.writer.temporary()
        self.writer.line(f"{name} = {source}")
        return name

    def _as_text(self, node: nodes.Node, scope: Scope) -> str:
        code = self.expressions.compile(node, scope)
        if code.kind in (str, int):
            return self.expressions.counted(code).source
        first, name = self.expressions.hold(code.source)
        return f"({name} if isinstance({first}, str) else text(run, {name}))"

    def _write_sum(self, node: nodes.Add, scope: Scope) -> None:
        """Write the operands of `+` one by one: that copies nothing, and leaves each input recognisable."""
        names, checks = [], []
        for operand in chain(node):
            code = self.expressions.compile(operand, scope)
            names.append(self._assigned(code.source))
            if code.kind is not str:
                checks.append(self.expressions.is_text(names[-1]))
        if not checks:
            self.writer.output(names)
            return
        with self.writer.block(f"if {' and '.join(checks)}"):
            self.writer.output(names)
        with self.writer.block("else"):
            self.writer.output([f"text(run, add(run, ({', '.join(names)},)))"])

    def _write_call(self, node: nodes.Call, scope: Scope, **extra: str) -> None:
        if direct := self.expressions.direct_call(node, scope):
            self.writer.line(direct)
            return
        function = self.expressions.source(node.node, scope)
        self.writer.line(f"write_call(run, {function}, {self.expressions.arguments(node, scope, **extra)})")

    def visit_If(self, node: nodes.If, scope: Scope) -> None:
        scope = replace(scope, conditional=True)
        most_steps = 0
        for branch in (node, *node.elif_):
            self.writer.template_line = branch.lineno
            test = self.expressions.source(branch.test, scope, lenient=True)
            steps = self.expressions.steps
            with self.writer.block(f"{'if' if branch is node else 'elif'} {test}"):
                self.compile(branch.body, scope)
            most_steps, self.expressions.steps = max(most_steps, self.expressions.steps), steps
        if node.else_:
            with self.writer.block("else"):
                self.compile(node.else_, scope)
        self.expressions.steps = max(most_steps, self.expressions.steps)

    def visit_For(self, node: nodes.For, scope: Scope) -> None:
        if scope.loops >= MAX_LOOP_NESTING:
            raise LimitError(f"The template's loops nest deeper than the limit of {MAX_LOOP_NESTING}")
        for name in walk([node]):
            if isinstance(name, nodes.Name) and name.ctx == "store" and name.name == "loop":
                raise TemplateAssertionError("Can't assign to special loop variable in for-loop target", name.lineno)
        items = self._assigned(self.expressions.source(node.iter, scope))
        names = self.purity.names_read(node, self.expressions.namespace_locals)
        if names is not None and isinstance(node.iter, nodes.Name) and not scope.autoescape:
            self._reusable_loop(node, scope, items, names)
        elif node.recursive:
            self._recursive_loop(node, scope, items)
        else:
            self._loop(node, scope, items)

    def _reusable_loop(self, node: nodes.For, scope: Scope, given: str, names: set[str]) -> None:
        items, recording = self.writer.temporary(), self.writer.temporary()
        self.writer.line(f"{items}, {recording} = {given}, None")
        with self.writer.block(f"if type({items}) is list and {items} and type({items}[0]) is FrozenDict"):
            call = len(self.writer.lines)
            self.writer.line(f"{items}, {recording} = ")
        self._loop(node, scope, items)
        self.writer.line(f"if {recording}: {recording}.finish()")
        # Only now is it known which of the caller's variables the body reads.
        inputs = sorted(self.writer.variables_of(names - {"loop"}, scope) | self.writer.variables_of(names, self.root))
        if len(inputs) > _MAX_REUSE_INPUTS:
            self.writer.complete(call, f"{items}, None")
        else:
            place = self.writer.constant(object())
            self.writer.complete(call, f"reuse(run, {place}, {items}, ({''.join(f'{name}, ' for name in inputs)}))")

    def _recursive_loop(self, node: nodes.For, scope: Scope, items: str) -> None:
        body, recurse = self.writer.temporary(), self.writer.temporary()
        with self.writer.block(f"def {body}(items, depth)"):
            self._loop(node, replace(scope, loops=0, capture=None), "items", f", {recurse}, depth")
        self.writer.line(f"{recurse} = lambda items, _, depth: call(run, Macro({body}, LOOP_BODY), (items, depth))")
        self.writer.line(f"{body}({items}, 0)")

    def _loop(self, node: nodes.For, scope: Scope, items: str, recursion: str = "") -> None:
        inner = replace(scope.inner(node, for_branch="body"), loops=scope.loops + 1, capture=None)
        uses = {use for child in node.body for use in loop_uses(child)}
        target = self._target(node.target, inner)
        if node.test is not None:
            items = self._filtered(node, scope, items)
        loop = ""
        if uses:
            inner.symbols.declare_parameter("loop")
            loop = self.writer.variable(inner, "loop")
        if not uses:
            header = f"for {target} in {items}"
        elif node.test is None and not recursion and uses <= LOOP_ATTRIBUTES.keys():
            index = self.writer.temporary()
            items = self._assigned(f"({items} if type({items}) is list else items_of(run, {items}))")
            self.expressions.inline_loops[loop] = (index, items)
            header = f"for {index}, {target} in enumerate({items})"
        else:
            header = f"for {target}, {loop} in LoopContext({items}, Undefined{recursion})"
        unfinished = self._assigned("(True)") if node.else_ else ""
        with self.writer.block(header), self.expressions.skippable():
            self._start_timed(inner)
            self._read_ahead(node, target)
            if flag := idling_flag(node):
                self.compile(node.body[:-1], inner)
                self._end_when_idle(flag, items)
            self.compile(node.body[-1:] if flag else node.body, inner)
            self.expressions.loop_items.pop(target, None)
            if unfinished:
                # As in jinja2, `else` also runs when no pass reaches the end of the body.
                self.writer.line(f"{unfinished} = False")
        self.expressions.inline_loops.pop(loop, None)
        if unfinished:
            with self.writer.block(f"if {unfinished}"), self.expressions.skippable():
                self._scoped(node.else_, scope.inner(node, for_branch="else"))

    def _end_when_idle(self, flag: Flag, items: str) -> None:
        if local := self.expressions.namespace_local(flag.attribute):
            # Other items may be made on demand, and making them can fail or use them up.
            self.writer.line(f"if {'' if flag.idle_when else 'not '}{local} and type({items}) in (list, range): break")

    def _read_ahead(self, node: nodes.For, item: str) -> None:
        """Look up once the keys of the loop's item that the body reads often."""
        counts = Counter({key: count for key, count in keys_read(node).items() if is_plain_key(key)})
        if counts.total() < _OFTEN:
            return
        is_dict, read_ahead = self._assigned(f"isinstance({item}, dict)"), {}
        with self.writer.block(f"if {is_dict}"):
            for key in [key for key, count in counts.most_common(2) if count >= _OFTEN]:
                absent = self.writer.constant(Undefined(obj={}, name=key))
                read_ahead[key] = self._assigned(f"{item}.get({self.writer.constant(key)}, {absent})")
        self.expressions.loop_items[item] = (is_dict, read_ahead)

    def _filtered(self, node: nodes.For, scope: Scope, items: str) -> str:
        """A generator, because the filter may read a namespace that the loop's body changes."""
        assert node.test is not None
        inner, name = scope.inner(node, for_branch="test"), self.writer.temporary()
        target = self._target(node.target, inner)
        with (
            self.writer.block(f"def {name}(items)"),
            self.writer.block(f"for {target} in items"),
            self.expressions.skippable(),
        ):
            self._start_timed(inner)
            self.writer.line(f"if {self.expressions.source(node.test, inner, lenient=True)}: yield {target}")
        return f"{name}({items})"

    def _start_timed(self, scope: Scope) -> None:
        self.writer.line(_CHECK_TIME)
        self.expressions.steps = 0
        self.writer.enter(scope)

    def visit_Break(self, node: nodes.Break | nodes.Continue, scope: Scope) -> None:
        keyword = "break" if isinstance(node, nodes.Break) else "continue"
        if not scope.loops:
            raise TemplateAssertionError(f"'{keyword}' outside a loop", node.lineno)
        if scope.capture:
            self.writer.line(f"del out[{scope.capture}:]")
        self.writer.line(keyword)

    visit_Continue = visit_Break

    def _target(self, node: nodes.Node, scope: Scope) -> str:
        if isinstance(node, nodes.Tuple):
            return f"({''.join(f'{self._target(item, scope)}, ' for item in node.items)})"
        assert isinstance(node, (nodes.Name, nodes.NSRef))
        if isinstance(node, nodes.NSRef) and node.name in self.expressions.namespace_locals:
            return self.expressions.namespace_locals[node.name][node.attr]
        variable = self.writer.variable(scope, node.name)
        if isinstance(node, nodes.Name):
            return variable
        key = self.writer.constant(node.attr)
        if node.attr.startswith("_"):
            self.writer.line(f"check_attribute_name({key})")
        return f"({variable}._attributes if type({variable}) is Namespace else attributes_of({variable}))[{key}]"

    def visit_Assign(self, node: nodes.Assign, scope: Scope) -> None:
        name = defined_namespace(node)
        if name in self.local_namespaces and isinstance(node.node, nodes.Call):
            self._define_local_namespace(name, node.node, scope)
        else:
            self.writer.line(f"{self._target(node.target, scope)} = {self.expressions.source(node.node, scope)}")

    def _define_local_namespace(self, name: str, call: nodes.Call, scope: Scope) -> None:
        """The locals stand for its attributes up to the end of the statements that this one is among."""
        function = self.expressions.source(call.node, scope)
        # A caller's variable of that name is plain data, so this call fails as it should.
        self.writer.line(f"if {function} is not namespace: call(run, {function}, ())")
        variables = {attribute: self.writer.temporary() for attribute in self.local_namespaces[name]}
        for keyword in call.kwargs:
            self.writer.line(f"{variables[keyword.key]} = {self.expressions.source(keyword.value, scope)}")
        for attribute in sorted(variables.keys() - {keyword.key for keyword in call.kwargs}):
            absent = Undefined(f"the namespace has no attribute {attribute!r}", name=attribute)
            self.writer.line(f"{variables[attribute]} = {self.writer.constant(absent)}")
        self.expressions.namespace_locals = self.expressions.namespace_locals | {name: variables}

    def visit_AssignBlock(self, node: nodes.AssignBlock, scope: Scope) -> None:
        value = self._captured(node, scope)
        self.writer.line(f"{self._target(node.target, scope)} = {value}")

    def visit_FilterBlock(self, node: nodes.FilterBlock, scope: Scope) -> None:
        self.writer.output([f"text(run, {self._captured(node, scope)})"])

    def _captured(self, node: nodes.AssignBlock | nodes.FilterBlock, scope: Scope) -> str:
        mark = self._assigned("len(out)")
        inner = replace(scope.inner(node), capture=scope.capture or mark)
        for name in node.filter.find_all(nodes.Name) if node.filter else ():
            inner.symbols.load(name.name)
        self._scoped(node.body, inner)
        value = self._assigned(f"run.capture({mark})")
        if scope.autoescape:
            self.writer.line(f"if {scope.autoescape}: {value} = apply_filter(run, 'safe', ({value},), {{}})")
        self.writer.line("run.tick()")
        return self.expressions.visit_Filter(node.filter, inner, value).source if node.filter else value

    def _scoped(self, body: list[nodes.Node], scope: Scope) -> None:
        self.writer.enter(scope)
        self.compile(body, scope)

    def visit_With(self, node: nodes.With, scope: Scope) -> None:
        inner = scope.inner(node)
        self.writer.enter(inner)
        for target, value in zip(node.targets, node.values, strict=True):
            self.writer.line(f"{self._target(target, inner)} = {self.expressions.source(value, scope)}")
        self.compile(node.body, inner)

    def visit_Scope(self, node: nodes.Scope, scope: Scope) -> None:
        self._scoped(node.body, scope.inner(node))

    def visit_Block(self, node: nodes.Block, scope: Scope) -> None:
        # A block sees the template's top level, but not the loops around it unless it is scoped.
        symbols = Symbols(scope.symbols if node.scoped else self.root.symbols, level=scope.symbols.level + 1)
        symbols.analyze_node(node)
        if node.required:
            self.writer.line(
                f"raise TemplateRuntimeError({self.writer.constant(f'Required block {node.name!r} not found')})"
            )
        self._scoped(node.body, Scope(symbols, loops=scope.loops, capture=scope.capture))

    def visit_ScopedEvalContextModifier(self, node: nodes.ScopedEvalContextModifier, scope: Scope) -> None:
        (option,) = node.options
        self.compile(
            node.body,
            replace(scope, autoescape=self._assigned(f"bool({self.expressions.source(option.value, scope)})")),
        )

    def visit_OverlayScope(self, node: nodes.OverlayScope, scope: Scope) -> None:
        """`{% generation %}`."""
        mark = self._assigned("len(out)")
        self._scoped(node.body, scope.inner(node))
        self.writer.line(f"if run.tracing: run.mark_generated({mark})")

    def visit_Macro(self, node: nodes.Macro, scope: Scope) -> None:
        variable = self.writer.variable(scope, node.name)
        if node.name in self.expressions.direct_macros:
            self._direct_macro(node, variable, scope)
            self.purity.note_defined(node)
        else:
            self.writer.line(f"{variable} = {self._macro(node, node.name, scope)}")

    def _direct_macro(self, node: nodes.Macro, variable: str, scope: Scope) -> None:
        inner = replace(scope.inner(node), loops=0, capture=None)
        absent = [self.writer.constant(value) for value in self.expressions.absent_arguments[node.name]]
        parameters = [self.writer.variable(inner, argument.name) for argument in node.args]
        signature = ", ".join(f"{parameter}={value}" for parameter, value in zip(parameters, absent, strict=True))
        macros = self.expressions.direct_macros
        may_recurse = any(isinstance(use, nodes.Name) and use.name in macros for use in walk([node]))
        with self.writer.block(f"def {variable}({signature})"), self.expressions.skippable():
            if may_recurse:
                self.writer.line("run.descend()")
            self._macro_body(node, inner, parameters, absent)
            if may_recurse:
                self.writer.line("run.depth -= 1")

    def visit_CallBlock(self, node: nodes.CallBlock, scope: Scope) -> None:
        caller = self._macro(node, None, scope)
        self.writer.template_line = node.lineno
        self._write_call(node.call, scope, caller=caller)

    def _macro(self, node: nodes.Macro | nodes.CallBlock, name: str | None, scope: Scope) -> str:
        inner = replace(scope.inner(node), loops=0, capture=None)
        names = [argument.name for argument in node.args]
        used = find_undeclared(node.body, IMPLICIT_PARAMETERS)
        implicit = [special for special in IMPLICIT_PARAMETERS if special in used and special not in names]
        for special in implicit:
            inner.symbols.declare_parameter(special)
        parameters = [self.writer.variable(inner, parameter) for parameter in names + implicit]
        absent = absent_arguments(node)
        function = self.writer.temporary()
        with self.writer.block(f"def {function}({', '.join(parameters)})"), self.expressions.skippable():
            self._macro_body(node, inner, parameters, [self.writer.constant(value) for value in absent])
        signature = (name, tuple(names), absent, "caller" in used, "kwargs" in implicit, "varargs" in implicit)
        return f"Macro({function}, {self.writer.constant(signature)})"

    def _macro_body(
        self, node: nodes.Macro | nodes.CallBlock, scope: Scope, parameters: list[str], absent: list[str]
    ) -> None:
        self._start_timed(scope)
        for index, default in enumerate(node.defaults, len(node.args) - len(node.defaults)):
            with self.writer.block(f"if {parameters[index]} is {absent[index]}"):
                self.writer.line(f"{parameters[index]} = {self.expressions.source(default, scope)}")
        self.compile(node.body, scope)

    def visit_Include(self, node: nodes.Node, scope: Scope) -> None:
        self.writer.line(
            "raise TemplateRuntimeError('A chat template cannot include, import or extend another template')"
        )

    visit_Import = visit_FromImport = visit_Extends = visit_Include
