"""`chat-templating verify`: hold models against a contract."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chat_templating.cli import UNUSABLE_INPUT
from chat_templating.cli.model_commands import Device
from chat_templating.cli.options import AsJson, Revision, Subfolder
from chat_templating.cli.terminal import printable
from chat_templating.errors import ChatTemplateError

if TYPE_CHECKING:
    from chat_templating.analysis.report import Report
    from chat_templating.contract import Contract


def command(
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="The YAML file.")],
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL...]", help="Hub ids, id@revision or folders. Default: the contract's model."),
    ] = None,
    generate: Annotated[bool, typer.Option("--generate", help="Also check that the weights know the format.")] = False,
    revision: Revision = None,
    subfolder: Subfolder = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Check that each model still gives the contract's tokens."""
    from chat_templating.contract import Contract

    loaded = Contract.load(contract)
    results: list[dict[str, Any]] = []
    if not models:
        own_name, own_revision = loaded.own_model()
        models, revision = [own_name], revision or own_revision
        subfolder = loaded.terms.subfolder if subfolder is None else subfolder
    for name in models:
        try:
            report = _verify(loaded, name, revision, subfolder, generate, device)
        except ChatTemplateError as error:
            # One variant that does not load must not hide the state of the others.
            print(f"error: {printable(str(error))}", file=sys.stderr)
            results.append({"name": name, "ok": False, "error": str(error)})
            continue
        results.append(report.to_dict())
        if not as_json:
            print(printable(str(report)), flush=True)
    ok = all(result["ok"] for result in results)
    if as_json:
        print(json.dumps({"ok": ok, "models": results}, indent=2))
    raise typer.Exit(0 if ok else UNUSABLE_INPUT if any("error" in result for result in results) else 1)


def _verify(
    contract: "Contract", name: str, revision: str | None, subfolder: str | None, generate: bool, device: str | None
) -> "Report":
    from chat_templating.analysis.sources import source_name
    from chat_templating.loading import load_model, needs_processor, with_revision

    name, revision = with_revision(name, revision)
    tokenizer = contract.load_subject(name, revision, subfolder)
    model = None
    if generate:
        takes_media = needs_processor(name, revision, subfolder=subfolder)
        model = load_model(name, revision, device, subfolder=subfolder, takes_media=takes_media)
    report = contract.compare(tokenizer, model)
    report.name = source_name(name, revision, subfolder)
    return report
