"""Jinja statements to the body of a Python function. `loops.py` and `macros.py` add those kinds of statement."""

from collections.abc import Iterable
from dataclasses import replace

from jinja2 import Undefined, nodes
from jinja2.idtracking import Symbols

from chat_templating.engine.analysis.namespaces import defined_namespace, local_namespaces
from chat_templating.engine.analysis.purity import Purity
from chat_templating.engine.analysis.tree import chain
from chat_templating.engine.compiler.invocations import InvocationCompiler
from chat_templating.engine.compiler.writer import Scope, Writer
from chat_templating.engine.kinds import Kinds, after_branches

_CHECK_TIME = "if monotonic() > run.deadline: run.check_time()"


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
        most_steps, before, always_runs = 0, self.writer.kinds, False
        # What is known at the end of each branch that can run.
        outcomes: list[Kinds] = []
        for branch in (node, *node.elif_):
            self.writer.template_line = branch.lineno
            test = self.expressions.source(branch.test, scope, lenient=True)
            steps = self.expressions.steps
            self.writer.kinds = before | self.expressions.implied_by(branch.test, scope)
            with self.writer.block(f"{'if' if branch is node else 'elif'} {test}"):
                self.compile(branch.body, scope)
            most_steps, self.expressions.steps = max(most_steps, self.expressions.steps), steps
            if not always_runs:
                outcomes.append(self.writer.kinds)
            self.writer.kinds, always_runs = before, always_runs or test == "True"
        if node.else_:
            with self.writer.block("else"):
                self.compile(node.else_, scope)
        self.writer.kinds = after_branches(outcomes if always_runs else [*outcomes, self.writer.kinds])
        self.expressions.steps = max(most_steps, self.expressions.steps)

    def _target(self, node: nodes.Node, scope: Scope) -> str:
        if isinstance(node, nodes.Tuple):
            return f"({''.join(f'{self._target(item, scope)}, ' for item in node.items)})"
        assert isinstance(node, (nodes.Name, nodes.NSRef))
        if isinstance(node, nodes.NSRef) and node.name in self.expressions.namespace_locals:
            return self.expressions.namespace_locals[node.name][node.attr]
        variable = self.writer.variable(scope, node.name)
        if isinstance(node, nodes.Name):
            self.writer.kinds[variable] = None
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
            value = self.expressions.compile(node.node, scope)
            target = self._target(node.target, scope)
            self.writer.line(f"{target} = {value.source}")
            if isinstance(node.target, nodes.Name):
                self.writer.kinds[target] = value.kind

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

    def _start_timed(self, scope: Scope) -> None:
        self.writer.line(_CHECK_TIME)
        self.expressions.steps = 0
        self.writer.enter(scope)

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
        self.writer.line(f"run.mark_generated({mark})")

    def visit_Include(self, node: nodes.Node, scope: Scope) -> None:
        self.writer.line(
            "raise TemplateRuntimeError('A chat template cannot include, import or extend another template')"
        )

    visit_Import = visit_FromImport = visit_Extends = visit_Include
