"""`chat-templating render`."""

import json
import sys
from typing import Annotated, Any

import typer

from chat_templating.cli.options import (
    AllowDropped,
    Model,
    NoRearrange,
    Revision,
    Subfolder,
    Variables,
    parse_variables,
)
from chat_templating.cli.terminal import printable
from chat_templating.loading import load_tokenizer, with_revision
from chat_templating.messages import ChatRequest, assistant_spoke_last, open_request
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, Checkpoint
from chat_templating.storage.sources import Place, locate, read_place
from chat_templating.storage.tokens import added_tokens
from chat_templating.template import ChatTemplate, Rendering, RenderOptions
from chat_templating.template.escaping import Escaper
from chat_templating.template.inputs import Inputs
from chat_templating.template.renderer_cache import RendererCache
from chat_templating.template.selection import select_template
from chat_templating.training import read_chat


def command(
    model: Model,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A JSON chat or request, or - for standard input.")],
    ids: Annotated[bool, typer.Option("--ids", help="Print the token ids as JSON.")] = False,
    generation_prompt: Annotated[
        bool | None, typer.Option(help="Cue the assistant to answer. The default, unless it spoke last.")
    ] = None,
    template: Annotated[str | None, typer.Option(help="One of the model's named templates.")] = None,
    revision: Revision = None,
    subfolder: Subfolder = None,
    allow_dropped: AllowDropped = False,
    no_rearrange: NoRearrange = False,
    variables: Variables = None,
) -> None:
    """Print the prompt for a chat."""
    request = open_request(read_chat(file))
    _settle_generation_prompt(request, generation_prompt)
    options = RenderOptions(allow_dropped=allow_dropped, rearrange=not no_rearrange)
    inputs = Inputs(request, options, parse_variables(variables)).with_request_body()
    model, revision = with_revision(model, revision)
    if ids:
        from chat_templating.encoding import bind_chat

        chat = bind_chat(load_tokenizer(model, revision, subfolder=subfolder), template, inputs)
        rendering = chat.renderer.trace(chat.conversation)
        output = json.dumps(chat.codec.encoder.encode(rendering.text)) + "\n"
    else:
        rendering = _without_vocabulary(model, revision, subfolder, template, inputs)
        output = rendering.text
        if sys.stdout.isatty():
            output = printable(output if output.endswith("\n") else output + "\n")
    for rearrangement in rendering.rearranged:
        print(f"rearranged: {printable(str(rearrangement))}", file=sys.stderr)
    sys.stdout.write(output)


def _settle_generation_prompt(request: ChatRequest, option: bool | None) -> None:
    """The option comes first, then what the file says, then who spoke last."""
    if option is not None:
        request.add_generation_prompt = option
    elif request.add_generation_prompt is None and not request.continue_final_message:
        request.add_generation_prompt = not assistant_spoke_last(request)


def _without_vocabulary(
    model: str, revision: str | None, subfolder: str | None, name: str | None, inputs: Inputs
) -> Rendering:
    """Text needs only the names of the tokens, and so not the seconds that importing transformers takes."""
    place = locate(model, revision, subfolder=subfolder)
    stored = read_place(place)
    template = ChatTemplate(select_template(stored.templates, name, inputs.tools))
    special = stored.special_tokens
    if template.variables & {"bos_token", "eos_token"} - special.keys() - inputs.variables.keys():
        from chat_templating.tokenizer import AutoChatTokenizer

        # Some tokenizer classes have these as defaults, which stand in no file.
        tokenizer = AutoChatTokenizer.from_pretrained(model, revision=revision, subfolder=subfolder or "")
        special = tokenizer.special_tokens_map | special
    renderer, conversation = _renderers(template, special, place).bind(inputs)
    return renderer.trace(conversation)


def _renderers(template: ChatTemplate, special: dict[str, Any], place: Place) -> RendererCache:
    added = added_tokens(place) if isinstance(place, Checkpoint) else None
    if added is None or not isinstance(place, Checkpoint):
        return template.renderers_without_vocabulary(special)
    declared = place.json(TOKENIZER_CONFIG).get("chat_control_tokens")
    control = template.control_tokens(added, special, declared)
    return RendererCache(template, special, control, Escaper(added), declared)
