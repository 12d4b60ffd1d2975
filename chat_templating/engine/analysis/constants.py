"""The texts, numbers and names that a template spells."""

from jinja2 import nodes

from chat_templating.engine.analysis.tree import walk

_STRIPS = frozenset({"strip", "lstrip", "rstrip", "trim"})
_CUTS = frozenset(
    {"split", "rsplit", "partition", "rpartition", "replace", "removeprefix", "removesuffix"}
    | {"find", "rfind", "index", "rindex", "startswith", "endswith"}
)


class Constants:
    def __init__(self, tree: nodes.Template) -> None:
        self.literals: set[str] = set()
        # Names of attributes, which may be keys of the input.
        self.attributes: set[str] = set()
        # The texts at which the template cuts other text, or which it takes out.
        self.separators: set[str] = set()
        # Whole numbers, with which the template may compare a count of messages.
        self.numbers: set[int] = set()
        self.has_generation_blocks = False
        for node in walk(tree.body):
            if isinstance(node, nodes.TemplateData):
                self.literals.add(node.data)
            elif isinstance(node, nodes.Const) and isinstance(node.value, str):
                self.literals.add(node.value)
            elif isinstance(node, nodes.Const) and type(node.value) is int:
                self.numbers.add(node.value)
            elif isinstance(node, nodes.Getattr):
                self.attributes.add(node.attr)
            elif isinstance(node, nodes.OverlayScope):
                self.has_generation_blocks = True
            elif isinstance(node, nodes.Filter):
                self._note_separator(node.name, node.args)
            elif isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
                self._note_separator(node.node.attr, node.args)
            elif isinstance(node, nodes.Compare) and node.ops[0].op in ("in", "notin"):
                self._note_separator("find", [node.expr])

    def _note_separator(self, operation: str, arguments: list[nodes.Expr]) -> None:
        if arguments and isinstance(arguments[0], nodes.Const) and isinstance(text := arguments[0].value, str):
            if operation in _STRIPS:
                self.separators.update(text)
            # A plain word that the template only looks for is more likely a key or a role.
            elif operation in _CUTS and text and (operation == "replace" or not text.isidentifier()):
                self.separators.add(text)
