"""Choosing one template among a tokenizer's."""

from typing import Any

from chat_templating.errors import ChatTemplateError

DEFAULT = "default"
Templates = dict[str, str]

_NO_TEMPLATE = """This tokenizer has no chat template, and a guess would quietly make the model worse. To get one:
  - use the model's chat or instruct version, which has one;
  - run `chat-templating detect MODEL`, to see if a built-in format fits;
  - call tok.load_chat_template(source) with a file, a built-in format's name or another model;
  - call tok.use_format("chatml", model), to train a base model for chat;
  - set tok.chat_template, or pass chat_template=, to Jinja source."""


def named_templates(value: object, where: str) -> Templates:
    """Templates by name, from any form that transformers accepts: a string, a dict or a list of named ones."""
    if value is None:
        return {}
    if isinstance(value, str):
        return {DEFAULT: value}
    if isinstance(value, list | tuple) and all(isinstance(entry, dict) for entry in value):
        value = {
            entry["name"] if isinstance(entry.get("name"), str) else None: entry.get("template") for entry in value
        }
    if not isinstance(value, dict) or not all(isinstance(text, str) for pair in value.items() for text in pair):
        raise ChatTemplateError(f'{where} must be a string, or a list of objects with a "name" and a "template".')
    return dict(value)


def select_template(templates: Any, requested: str | None, tools: Any) -> str:
    """The source to use. `requested` is source or a name, never a path: servers pass it on from their clients."""
    if type(requested) is str and type(templates) is str and "{{" in requested:
        return requested
    named = named_templates(templates or None, "chat_template")
    if requested is not None:
        if not isinstance(requested, str):
            raise ChatTemplateError(f"chat_template must be Jinja source or a name, not a {type(requested).__name__}.")
        if requested in named:
            return named[requested]
        if "{{" in requested or "{%" in requested:
            return requested
        raise ChatTemplateError(
            f"chat_template={requested[:80]!r} is neither Jinja source nor the name of one of this tokenizer's "
            f"templates {sorted(named)}. For a file or a built-in format, call tok.load_chat_template(source)."
        )
    if not named:
        raise ChatTemplateError(_NO_TEMPLATE)
    has_tools = tools is not None and not (isinstance(tools, (list, tuple)) and not tools)
    if "tool_use" in named and (has_tools or (tools is not None and DEFAULT not in named)):
        return named["tool_use"]
    if DEFAULT not in named:
        raise ChatTemplateError(f"This tokenizer has no default template. Pass chat_template=, one of {sorted(named)}.")
    return named[DEFAULT]
