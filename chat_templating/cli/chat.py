"""`chat-templating chat`: a model's answer to one prompt, or an interactive chat."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from chat_templating.cli.model_commands import Device
from chat_templating.cli.options import (
    AllowDropped,
    Model,
    NoRearrange,
    Revision,
    Subfolder,
    Variables,
    parse_variables,
)
from chat_templating.errors import ChatTemplateError, import_extra


def command(
    model: Model,
    prompt: Annotated[
        str | None, typer.Argument(metavar="[PROMPT]", help="Answer this and exit; - reads it from stdin.")
    ] = None,
    image: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Show this with the first message. Repeat it for more.")
    ] = None,
    revision: Revision = None,
    subfolder: Subfolder = None,
    system: Annotated[str | None, typer.Option(help="The system message.")] = None,
    resume: Annotated[Path | None, typer.Option(metavar="FILE", help="Go on from the messages in this file.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the messages here after each turn.")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply, in tokens.")] = None,
    temperature: Annotated[float | None, typer.Option(min=0, help="0 is greedy. Default: the model's own.")] = None,
    device: Device = None,
    var: Variables = None,
    allow_dropped: AllowDropped = False,
    no_rearrange: NoRearrange = False,
) -> None:
    """Stream a model's answer to PROMPT. Without one, chat interactively."""
    from chat_templating.cli.chat_session import ChatFiles, Session, has_media, image_part
    from chat_templating.loading import load_model, load_processor, load_tokenizer, needs_processor

    # What is quick to check comes before the model is loaded.
    prompt = sys.stdin.read() if prompt == "-" else prompt
    if prompt is not None and not prompt.strip():
        raise ChatTemplateError("The prompt is empty. Leave it out to chat interactively.")
    variables = parse_variables(var)
    images = [image_part(file) for file in image or ()]
    files = ChatFiles(resume, save)
    options: dict[str, Any] = {
        "messages": files.resume(),
        "chat_template_kwargs": variables,
        "allow_dropped": allow_dropped,
        "rearrange": False if no_rearrange else None,
    }
    import_extra("torch", "torch")
    takes_media = (
        bool(images) or has_media(options["messages"]) or needs_processor(model, revision, subfolder=subfolder)
    )
    tokenizer = (load_processor if takes_media else load_tokenizer)(model, revision, subfolder=subfolder)
    # Without a model first, so that a missing template is reported before any weights are downloaded.
    trial = tokenizer.start_chat(**options)
    if images:
        trial.add({"role": "user", "content": [*images, {"type": "text", "text": prompt or "?"}]})
        trial.prompt_ids()
    weights = load_model(model, revision, device, subfolder=subfolder, takes_media=takes_media)
    session = Session(tokenizer.start_chat(weights, **options), files, _generation_options(max_new_tokens, temperature))
    session.images = images
    if system is not None:
        session.set_system(system)
    if prompt is None:
        session.run()
    else:
        session.answer(prompt)


def _generation_options(max_new_tokens: int | None, temperature: float | None) -> dict[str, Any]:
    options: dict[str, Any] = {} if max_new_tokens is None else {"max_new_tokens": max_new_tokens}
    if temperature is not None:
        options |= {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
    return options
