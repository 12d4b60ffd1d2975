"""`chat-templating inspect`: show a chat token by token."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from chat_templating.cli.options import AllowDropped, AsJson, Model, Revision, Variables, parse_variables
from chat_templating.cli.terminal import printable


class Command(TyperCommand):
    """Lets `--html` stand without a file, which typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = [*args[1:], "--"]
        is_bare = [word == "--html" and after.startswith("--") for word, after in zip(args, following, strict=False)]
        return super().parse_args(ctx, ["--html=-" if bare else word for word, bare in zip(args, is_bare, strict=True)])


def command(
    model: Model,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A JSON chat, or - for standard input.")],
    html: Annotated[
        Path | None, typer.Option(metavar="[PAGE]", help="Write one self-contained page, here or to stdout.")
    ] = None,
    generation_prompt: Annotated[
        bool | None, typer.Option(help="Cue the assistant to answer. The default, unless it spoke last.")
    ] = None,
    train_on: Annotated[str, typer.Option(help="What is learned: assistant, last or all.")] = "assistant",
    template: Annotated[str | None, typer.Option(help="One of the model's named templates.")] = None,
    revision: Revision = None,
    allow_dropped: AllowDropped = False,
    variables: Variables = None,
    as_json: AsJson = False,
) -> None:
    """Show each token with its id, its message, and whether it is a control token and learned."""
    from chat_templating.contract import inspect
    from chat_templating.contract.loading import load_tokenizer
    from chat_templating.storage.atomic import replacing
    from chat_templating.training import read_chat

    chat = read_chat(file)
    chat["chat_template_kwargs"] = chat.get("chat_template_kwargs", {}) | parse_variables(variables)
    chat |= {"add_generation_prompt": generation_prompt, "train_on": train_on, "allow_dropped": allow_dropped}
    inspection = inspect(load_tokenizer(model, revision), chat_template=template, **chat)
    if html == Path("-"):
        sys.stdout.buffer.write(inspection.to_html().encode())
        return
    if html is not None:
        with replacing(html) as draft:
            draft.write_text(inspection.to_html(), encoding="utf-8")
        print(printable(f"wrote {html}: {inspection.summary()}"), file=sys.stderr)
    if as_json:
        print(json.dumps(inspection.to_dict()))
    elif html is None:
        print(inspection.table(colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
