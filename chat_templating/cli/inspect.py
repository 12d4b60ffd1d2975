"""`chat-templating inspect`: show a chat token by token."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from chat_templating.cli.options import (
    AllowDropped,
    AsJson,
    Model,
    NoRearrange,
    Revision,
    Subfolder,
    Variables,
    parse_variables,
)
from chat_templating.cli.terminal import printable
from chat_templating.errors import ChatTemplateError


class Command(TyperCommand):
    """Lets `--html` stand without a file, which typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--html" in args:
            at = args.index("--html")
            following = "".join(args[at + 1 : at + 2]) or "--"
            # Taken as the page, MODEL or FILE would leave the command an argument short.
            if following.startswith("--") or self._count_arguments(args[:at] + args[at + 2 :]) < 2:
                args = [*args[:at], "--html=-", *args[at + 1 :]]
        return super().parse_args(ctx, args)

    def _count_arguments(self, words: list[str]) -> int:
        options = [param for param in self.params if param.param_type_name == "option"]
        valued = {name for option in options if not getattr(option, "is_flag", False) for name in option.opts}
        pairs = zip(["", *words], words, strict=False)
        return sum(before not in valued and not word.startswith("--") for before, word in pairs)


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
    subfolder: Subfolder = None,
    allow_dropped: AllowDropped = False,
    no_rearrange: NoRearrange = False,
    variables: Variables = None,
    as_json: AsJson = False,
) -> None:
    """Show each token with its id, its message, and whether it is a control token and learned."""
    from chat_templating.analysis import inspect
    from chat_templating.loading import load_processor_or_tokenizer
    from chat_templating.storage.atomic import replacing
    from chat_templating.training import read_chat

    chat = read_chat(file)
    if html is not None and file != "-" and html.exists() and html.samefile(file):
        raise ChatTemplateError(f"The page would replace the chat in {file}. Give --html another name.")
    inspection = inspect(
        load_processor_or_tokenizer(model, revision, subfolder=subfolder),
        chat,
        chat_template=template,
        add_generation_prompt=generation_prompt,
        train_on=train_on,
        allow_dropped=allow_dropped,
        rearrange=not no_rearrange,
        chat_template_kwargs=parse_variables(variables),
    )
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
