"""`chat-templating prepare`: data sets to a Parquet file of ids and labels."""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from chat_templating.training import Preview, Summary

_LOCAL = "local"
_RAY_ADDRESS = re.compile(rf"{_LOCAL}|auto|ray://.+|[^/\\]+:\d+")
_BAR_WIDTH = 30


class Command(TyperCommand):
    """Lets `--ray` stand without an address, which typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = [
            f"--ray={_LOCAL}" if argument == "--ray" and not _RAY_ADDRESS.fullmatch(following) else argument
            for argument, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, completed)


def _many(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{text} May be repeated.")


def command(
    model: Model,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...", help="JSON, JSONL, CSV or Parquet files, patterns, folders, Hub ids, or - for stdin."
        ),
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The Parquet file to write.")] = None,
    preview: Annotated[
        int | None, typer.Option(metavar="N", help="Show the first N labelled rows, and write nothing.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="The split of a Hub id or a folder. Default: train.")] = None,
    config: Annotated[str | None, typer.Option(help="The data set's configuration.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The encoding of text files that are not Unicode.")] = None,
    columns: Annotated[
        list[str] | None, _many("--column", "NAME=ROLE", "What a column is for, such as q=prompt.")
    ] = None,
    roles: Annotated[list[str] | None, _many("--role", "NAME=ROLE", "Who a speaker is, such as prompter=user.")] = None,
    drop_columns: Annotated[list[str] | None, _many("--drop-column", "NAME", "Pass a column over.")] = None,
    keep: Annotated[list[str] | None, _many("--keep", "NAME", "Copy a column, such as an id, to the output.")] = None,
    max_length: Annotated[int | None, typer.Option(help="The most tokens that a row may have.")] = None,
    too_long: Annotated[str, typer.Option(metavar="cut|drop|error", help="What happens to a longer row.")] = "cut",
    train_on: Annotated[str, typer.Option(metavar="assistant|last|all", help="What is learned.")] = "assistant",
    per_turn: Annotated[bool, typer.Option("--per-turn", help="Write one row per assistant turn.")] = False,
    variables: Variables = None,
    allow_dropped: AllowDropped = False,
    no_rearrange: NoRearrange = False,
    inline_reasoning: Annotated[
        bool, typer.Option("--inline-reasoning", help="Learn reasoning as <think> text if the model has no format.")
    ] = False,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Move bad rows to OUTPUT.bad.jsonl and go on.")] = False,
    revision: Revision = None,
    subfolder: Subfolder = None,
    workers: Annotated[int | None, typer.Option(help="Processes to use. Default: one per core, up to 8.")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Run on Ray: a local one, or the cluster at ADDRESS.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Turn chats into a Parquet file of input_ids and labels for training."""
    from chat_templating import training

    options: dict[str, Any] = {
        "split": split,
        "config": config,
        "encoding": encoding,
        "columns": _assignments("--column", columns),
        "roles": _assignments("--role", roles),
        "drop_columns": drop_columns or (),
        "keep": keep or (),
        "max_length": max_length,
        "too_long": too_long,
        "train_on": train_on,
        "per_turn": per_turn,
        "variables": parse_variables(variables),
        "allow_dropped": allow_dropped,
        "rearrange": False if no_rearrange else None,
        "inline_reasoning": inline_reasoning,
        "skip_bad": skip_bad,
        "revision": revision,
        "subfolder": subfolder,
    }
    if preview is not None:
        _show(training.preview(model, data, preview, **options), as_json)
        return
    if output is None:
        raise ChatTemplateError("Name the Parquet file to write with --output, or look at some rows with --preview N.")
    with _cleaning_up_when_terminated(), _ProgressLine() as progress:
        on_ray = True if ray == _LOCAL else ray or False
        summary = training.prepare(
            model, data, output, workers=workers, ray=on_ray, on_progress=progress.show, **options
        )
    if as_json:
        print(json.dumps(summary.as_dict(), indent=2))
    else:
        print(printable("\n".join([f"Wrote {summary.output}", *_counts(summary), *_histogram(summary)])))


def _assignments(option: str, given: list[str] | None) -> dict[str, str]:
    assigned: dict[str, str] = {}
    for assignment in given or ():
        name, _, role = assignment.rpartition("=")
        if not name:
            raise ChatTemplateError(f"{option} takes NAME=ROLE, not {assignment!r}.")
        if assigned.setdefault(name, role) != role:
            raise ChatTemplateError(f"{option} gives {name!r} two roles: {assigned[name]} and {role}.")
    return assigned


def _show(preview: "Preview", as_json: bool) -> None:
    if as_json:
        print(json.dumps({"rows": [row.to_dict() for row in preview.rows], "summary": preview.summary.as_dict()}))
        return
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for row in preview.rows:
        print(printable(row.name), row.runs(colour=colour), "", sep="\n")
    skipped = [f"Skipped   {reason}" for reason in preview.bad_rows]
    print(printable("\n".join(["Nothing was written. For these rows:", *_counts(preview.summary), *skipped])))


@contextmanager
def _cleaning_up_when_terminated() -> Iterator[None]:
    """Job schedulers stop a run with SIGTERM, which would leave the unfinished temporary file behind."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class _ProgressLine:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __enter__(self) -> "_ProgressLine":
        self._is_terminal = sys.stderr.isatty()
        self._next_time = 0.0
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def show(self, summary: "Summary", source: str, share: float | None) -> None:
        if (now := time.monotonic()) < self._next_time:
            return
        self._next_time = now + (0.1 if self._is_terminal else 10)
        place = printable(Path(source).name[-30:]) + ("" if share is None else f" {share:.0%}")
        line = f"{place}: {summary.rows:,} rows, {summary.tokens:,} tokens so far"
        print(f"\r{line}\x1b[K" if self._is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)


def _counts(summary: "Summary") -> Iterator[str]:
    written = " written" if summary.output else ""
    yield f"Rows      {summary.rows:,}{written}, from {summary.rows_read:,} read"
    yield f"Tokens    {summary.tokens:,}, of which {summary.share_learned:.1%} are learned"
    inside = f", {summary.rows_cut_inside_reply:,} of them inside a reply" if summary.rows_cut else ""
    yield f"Rows cut  {summary.rows_cut:,}{inside}"
    counts = (
        ("Too long", summary.rows_too_long, "dropped"),
        ("Split", summary.rows_split, "into several rows, so that each reply is learned as it would be generated"),
        ("Fitted", summary.rows_rearranged, f"rearranged for the template: {_listed(summary.rearranged)}"),
        ("Fitted", summary.rearranged.get("text_split", 0), "with text beside a call, which is not learned"),
        ("Escaped", summary.rows_escaped, "with a control token in their text, which stays text"),
        ("Markup", summary.rows_markup_read, "with tags for reasoning or tools, now in the model's own format"),
        ("Markup", summary.rows_markup_as_text, "with tags for reasoning or tools that are learned as plain text"),
        ("Dropped", summary.rows_reasoning_dropped, "lost their reasoning, which the template cannot write"),
        ("Dropped", summary.rows_media_dropped, "lost their images, video or audio"),
        ("Left out", summary.rows_left_out, "marked as not to be trained on, such as with `label: false`"),
        ("Skipped", summary.rows_skipped if summary.bad_rows_file else 0, f"bad, listed in {summary.bad_rows_file}"),
    )
    yield from (f"{title:<9} {count:,} {text}" for title, count, text in counts if count)
    if summary.columns_passed_over:
        yield f"Columns   passed over: {_listed(summary.columns_passed_over)}"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items())


def _histogram(summary: "Summary") -> Iterator[str]:
    yield f"Lengths   {summary.longest:,} tokens at most"
    fullest = max(summary.lengths.values())
    for limit, count in summary.lengths.items():
        yield f"  up to {limit:>9,}  {count:>11,}  {'#' * round(count / fullest * _BAR_WIDTH)}".rstrip()
