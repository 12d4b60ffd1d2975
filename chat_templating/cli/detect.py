"""`chat-templating detect`: find the format of a checkpoint that has no template."""

import sys
from typing import Annotated

import typer

from chat_templating.cli.model_commands import Device, finish
from chat_templating.cli.options import AsJson, Model, Revision, Subfolder
from chat_templating.errors import MissingExtraError


def command(
    model: Model,
    weights: Annotated[
        bool | None, typer.Option(help="Also ask the weights. Default: if they are on disk already.")
    ] = None,
    revision: Revision = None,
    subfolder: Subfolder = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Rank the built-in formats for a checkpoint with no template. Changes nothing."""
    from chat_templating.analysis import detect
    from chat_templating.loading import has_weights_on_disk, load_model, load_tokenizer, with_revision

    model, revision = with_revision(model, revision)
    tokenizer, loaded = load_tokenizer(model, revision, subfolder=subfolder), None
    if weights or (weights is None and has_weights_on_disk(model, revision, subfolder=subfolder)):
        print("Loading the weights. --no-weights goes by the vocabulary alone.", file=sys.stderr)
        try:
            loaded = load_model(model, revision, device, subfolder=subfolder)
        except MissingExtraError as error:
            if weights:
                raise
            print(f"Going on without them. {error}", file=sys.stderr)
    detection = detect(tokenizer, loaded)
    finish(detection, as_json, detection.best is not None)
