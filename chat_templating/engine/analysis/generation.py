"""Where a template's `{% generation %}` blocks stand."""

from jinja2 import nodes

# What is written within these may be taken out of the output again, or belongs to the block around it.
_ENCLOSING = (nodes.Macro, nodes.CallBlock, nodes.AssignBlock, nodes.FilterBlock, nodes.OverlayScope)


def has_enclosed_blocks(tree: nodes.Template) -> bool:
    """Whether the pieces that a block writes may not stay where they are, so that only tracing can find them."""
    pending = [(node, False) for node in tree.body]
    while pending:
        node, is_enclosed = pending.pop()
        if is_enclosed and isinstance(node, nodes.OverlayScope):
            return True
        is_enclosed = is_enclosed or isinstance(node, _ENCLOSING) or (isinstance(node, nodes.For) and node.recursive)
        pending += [(child, is_enclosed) for child in node.iter_child_nodes()]
    return False
