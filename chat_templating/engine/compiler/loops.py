"""Jinja's loops to Python's."""

from collections import Counter
from dataclasses import replace

from jinja2 import TemplateAssertionError, Undefined, nodes

from chat_templating.engine.analysis.loops import idling_flag, keys_read, loop_uses, only_sets_a_flag
from chat_templating.engine.analysis.tree import walk
from chat_templating.engine.compiler.expressions import LOOP_ATTRIBUTES, means_a_key
from chat_templating.engine.compiler.statements import StatementCompiler
from chat_templating.engine.compiler.writer import Scope
from chat_templating.engine.kinds import Kind, ListOf, Record
from chat_templating.engine.limits import MAX_LOOP_NESTING
from chat_templating.errors import LimitError

_OFTEN = 3


class LoopCompiler(StatementCompiler):
    def visit_For(self, node: nodes.For, scope: Scope) -> None:
        if scope.loops >= MAX_LOOP_NESTING:
            raise LimitError(f"The template's loops nest deeper than the limit of {MAX_LOOP_NESTING}")
        for name in walk([node]):
            if isinstance(name, nodes.Name) and name.ctx == "store" and name.name == "loop":
                raise TemplateAssertionError("Can't assign to special loop variable in for-loop target", name.lineno)
        given = self.expressions.compile(node.iter, scope)
        items = self._assigned(given.source)
        names = self.purity.names_read(node, self.expressions.namespace_locals)
        if node.recursive:
            self._recursive_loop(node, scope, items)
        elif isinstance(given.kind, ListOf):
            self._loop(node, scope, items, item_kind=given.kind.item)
        elif names is not None and isinstance(node.iter, nodes.Name) and not scope.autoescape:
            self._reusable_loop(node, scope, items, names)
        else:
            self._loop(node, scope, items, item_kind=int if given.kind is range else None)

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
        place = self.writer.constant(object())
        self.writer.complete(call, f"reuse(run, {place}, {items}, ({''.join(f'{name}, ' for name in inputs)}))")

    def _recursive_loop(self, node: nodes.For, scope: Scope, items: str) -> None:
        body, recurse = self.writer.temporary(), self.writer.temporary()
        with self.writer.function(f"{body}(items, depth)"):
            self._loop(node, replace(scope, loops=0, capture=None), "items", f", {recurse}, depth")
        self.writer.line(f"{recurse} = lambda items, _, depth: call(run, Macro({body}, LOOP_BODY), (items, depth))")
        self.writer.line(f"{body}({items}, 0)")

    def _loop(self, node: nodes.For, scope: Scope, items: str, recursion: str = "", item_kind: Kind = None) -> None:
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
            if isinstance(node.target, nodes.Name):
                self.writer.kinds[target] = item_kind
            self._read_ahead(node, target)
            self._loop_body(node, inner, items)
            self.expressions.loop_items.pop(target, None)
            if unfinished:
                # As in jinja2, `else` also runs when no pass reaches the end of the body.
                self.writer.line(f"{unfinished} = False")
        self.expressions.inline_loops.pop(loop, None)
        if unfinished:
            with self.writer.block(f"if {unfinished}"), self.expressions.skippable():
                self._scoped(node.else_, scope.inner(node, for_branch="else"))

    def _loop_body(self, node: nodes.For, scope: Scope, items: str) -> None:
        """With a `break` where the passes that are left would do nothing."""
        flag = idling_flag(node)
        if flag and (local := self.expressions.namespace_local(flag.attribute)):
            self.compile(node.body[:-1], scope)
            # Other items may be made on demand, and making them can fail or use them up.
            self.writer.line(f"if {'' if flag.idle_when else 'not '}{local} and type({items}) in (list, range): break")
            self.compile(node.body[-1:], scope)
        elif only_sets_a_flag(node) and isinstance(branch := node.body[0], nodes.If):
            self.writer.template_line = branch.lineno
            with self.writer.block(f"if {self.expressions.source(branch.test, scope, lenient=True)}"):
                self.compile(branch.body, scope)
                self.writer.line(f"if are_mappings({items}): break")
        else:
            self.compile(node.body, scope)

    def _read_ahead(self, node: nodes.For, item: str) -> None:
        """Look up once the keys of the loop's item that the body reads often."""
        counts = Counter({key: count for key, count in keys_read(node).items() if means_a_key(key)})
        if isinstance(kind := self.writer.kinds.get(item), Record):
            keys = [key for key in kind.required if counts[key] > 1]
            self.expressions.loop_items[item] = (
                "",
                {key: self._assigned(f"{item}[{self.writer.constant(key)}]") for key in keys},
            )
            return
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
            self.writer.function(f"{name}(items)"),
            self.writer.block(f"for {target} in items"),
            self.expressions.skippable(),
        ):
            self._start_timed(inner)
            self.writer.line(f"if {self.expressions.source(node.test, inner, lenient=True)}: yield {target}")
        return f"{name}({items})"

    def visit_Break(self, node: nodes.Break | nodes.Continue, scope: Scope) -> None:
        keyword = "break" if isinstance(node, nodes.Break) else "continue"
        if not scope.loops:
            raise TemplateAssertionError(f"'{keyword}' outside a loop", node.lineno)
        if scope.capture:
            self.writer.line(f"del out[{scope.capture}:]")
        self.writer.line(keyword)

    visit_Continue = visit_Break
