"""The Parquet file that `prepare` writes, and the record in it of what made the rows."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from chat_templating.encoding import templates_of
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.table import COLUMNS, Column

# Version 1 has no kept columns, and its record has fewer options. Its rows are read alike.
FORMAT_VERSION = 2
METADATA_KEY = b"chat_templating"
_ROW_GROUP_VALUES = 2**22


class PreparedWriter:
    """Appends rows to a Parquet file. The first rows decide whether it has the columns of preference pairs."""

    def __init__(self, path: Path, record: dict[str, Any], keep: Sequence[str]) -> None:
        self._path, self._metadata, self._keep = path, {METADATA_KEY: json.dumps(record, default=str)}, keep
        self._pyarrow, self._parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
        self._file: Any = None
        self._waiting: list[Any] = []
        self._waiting_kept: list[tuple[Any, ...]] = []
        self._waiting_values = 0
        self.width = 0

    def write(self, columns: list[Column], kept: list[tuple[Any, ...]]) -> None:
        self.width = len(columns)
        arrays = [_list_array(self._pyarrow, column) for column in columns]
        self._waiting.append(self._pyarrow.record_batch(arrays, names=COLUMNS[: self.width], metadata=self._metadata))
        self._waiting_kept += kept
        self._waiting_values += sum(len(column.values) for column in columns)
        if self._waiting_values >= _ROW_GROUP_VALUES:
            self._flush()

    def finish(self) -> None:
        self._flush()
        for name in self._keep:
            if self._file.schema.field(name).type == self._pyarrow.null():
                raise ChatTemplateError(f"No row has a value in `{name}`, so it cannot be kept. Check the name.")

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _flush(self) -> None:
        if not self._waiting:
            return
        table = self._pyarrow.Table.from_batches(self._waiting)
        for at, name in enumerate(self._keep):
            table = table.append_column(name, self._kept_array(name, [values[at] for values in self._waiting_kept]))
        if self._file is None:
            self._open(table.schema)
        elif table.schema != self._file.schema:
            self._rewrite_as(table.schema)
        self._file.write_table(table)
        self._waiting, self._waiting_kept, self._waiting_values = [], [], 0

    def _open(self, schema: Any) -> None:
        self._file = self._parquet.ParquetWriter(self._path, schema, write_statistics=False, write_batch_size=2**16)

    def _kept_array(self, name: str, values: list[Any]) -> Any:
        """In a type that also holds the values written so far."""
        pyarrow = self._pyarrow
        try:
            array = pyarrow.array(values)
            if self._file is None:
                return array
            schemas = [pyarrow.schema([self._file.schema.field(name)]), pyarrow.schema([(name, array.type)])]
            return pyarrow.array(values, pyarrow.unify_schemas(schemas, promote_options="permissive").field(0).type)
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise ChatTemplateError(f"`{name}` cannot be kept, since its values have no one type: {error}") from None

    def _rewrite_as(self, schema: Any) -> None:
        """A kept column has turned out wider than its first values: a reward of 0.5 after many of 0 and 1, say."""
        self._file.close()
        with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
            narrow = shutil.copy(self._path, folder)
            self._open(schema)
            with self._parquet.ParquetFile(narrow) as written:
                for group in range(written.num_row_groups):
                    self._file.write_table(written.read_row_group(group).cast(schema))


def describe_run(encoder: RowEncoder) -> dict[str, Any]:
    tok, labeller, mapping = encoder.tok, encoder.labeller, encoder.mapping
    options = labeller.options
    return {
        "format_version": FORMAT_VERSION,
        "chat_template": templates_of(tok),
        "tokenizer": {"name": tok.name_or_path, "class": type(tok).__name__, **_vocabulary(tok)},
        "options": {
            "max_length": encoder.limit.max_length,
            "too_long": encoder.limit.too_long,
            "truncation_side": encoder.limit.side,
            "train_on": labeller.train_on,
            "per_turn": labeller.per_turn,
            "variables": labeller.variables,
            "allow_dropped": options.allow_dropped,
            "rearrange": options.rearrange,
            "sanitize_control_tokens": options.sanitize_control_tokens,
            "inline_reasoning": labeller.inline_reasoning,
            "now": options.now and options.now.isoformat(),
            "columns": mapping.columns,
            "roles": mapping.roles,
            "drop_columns": mapping.drop_columns,
            "keep": mapping.keep,
        },
    }


def read_record(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The format version, template, tokenizer and options that made a prepared file."""
    pyarrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    try:
        record = json.loads((parquet.read_schema(path).metadata or {})[METADATA_KEY])
        version = record["format_version"]
    except (pyarrow.ArrowInvalid, KeyError, TypeError, ValueError):
        raise ChatTemplateError(f"{path} was not written by `chat-templating prepare`.") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ChatTemplateError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade chat-templating, or prepare the data again."
        )
    return record


def load_prepared(path: str | os.PathLike[str], tok: Any = None) -> Any:
    """Open a prepared file as a `datasets.Dataset`. With `tok`, refuse rows from another template or vocabulary."""
    record = read_record(path)
    if tok is not None:
        differs = {
            "chat template": record["chat_template"] != templates_of(tok),
            "vocabulary": record["tokenizer"]["vocabulary_sha256"] != _vocabulary(tok)["vocabulary_sha256"],
        }
        if any(differs.values()):
            raise ChatTemplateError(
                f"{path} was prepared with another {' and '.join(name for name in differs if differs[name])}, "
                f"from {record['tokenizer']['name']}. Prepare the data again with this tokenizer."
            )
    return import_extra("datasets", "data").Dataset.from_parquet(os.fspath(path))


def _vocabulary(tok: Any) -> dict[str, Any]:
    vocabulary = tok.get_vocab()
    digest = hashlib.sha256(msgspec.json.encode(vocabulary, order="sorted")).hexdigest()
    return {"vocabulary_size": len(vocabulary), "vocabulary_sha256": digest}


def _list_array(pyarrow: Any, column: Column) -> Any:
    offsets = np.zeros(len(column.lengths) + 1, np.int32)
    np.cumsum(column.lengths, out=offsets[1:])
    # Built from buffers, because `pyarrow.array` first imports pandas where that is installed.
    values = pyarrow.Array.from_buffers(pyarrow.int32(), len(column.values), [None, pyarrow.py_buffer(column.values)])
    buffers = [None, pyarrow.py_buffer(offsets)]
    return pyarrow.Array.from_buffers(pyarrow.list_(values.type), len(column.lengths), buffers, children=[values])
