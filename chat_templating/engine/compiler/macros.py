"""Macros and call blocks to nested Python functions."""

from dataclasses import replace

from jinja2 import nodes
from jinja2.compiler import find_undeclared

from chat_templating.engine.analysis.macros import IMPLICIT_PARAMETERS, absent_arguments
from chat_templating.engine.analysis.tree import walk
from chat_templating.engine.compiler.loops import LoopCompiler
from chat_templating.engine.compiler.writer import Scope
from chat_templating.engine.objects import Signature


class TemplateCompiler(LoopCompiler):
    """The last of the chain of compilers, which knows every statement."""

    def visit_Macro(self, node: nodes.Macro, scope: Scope) -> None:
        variable = self.writer.variable(scope, node.name)
        self.writer.kinds[variable] = None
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
        with self.writer.function(f"{variable}({signature})"), self.expressions.skippable():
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
        with self.writer.function(f"{function}({', '.join(parameters)})"), self.expressions.skippable():
            self._macro_body(node, inner, parameters, [self.writer.constant(value) for value in absent])
        signature = Signature(
            name,
            tuple(names),
            absent,
            caller="caller" in used,
            catch_kwargs="kwargs" in implicit,
            catch_varargs="varargs" in implicit,
        )
        return f"Macro({function}, {self.writer.constant(signature)})"

    def _macro_body(
        self, node: nodes.Macro | nodes.CallBlock, scope: Scope, parameters: list[str], absent: list[str]
    ) -> None:
        self._start_timed(scope)
        for index, default in enumerate(node.defaults, len(node.args) - len(node.defaults)):
            with self.writer.block(f"if {parameters[index]} is {absent[index]}"):
                self.writer.line(f"{parameters[index]} = {self.expressions.source(default, scope)}")
        self.compile(node.body, scope)
