"""`chat-templating render`."""

import json
import sys
from typing import Annotated, Any

import typer

from chat_templating.cli.options import AllowDropped, Model, Revision, Variables, parse_variables
from chat_templating.cli.terminal import printable
from chat_templating.messages.roles import assistant_spoke_last
from chat_templating.storage import read_templates
from chat_templating.template import ChatTemplate
from chat_templating.template.selection import select_template
from chat_templating.training import read_chat


def command(
    model: Model,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A JSON chat, or - for standard input.")],
    ids: Annotated[bool, typer.Option("--ids", help="Print the token ids as JSON.")] = False,
    generation_prompt: Annotated[
        bool | None, typer.Option(help="Cue the assistant to answer. The default, unless it spoke last.")
    ] = None,
    template: Annotated[str | None, typer.Option(help="One of the model's named templates.")] = None,
    revision: Revision = None,
    allow_dropped: AllowDropped = False,
    variables: Variables = None,
) -> None:
    """Print the prompt for a chat."""
    chat = read_chat(file)
    messages = chat["messages"]
    options: dict[str, Any] = {
        "tools": chat.get("tools"),
        "documents": chat.get("documents"),
        "add_generation_prompt": not assistant_spoke_last(messages) if generation_prompt is None else generation_prompt,
        "allow_dropped": allow_dropped,
        "chat_template_kwargs": parse_variables(variables),
    }
    if ids:
        tokenizer = _load_tokenizer(model, revision)
        print(json.dumps(tokenizer.apply_chat_template(messages, chat_template=template, return_dict=False, **options)))
        return
    # Text needs no vocabulary, and so not the seconds that importing transformers takes.
    stored = read_templates(model, revision)
    compiled = ChatTemplate(select_template(stored.templates, template, options["tools"]))
    known = stored.special_tokens | options["chat_template_kwargs"]
    if compiled.variables & {"bos_token", "eos_token"} - known.keys():
        # Some tokenizer classes have these as defaults, which stand in no file.
        known = _load_tokenizer(model, revision).special_tokens_map | known
    text = compiled.render(messages, **options | {"chat_template_kwargs": known})
    sys.stdout.write(printable(text) + "\n" * (not text.endswith("\n")) if sys.stdout.isatty() else text)


def _load_tokenizer(model: str, revision: str | None) -> Any:
    from chat_templating.tokenizer import AutoChatTokenizer

    return AutoChatTokenizer.from_pretrained(model, revision=revision)
