"""`chat-templating prepare`: data sets to a Parquet file of ids and labels."""

import json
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

from chat_templating.cli.options import AllowDropped, AsJson, Model, Revision, Variables, parse_variables
from chat_templating.cli.terminal import printable

if TYPE_CHECKING:
    from chat_templating.training import Summary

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


def command(
    model: Model,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="JSON, JSONL, CSV or Parquet files, or saved data sets.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The Parquet file to write.")],
    max_length: Annotated[int | None, typer.Option(help="Cut rows to this many tokens.")] = None,
    train_on: Annotated[str, typer.Option(metavar="assistant|last|all", help="What is learned.")] = "assistant",
    per_turn: Annotated[bool, typer.Option("--per-turn", help="Write one row per assistant turn.")] = False,
    variables: Variables = None,
    allow_dropped: AllowDropped = False,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Move bad rows to OUTPUT.bad.jsonl and go on.")] = False,
    encoding: Annotated[str | None, typer.Option(help="The encoding of text files that are not Unicode.")] = None,
    revision: Revision = None,
    workers: Annotated[int | None, typer.Option(help="Processes to use. Default: one per core, up to 8.")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Run on Ray: a local one, or the cluster at ADDRESS.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Turn chats into a Parquet file of input_ids and labels for training."""
    from chat_templating.training import prepare

    with _cleaning_up_when_terminated(), _ProgressLine() as progress:
        summary = prepare(
            model,
            files,
            output,
            max_length=max_length,
            train_on=train_on,
            per_turn=per_turn,
            variables=parse_variables(variables),
            allow_dropped=allow_dropped,
            skip_bad=skip_bad,
            encoding=encoding,
            revision=revision,
            workers=workers,
            ray=True if ray == _LOCAL else ray or False,
            on_progress=progress.show,
        )
    print(json.dumps(summary.as_dict(), indent=2) if as_json else printable("\n".join(_report(summary))))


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


def _report(summary: "Summary") -> Iterator[str]:
    yield f"Wrote {summary.output}"
    yield f"Rows      {summary.rows:,} written, from {summary.rows_read:,} read"
    yield f"Tokens    {summary.tokens:,}, of which {summary.share_learned:.1%} are learned"
    yield f"Rows cut  {summary.rows_cut:,}"
    if summary.rows_left_out:
        yield f"Left out  {summary.rows_left_out:,} marked `label: false`"
    if summary.rows_skipped:
        yield f"Skipped   {summary.rows_skipped:,} bad, listed in {summary.bad_rows_file}"
    yield f"Lengths   {summary.longest:,} tokens at most"
    fullest = max(summary.lengths.values())
    for limit, count in summary.lengths.items():
        yield f"  up to {limit:>9,}  {count:>11,}  {'#' * round(count / fullest * _BAR_WIDTH)}".rstrip()
