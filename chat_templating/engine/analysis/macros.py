"""Finding the macros that need no object, because each call of them can be a call of a Python function."""

from collections import Counter

from jinja2 import Undefined, nodes

from chat_templating.engine.analysis.tree import walk
from chat_templating.engine.sandbox import SANDBOX

IMPLICIT_PARAMETERS = ("caller", "kwargs", "varargs")
# A call spells out the arguments that it skips, so this keeps compiling linear.
_MAX_PARAMETERS = 12


def direct_macros(tree: nodes.Template) -> dict[str, nodes.Macro]:
    """The top-level macros whose name stands for nothing else, and is only ever called, with arguments that fit."""
    reserved = {*SANDBOX.globals, *IMPLICIT_PARAMETERS, "loop"}
    macros = {
        node.name: node
        for node in tree.body
        if isinstance(node, nodes.Macro) and node.name not in reserved and len(node.args) <= _MAX_PARAMETERS
    }
    if not macros:
        return {}
    # Each mention of a name, less those that are a fitting call. One is left: the definition.
    mentions = Counter[str]()
    for node in walk([tree]):
        if isinstance(node, nodes.EvalContextModifier):
            # Under `autoescape`, a call's result is markup.
            return {}
        if isinstance(node, (nodes.Name, nodes.NSRef, nodes.Macro)):
            mentions[node.name] += 1
        elif isinstance(node, nodes.CallBlock) and isinstance(node.call.node, nodes.Name):
            mentions[node.call.node.name] += 1
        elif isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name):
            called = macros.get(node.node.name)
            if called is not None and bound_arguments(called, node) is not None:
                mentions[called.name] -= 1
    return {name: macro for name, macro in macros.items() if mentions[name] == 1 and not _has_implicit(macro)}


def _has_implicit(macro: nodes.Macro) -> bool:
    return any(isinstance(node, nodes.Name) and node.name in IMPLICIT_PARAMETERS for node in walk([macro]))


def bound_arguments(macro: nodes.Macro, call: nodes.Call) -> list[nodes.Expr | None] | None:
    """The argument for each parameter up to the last one given, or None unless they are given in that order."""
    if call.dyn_args is not None or call.dyn_kwargs is not None or len(call.args) > len(macro.args):
        return None
    bound: list[nodes.Expr | None] = list(call.args)
    for keyword in call.kwargs:
        remaining = [parameter.name for parameter in macro.args[len(bound) :]]
        if keyword.key not in remaining:
            return None
        bound += [None] * remaining.index(keyword.key)
        bound.append(keyword.value)
    return bound


def absent_arguments(macro: nodes.Macro | nodes.CallBlock) -> tuple[Undefined, ...]:
    """The value that stands for each argument where it is not given."""
    return tuple(Undefined(f"parameter {item.name!r} was not provided", name=item.name) for item in macro.args)
