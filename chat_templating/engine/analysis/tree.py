"""Small questions about jinja2's syntax tree."""

from collections.abc import Iterable, Iterator

from jinja2 import nodes


def walk(roots: Iterable[nodes.Node]) -> Iterator[nodes.Node]:
    """These nodes and all below them, in no fixed order. jinja2's `find_all` pays for each level above a node."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        pending += node.iter_child_nodes()


def is_name(node: nodes.Node | None, name: str) -> bool:
    return isinstance(node, nodes.Name) and node.name == name


def chain(node: nodes.BinExpr) -> list[nodes.Expr]:
    """The operands of `a + b + c`, which jinja2 parses to a tree that leans left."""
    operands: list[nodes.Expr] = []
    left: nodes.Expr = node
    while isinstance(left, type(node)):
        operands.append(left.right)
        left = left.left
    return [left, *reversed(operands)]


def constant_key(node: nodes.Getattr | nodes.Getitem) -> str | None:
    if isinstance(node, nodes.Getattr):
        return node.attr
    return node.arg.value if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str) else None


def constant_number(node: nodes.Node | None) -> int | None:
    """The value of `2` or `-1`."""
    if isinstance(node, nodes.Neg) and isinstance(node.node, nodes.Const) and type(node.node.value) is int:
        return -node.node.value
    return node.value if isinstance(node, nodes.Const) and type(node.value) is int else None


def is_positional(node: nodes.Call | nodes.Filter | nodes.Test) -> bool:
    """Whether a call has no keywords, and no `*` or `**`."""
    return not node.kwargs and node.dyn_args is None and node.dyn_kwargs is None


def is_namespace_call(node: nodes.Node) -> bool:
    """Whether this is `namespace(a=..., b=...)`, with public names only."""
    return (
        isinstance(node, nodes.Call)
        and is_name(node.node, "namespace")
        and not node.args
        and node.dyn_args is None
        and node.dyn_kwargs is None
        and not any(keyword.key.startswith("_") for keyword in node.kwargs)
    )
