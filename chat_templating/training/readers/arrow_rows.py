"""Column-wise batches, as Arrow, `datasets` and Ray Data hand them over, to plain rows."""

import json
from collections.abc import Callable
from typing import Any

from chat_templating.errors import ChatTemplateError, import_extra

Decoder = Callable[[Any], Any]

_NOT_A_BATCH = "Expected a batch of rows. With `Dataset.map`, pass `batched=True`."


def rows_of(batch: Any) -> list[Any]:
    """The rows of a list, an Arrow table, or a mapping of columns."""
    if isinstance(batch, list):
        return batch
    if hasattr(batch, "pa_table"):
        if isinstance(batch, import_extra("datasets.formatting.formatting", "data").LazyRow):
            raise ChatTemplateError(_NOT_A_BATCH)
        # The batches of `Dataset.map` have their table at hand, and its types tell padding from real nulls.
        batch = batch.pa_table
    if hasattr(batch, "to_pylist"):
        rows = batch.to_pylist()
        decode = _decoder(import_extra("pyarrow", "data").struct(list(batch.schema)))
        return [decode(row) for row in rows] if decode else rows
    columns = {name: _plain(batch[name]) if hasattr(batch[name], "tolist") else batch[name] for name in batch}
    if not all(isinstance(column, list) for column in columns.values()) or len(set(map(len, columns.values()))) > 1:
        raise ChatTemplateError(_NOT_A_BATCH)
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def is_arrow(batch: Any) -> bool:
    """Whether the batch's objects were structs, each with a null for every key that only others have."""
    return not isinstance(batch, list)


def _plain(value: Any) -> Any:
    """Ray Data's default batches hold NumPy arrays wherever the data has a list."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return {name: _plain(item) for name, item in value.items()} if isinstance(value, dict) else value


def _decoder(kind: Any) -> Decoder | None:
    """What undoes Arrow's changes to values of this type. None if it makes none but padding with nulls."""
    types = import_extra("pyarrow", "data").types
    if getattr(kind, "extension_name", None) == "arrow.json":
        # `datasets` stores values of mixed types so. They would otherwise be read as quoted text.
        return lambda text: text and json.loads(text)
    if types.is_map(kind):
        decode_value = _decoder(kind.item_type) or (lambda value: value)
        return lambda pairs: None if pairs is None else {key: decode_value(value) for key, value in pairs}
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        decode_item = _decoder(kind.value_type)
        return (lambda items: items and [decode_item(item) for item in items]) if decode_item else None
    if not types.is_struct(kind):
        return None
    decoders = {field.name: decode for field in kind if (decode := _decoder(field.type))}

    def decode_struct(value: dict[str, Any] | None) -> dict[str, Any] | None:
        return value and value | {name: decode(value[name]) for name, decode in decoders.items()}

    return decode_struct if decoders else None
