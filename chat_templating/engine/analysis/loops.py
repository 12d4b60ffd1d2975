"""What can be read off a loop without running it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from chat_templating.engine.analysis.tree import chain, constant_key, constant_number, is_name, is_positional, walk

_COUNTERS = frozenset({"index", "index0", "revindex", "revindex0", "length"})


def loop_uses(node: nodes.Node) -> Iterator[str | None]:
    """Each attribute of `loop` that `node` reads, and None for any other use of it."""
    if isinstance(node, nodes.Getattr) and is_name(node.node, "loop"):
        yield node.attr
    elif is_name(node, "loop"):
        yield None
    else:
        for child in node.iter_child_nodes(exclude=("body",) if isinstance(node, nodes.For) else None):
            yield from loop_uses(child)


def keys_read(loop: nodes.For) -> Counter[str]:
    """How often the loop reads each key of its item. Empty if the item's name is also given to something else."""
    counts = Counter[str]()
    if not isinstance(loop.target, nodes.Name):
        return counts
    name = loop.target.name
    for use in walk([loop]):
        if isinstance(use, (nodes.Name, nodes.Macro)):
            if use.name == name and use is not loop.target and getattr(use, "ctx", "store") != "load":
                return Counter()
        elif isinstance(use, (nodes.Getattr, nodes.Getitem)) and is_name(use.node, name) and (key := constant_key(use)):
            counts[key] += 1
    return counts


class Flag(NamedTuple):
    """An attribute of a namespace, and the truth value at which a loop does nothing."""

    attribute: nodes.Getattr
    idle_when: bool


def idling_flag(loop: nodes.For) -> Flag | None:
    """The flag of a search such as `{% for ... %}{% if not ns.found %}...{% endif %}{% endfor %}`.

    A pass that does nothing cannot change the flag back, so the loop may end there. Templates are written like this
    because Jinja has no `break` by default, and one such search for each message makes them quadratic.
    """
    if loop.test or loop.else_ or loop.recursive or not isinstance(loop.target, nodes.Name) or not loop.body:
        return None
    *before, last = loop.body
    changing = {loop.target.name, "loop"}
    values = []
    for statement in before:
        if not isinstance(statement, nodes.Assign) or not isinstance(statement.target, nodes.Name):
            return None
        changing.add(statement.target.name)
        values.append(statement.node)
    if not isinstance(last, nodes.If) or not all(_is_count(value, changing) for value in values):
        return None
    if not last.body:
        # `{% if ns.done %}{% else %}...`
        test, idle_when = last.test, True
    elif not last.elif_ and not last.else_:
        test, idle_when = chain(last.test)[0] if isinstance(last.test, nodes.And) else last.test, False
    else:
        return None
    if isinstance(test, nodes.Not):
        test, idle_when = test.node, not idle_when
    if isinstance(test, nodes.Getattr) and isinstance(test.node, nodes.Name) and test.node.name not in changing:
        return Flag(test, idle_when)
    return None


def only_sets_a_flag(loop: nodes.For) -> bool:
    """Whether this is `{% for m in ... %}{% if m.role == 'user' %}{% set ns.found = true %}{% endif %}{% endfor %}`.

    Setting the flag a second time changes nothing, so over mappings such a loop may end with its first match.
    """
    match loop:
        case nodes.For(
            target=nodes.Name(name=item),
            test=None,
            else_=[],
            recursive=False,
            body=[
                nodes.If(test=test, elif_=[], else_=[], body=[nodes.Assign(target=nodes.NSRef(), node=nodes.Const())])
            ],
        ):
            return _cannot_fail_on_a_mapping(test, item)
    return False


def _cannot_fail_on_a_mapping(test: nodes.Node, item: str) -> bool:
    match test:
        case nodes.And() | nodes.Or():
            return all(_cannot_fail_on_a_mapping(operand, item) for operand in chain(test))
        case (
            nodes.Not(node=operand)
            | nodes.Compare(expr=operand, ops=[nodes.Operand(op="eq" | "ne", expr=nodes.Const())])
        ):
            return _cannot_fail_on_a_mapping(operand, item)
        case nodes.Compare(expr=nodes.Const(), ops=[nodes.Operand(op="in" | "notin", expr=owner)]):
            return is_name(owner, item)
        case nodes.Getattr(node=owner) | nodes.Getitem(node=owner):
            key = constant_key(test)
            return is_name(owner, item) and key is not None and not key.startswith("_")
    return False


def _is_count(node: nodes.Node, changing: set[str]) -> bool:
    """Whether this is a sum such as `items|length - loop.index`, which cannot fail if it worked in one pass."""
    if isinstance(node, (nodes.Add, nodes.Sub)):
        return all(_is_count(operand, changing) for operand in chain(node))
    if isinstance(node, nodes.Filter):
        is_length = node.name == "length" and is_positional(node) and not node.args
        return is_length and isinstance(node.node, nodes.Name) and node.node.name not in changing
    if isinstance(node, nodes.Getattr):
        return is_name(node.node, "loop") and node.attr in _COUNTERS
    return constant_number(node) is not None
