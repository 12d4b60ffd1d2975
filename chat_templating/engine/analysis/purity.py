"""Whether a loop does nothing but write text that follows from its items and its variables, so that it can be reused.

Whatever has state or effects, such as a namespace object, a cycler or `strftime_now`, reaches a loop only through a
variable, and `reuse.py` looks at the variables' values. This file rules out the rest.
"""

from collections.abc import Collection, Iterable

from jinja2 import nodes

from chat_templating.engine.analysis.tree import is_name, walk

# No real loop comes near this, and it keeps compiling linear.
_MAX_NAMES = 64


class Purity:
    def __init__(self, direct_macros: Collection[str]) -> None:
        self._direct_macros = direct_macros
        # The names in each pure macro that is certainly defined by now.
        self._names_in_macro: dict[str, set[str]] = {}

    def note_defined(self, macro: nodes.Macro) -> None:
        if (names := _names_in([macro])) is not None:
            self._names_in_macro[macro.name] = names

    def names_read(self, loop: nodes.For, outer_namespaces: Collection[str]) -> set[str] | None:
        """Each name that the loop, or a macro that it calls, may read from outside. None if it is not pure.

        `outer_namespaces` are those kept in local variables around the loop, which it could change.
        """
        # In the filter of a loop, `loop` is still that of the loop around it.
        if loop.recursive or loop.else_ or (loop.test and any(is_name(node, "loop") for node in walk([loop.test]))):
            return None
        names = _names_in([*loop.body, loop.test] if loop.test else loop.body)
        return self._through_macros(names) if names is not None and names.isdisjoint(outer_namespaces) else None

    def _through_macros(self, names: set[str]) -> set[str] | None:
        """With the names that a macro reads in place of its own."""
        followed: set[str] = set()
        while len(names) <= _MAX_NAMES:
            called = {name for name in names - followed if name in self._direct_macros}
            if not called:
                return names - followed
            if not called <= self._names_in_macro.keys():
                return None
            names = names.union(*(self._names_in_macro[macro] for macro in called))
            followed |= called
        return None


def _names_in(roots: Iterable[nodes.Node]) -> set[str] | None:
    names = set()
    for node in walk(roots):
        if isinstance(node, (nodes.Name, nodes.NSRef)):
            names.add(node.name)
        elif isinstance(node, (nodes.OverlayScope, nodes.EvalContextModifier)) or _may_be_random(node):
            # `{% generation %}` numbers its blocks through the whole run.
            return None
    return names


def _may_be_random(node: nodes.Node) -> bool:
    if not isinstance(node, nodes.Filter):
        return False
    if node.name == "map" and (node.args or node.dyn_args):
        # It applies the filter that its first argument names.
        return not node.args or not isinstance(node.args[0], nodes.Const) or node.args[0].value in ("random", "map")
    return node.name == "random"
