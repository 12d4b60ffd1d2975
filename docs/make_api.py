"""Write api.md from the docstrings of the public names.

python docs/make_api.py
"""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Each module, with the names that users import from it. None stands for all of its `__all__`.
PUBLIC = {
    "chat_templating": None,
    "chat_templating.training": None,
    "chat_templating.contract": None,
    "chat_templating.messages": ["read_messages", "read_tools", "to_dict"],
    "chat_templating.replies": ["ReplyStream", "export_response_template"],
    "chat_templating.storage": ["read_templates"],
}
PAGE = Path(__file__).with_name("api.md")


def signature(name: str, function: Any) -> str:
    """From the source, so that it reads the same on every version of every library."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    arguments = definition.args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    return f"{name}({ast.unparse(arguments)})"


def prose(value: Any) -> str:
    """A docstring as Markdown, with its `Args:` as a list."""
    text, _, rest = inspect.cleandoc(value.__doc__ or "").partition("Args:\n")
    arguments, _, afterword = rest.partition("\n\n")
    items = re.split(r"\n(?=\S)", textwrap.dedent(arguments)) if arguments else []
    listed = "\n".join("- `{}`: {}".format(*" ".join(item.split()).split(": ", 1)) for item in items)
    return "\n\n".join(filter(None, [text.strip(), listed, afterword.strip()]))


def describe(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if not inspect.isclass(value):
        yield from (f"```py\n{signature(name, value)}\n```", prose(value))
        return
    yield prose(value)
    for member_name, member in vars(value).items():
        function = getattr(member, "__func__", None) or getattr(member, "fget", member)
        if not member_name.startswith("_") and inspect.isfunction(function) and function.__doc__:
            title = member_name if isinstance(member, property) else signature(member_name, function)
            yield from (f"#### `{name}.{member_name}`", f"```py\n{title}\n```", prose(function))


def page() -> str:
    blocks = [
        "# API reference",
        "Made from the docstrings by `python docs/make_api.py`. The other pages have examples.",
    ]
    seen = set()
    for module_name, names in PUBLIC.items():
        module = importlib.import_module(module_name)
        blocks.append(f"## `{module_name}`")
        for name in names or module.__all__:
            if name not in seen:
                seen.add(name)
                blocks += describe(name, getattr(module, name))
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
