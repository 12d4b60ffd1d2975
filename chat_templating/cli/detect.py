"""`chat-templating detect`: find the format of a checkpoint that has no template."""

import sys
from typing import Annotated

import typer

from chat_templating.cli.model_commands import Device, finish
from chat_templating.cli.options import AsJson, Model, Revision
from chat_templating.errors import MissingExtraError


def command(
    model: Model,
    weights: Annotated[
        bool | None, typer.Option(help="Also ask the weights. Default: if they are on disk already.")
    ] = None,
    revision: Revision = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Rank the built-in formats for a checkpoint with no template. Changes nothing."""
    from chat_templating.contract import detect
    from chat_templating.contract.loading import load_tokenizer, with_revision
    from chat_templating.contract.weights import has_weights_on_disk, load_model

    model, revision = with_revision(model, revision)
    tokenizer, loaded = load_tokenizer(model, revision), None
    if weights or (weights is None and has_weights_on_disk(model, revision)):
        print("Loading the weights. --no-weights goes by the vocabulary alone.", file=sys.stderr)
        try:
            loaded = load_model(model, revision, device)
        except MissingExtraError as error:
            if weights:
                raise
            print(f"Going on without them. {error}", file=sys.stderr)
    detection = detect(tokenizer, loaded)
    finish(detection, as_json, detection.best is not None)
