"""`prepare`: reading, encoding and writing a whole data set."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import templates_of
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.loading import load_tokenizer
from chat_templating.storage.atomic import replacing
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.prepared_file import PreparedWriter, describe_run
from chat_templating.training.readers.batches import BadRow
from chat_templating.training.readers.files import PARQUET_SUFFIXES, Source, read_batches
from chat_templating.training.readers.sources import list_sources
from chat_templating.training.runners.encoded_batch import Results, encode_batch
from chat_templating.training.runners.workers import default_workers, encode_here
from chat_templating.training.summary import Summary

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Progress = Callable[[Summary, str, float | None], None]


def prepare(
    model: "str | os.PathLike[str] | PreTrainedTokenizerBase",
    data: str | os.PathLike[str] | Iterable[Any],
    output: str | os.PathLike[str],
    *,
    split: str | None = None,
    config: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    drop_columns: Iterable[str] = (),
    keep: Iterable[str] = (),
    max_length: int | None = None,
    too_long: str = "cut",
    train_on: str = "assistant",
    per_turn: bool = False,
    variables: Mapping[str, Any] | None = None,
    allow_dropped: bool = False,
    rearrange: bool | None = None,
    inline_reasoning: bool = False,
    now: datetime | None = None,
    skip_bad: bool = False,
    revision: str | None = None,
    subfolder: str | None = None,
    workers: int | None = None,
    ray: bool | str = False,
    on_progress: Progress | None = None,
) -> Summary:
    """Write `input_ids` and `labels` for every row of `data` to the Parquet file `output`, in input order.

    A bad row raises `ChatTemplateError` and leaves `output` as it was, unless `skip_bad` sends it to a side file.

    Args:
        model: A tokenizer, a Hub id or a folder. `revision` and `subfolder` say where in the repo.
        data: A file, a pattern, a folder, a Hub id, "-" or a `datasets` data set; a list of those; or any rows.
        split: Of a Hub id or a folder. The default is "train". `config` names the data set's configuration.
        encoding: Of text files that are not Unicode.
        columns: The role of columns with other names, such as `{"query_text": "prompt"}`.
        roles: The role of speakers with other names, such as `{"prompter": "user"}`.
        drop_columns: Columns to pass over on purpose.
        keep: Columns to copy to the output, such as ids.
        too_long: What happens past `max_length`: "cut", "drop" or "error".
        train_on: What is learned: "assistant", "last" (the last reply) or "all".
        per_turn: Give every reply a row of its own, even where fewer rows would do.
        variables: For the template. A row's own `chat_template_kwargs` win.
        allow_dropped: Accept rows of which the template leaves something out.
        rearrange: False refuses a chat that the template cannot take as it is ordered.
        inline_reasoning: Where the template has no format for reasoning, learn it as a `<think>` block of text.
        now: The date for templates that print one.
        workers: The number of processes.
        ray: True for a local Ray or the one already connected, or else a cluster's address.
        on_progress: Gets the summary so far, the source being read, and the share of it done where that is known.
    """
    import_extra("pyarrow", "data")
    sources, output = list_sources(data, split, config), Path(output)
    _check_output(output, sources)
    if workers is not None and workers < 1:
        raise ChatTemplateError(f"The number of workers must be at least 1, not {workers}.")
    tok = load_tokenizer(model, revision, subfolder=subfolder)
    encoder = RowEncoder(
        tok,
        max_length=max_length,
        too_long=too_long,
        train_on=train_on,
        per_turn=per_turn,
        variables=variables,
        allow_dropped=allow_dropped,
        rearrange=rearrange,
        inline_reasoning=inline_reasoning,
        now=(now or datetime.now()) if _prints_the_date(tok) else None,  # One date, whichever worker renders a row.
        columns=columns,
        roles=roles,
        drop_columns=drop_columns,
        keep=keep,
    )
    batches = read_batches(sources, encoding, encoder.mapping)
    if ray:
        from chat_templating.training.runners.on_ray import encode_on_ray

        results = encode_on_ray(encoder, batches, None if ray is True else ray, workers)
    else:
        results = encode_here(encoder, batches, workers or default_workers())
    with closing(results):
        return _write(encoder, results, output, skip_bad, on_progress)


def _prints_the_date(tok: "PreTrainedTokenizerBase") -> bool:
    return "strftime_now" in str(templates_of(tok))


def _bad_rows_path(output: Path) -> Path:
    return output.with_suffix(".bad.jsonl")


def _check_output(output: Path, sources: list[Source]) -> None:
    if output.is_dir() or output.suffix.lower() not in PARQUET_SUFFIXES:
        raise ChatTemplateError(f"The output must be a file whose name ends in .parquet, not {output}.")
    for written in filter(Path.exists, (output, _bad_rows_path(output))):
        if any(source.path and source.path.samefile(written) for source in sources):
            raise ChatTemplateError(f"{written} is an input, and would be overwritten. Choose another output.")


def _write(encoder: RowEncoder, results: Results, output: Path, skip_bad: bool, progress: Progress | None) -> Summary:
    summary, record = Summary(str(output)), describe_run(encoder)
    output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        bad_rows = _BadRows(_bad_rows_path(output), stack)
        draft = stack.enter_context(replacing(output))
        writer = stack.enter_context(closing(PreparedWriter(draft, record, encoder.mapping.keep)))
        for batch, encoded in results:
            if writer.width and encoded.columns and len(encoded.columns) != writer.width:
                encoded = encode_batch(encoder, batch, writer.width)  # Its worker could not know what came before.
            if encoded.bad_rows and not skip_bad:
                raise encoded.bad_rows[0].as_error()
            bad_rows.write(encoded.bad_rows)
            if encoded.columns:
                writer.write(encoded.columns, encoded.kept)
            summary.add(encoded)
            if progress:
                progress(summary, batch.source, batch.share_read)
        if not summary.rows:
            raise ChatTemplateError(summary.why_no_rows(str(bad_rows.first)))
        writer.finish()
    if bad_rows.first:
        summary.bad_rows_file = str(bad_rows.path)
    elif skip_bad:
        bad_rows.path.unlink(missing_ok=True)  # An earlier run's list would pass for this one's.
    return summary


class _BadRows:
    """The side file. It is made when the first bad row comes, and takes its name when `stack` closes without error."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._stack = path, stack
        self.first: BadRow | None = None

    def write(self, rows: list[BadRow]) -> None:
        for row in rows:
            if self.first is None:
                self.first = row
                temporary = self._stack.enter_context(replacing(self.path))
                # A lone surrogate becomes the escape that JSON has for it.
                self._file = self._stack.enter_context(temporary.open("w", encoding="utf-8", errors="backslashreplace"))
            entry = {"file": row.source, row.unit: row.number, "reason": row.reason, "data": row.row}
            self._file.write(json.dumps(entry, ensure_ascii=False, default=str) + "\n")
