"""Finding the namespaces that need no object, because their attributes can be Python's local variables.

Jinja's loops cannot change an outer variable, so templates keep all their state in `namespace(...)`. Nearly always
they only get and set its attributes, in the statements that follow.
"""

from collections import defaultdict
from collections.abc import Iterable

from jinja2 import nodes

from chat_templating.engine.analysis.tree import is_namespace_call

# Each definition sets them all, so this keeps compiling linear.
_MAX_ATTRIBUTES = 12


def defined_namespace(node: nodes.Node) -> str | None:
    """The name that `{% set name = namespace(...) %}` sets."""
    if isinstance(node, nodes.Assign) and isinstance(node.target, nodes.Name) and is_namespace_call(node.node):
        return node.target.name
    return None


def local_namespaces(tree: nodes.Template) -> dict[str, list[str]]:
    """Each name that is never used in another way, with the attributes that the template gets or sets on it."""
    finder = _Finder()
    finder.visit_all(tree.body, frozenset())
    if "namespace" in finder.rebound:
        return {}
    return {
        name: sorted(attributes)
        for name, attributes in finder.attributes.items()
        if name not in finder.need_objects and len(attributes) <= _MAX_ATTRIBUTES
    }


class _Finder:
    def __init__(self) -> None:
        self.attributes: dict[str, set[str]] = defaultdict(set)
        self.need_objects: set[str] = set()
        self.rebound: set[str] = set()

    def visit_all(self, siblings: Iterable[nodes.Node], defined: frozenset[str]) -> None:
        """`defined` are the namespaces that are certainly set by now, in the same Python function."""
        for node in siblings:
            name = defined_namespace(node)
            if name is None or name in defined or name == "namespace":
                self._visit(node, defined)
                continue
            assert isinstance(node, nodes.Assign) and isinstance(node.node, nodes.Call)
            self._visit(node.node, defined)
            self.attributes[name].update(keyword.key for keyword in node.node.kwargs)
            defined |= {name}

    def _visit(self, node: nodes.Node, defined: frozenset[str]) -> None:
        if isinstance(node, nodes.NSRef):
            self._note_attribute(node.name, node.attr, defined)
        elif isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
            self._note_attribute(node.node.name, node.attr, defined)
        else:
            self._note_other_use(node)
            # Field by field, since what the `if` branch defines is not defined in the `else`.
            for _, field in node.iter_fields():
                children = [
                    item for item in (field if type(field) is list else [field]) if isinstance(item, nodes.Node)
                ]
                self.visit_all(children, frozenset() if _is_function(node) else defined)

    def _note_other_use(self, node: nodes.Node) -> None:
        if isinstance(node, (nodes.Name, nodes.Macro)):
            self.need_objects.add(node.name)
            if isinstance(node, nodes.Macro) or node.ctx != "load":
                self.rebound.add(node.name)
        match node:
            # `ns.get(...)` is compiled as a method of `ns` itself.
            case nodes.Call(node=nodes.Getattr(node=nodes.Name(name=owner))):
                self.need_objects.add(owner)

    def _note_attribute(self, name: str, attribute: str, defined: frozenset[str]) -> None:
        if name in defined and not attribute.startswith("_"):
            self.attributes[name].add(attribute)
        else:
            self.need_objects.add(name)


def _is_function(node: nodes.Node) -> bool:
    """Whether the node's body has variables of its own, out of reach of those around it."""
    is_recursive_loop = isinstance(node, nodes.For) and node.recursive
    return is_recursive_loop or isinstance(node, (nodes.Macro, nodes.CallBlock, nodes.Block))
