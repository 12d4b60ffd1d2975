"""Rows of ids to transformers' `BatchEncoding`: cut, padded and converted, with no setting kept on shared state."""

import functools
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from chat_templating.encoding.encoder import Encoder
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.template.spans import Range

IGNORED_LABEL = -100
# What pads each column that training adds.
TRAINING_COLUMNS = {"labels": IGNORED_LABEL, "assistant_masks": 0, "completion_mask": 0}
# transformers' way of saying that a model has no maximum length.
_UNLIMITED = int(1e20)
_TRUNCATIONS = (True, "longest_first", "only_first")


@dataclass(slots=True)
class Row:
    text: str
    ids: list[int]
    # The tokens that are learned.
    learned: Sequence[Range] = ()
    # How many tokens were cut off the start, and how many BOS and EOS tokens were added around the text's own.
    skipped: int = 0
    added: tuple[int, int] = (0, 0)


@dataclass(slots=True)
class OutputOptions:
    """The form of the result, under the names of transformers' arguments."""

    padding: Any = False
    truncation: Any = False
    max_length: int | None = None
    padding_side: str | None = None
    return_tensors: Any = None
    return_assistant_tokens_mask: bool = False
    return_labels: bool = False
    pad_to_multiple_of: int | None = None
    return_attention_mask: bool | None = None
    return_token_type_ids: bool | None = None
    return_special_tokens_mask: bool = False
    return_offsets_mapping: bool = False
    return_length: bool = False
    verbose: bool = True

    def limit(self, tokenizer: Any) -> int | None:
        """The length to which rows are cut."""
        truncation = getattr(self.truncation, "value", self.truncation)
        implied = truncation is None and self.padding is False and self.max_length is not None
        if truncation in _TRUNCATIONS or implied:
            return self._max_length(tokenizer)
        if truncation and truncation != "do_not_truncate":
            raise ChatTemplateError(f"truncation={self.truncation!r} does not apply to a chat. Pass True or False.")
        return None

    def width(self, tokenizer: Any, rows: list[Row]) -> int:
        """The length to which rows are padded."""
        padding = getattr(self.padding, "value", self.padding)
        if not padding or padding == "do_not_pad":
            return 0
        if padding not in (True, "longest", "max_length"):
            raise ChatTemplateError(f"padding={self.padding!r} is none of True, False, 'longest' and 'max_length'.")
        width = (self._max_length(tokenizer) or 0) if padding == "max_length" else max(len(row.ids) for row in rows)
        return width + -width % (self.pad_to_multiple_of or 1)

    def _max_length(self, tokenizer: Any) -> int | None:
        if self.max_length is None:
            return tokenizer.model_max_length if tokenizer.model_max_length <= _UNLIMITED else None
        if not hasattr(self.max_length, "__index__") or self.max_length < 1:
            raise ChatTemplateError(f"max_length must be a whole number above 0, not {self.max_length!r}.")
        return self.max_length


OUTPUT_OPTIONS = frozenset(field.name for field in fields(OutputOptions))


def cut(row: Row, limit: int, side: str) -> None:
    excess = len(row.ids) - limit
    if excess <= 0:
        return
    before, after = row.added
    start = before if side == "left" else len(row.ids) - after - excess
    del row.ids[start : start + excess]
    row.skipped = excess if side == "left" else 0
    if row.learned:
        shifted = [(max(low - row.skipped, 0), min(high - row.skipped, limit)) for low, high in row.learned]
        row.learned = [(low, high) for low, high in shifted if low < high]
        if not row.learned:
            raise ChatTemplateError(
                f"max_length={limit} cuts away every token that would be learned; the chat has {limit + excess}. "
                "Raise max_length, or leave this chat out."
            )


def pack(tokenizer: Any, encoder: Encoder, rows: list[Row], output: OutputOptions, is_batch: bool) -> Any:
    width = output.width(tokenizer, rows)
    side = output.padding_side or tokenizer.padding_side
    if side not in ("left", "right"):
        raise ChatTemplateError(f"padding_side must be 'left' or 'right', not {side!r}.")
    columns = _columns(tokenizer, encoder, rows, output)
    pad_id = 0
    if width and any(len(row.ids) < width for row in rows):
        fills = _fills(tokenizer)
        pad_id = fills["input_ids"]
        for name, column in columns.items():
            for values in column:
                at = 0 if side == "left" else len(values)
                values[at:at] = [fills[name]] * (width - len(values))
    data: dict[str, Any] = dict(columns)
    if output.return_length:
        data["length"] = [len(ids) for ids in columns["input_ids"]]
    for ids in columns["input_ids"] if output.max_length is None else ():
        if len(ids) > tokenizer.model_max_length:
            tokenizer._eventual_warn_about_too_long_sequence(ids, None, output.verbose)
    if not is_batch and not output.return_tensors:
        for name, column in columns.items():
            data[name] = column[0]
    result = batch_encoding(data, Encodings(encoder, rows, width, side, pad_id) if encoder.has_encodings else None)
    if output.return_tensors:
        _convert(result, getattr(output.return_tensors, "value", output.return_tensors))
    return result


def _columns(tokenizer: Any, encoder: Encoder, rows: list[Row], output: OutputOptions) -> dict[str, list[list[Any]]]:
    names = tokenizer.model_input_names
    has_types = "token_type_ids" in names if output.return_token_type_ids is None else output.return_token_type_ids
    has_mask = "attention_mask" in names if output.return_attention_mask is None else output.return_attention_mask
    columns: dict[str, list[list[Any]]] = defaultdict(list)
    for row in rows:
        length = len(row.ids)
        columns["input_ids"].append(row.ids.copy() if output.padding else row.ids)
        if has_types:
            columns["token_type_ids"].append([0] * length)
        if has_mask:
            columns["attention_mask"].append([1] * length)
        if output.return_special_tokens_mask:
            columns["special_tokens_mask"].append(_around(row, [0] * length, 1))
        if output.return_offsets_mapping:
            columns["offset_mapping"].append(_around(row, encoder.offsets(row.text)[row.skipped :], (0, 0)))
        if output.return_assistant_tokens_mask:
            columns["assistant_masks"].append(mask := [0] * length)
            for start, end in row.learned:
                mask[start:end] = [1] * (end - start)
        if output.return_labels:
            columns["labels"].append(labels := [IGNORED_LABEL] * length)
            for start, end in row.learned:
                labels[start:end] = row.ids[start:end]
    return columns


def _around(row: Row, own: list[Any], filler: Any) -> list[Any]:
    before, after = row.added
    return [filler] * before + own[: len(row.ids) - before - after] + [filler] * after


def pad_token_of(tokenizer: Any) -> str:
    token = tokenizer.pad_token or tokenizer.eos_token
    if token is None:
        raise ChatTemplateError("Padding needs a pad token or an EOS token, and this tokenizer has neither.")
    return token


def _fills(tokenizer: Any) -> dict[str, Any]:
    return {
        "input_ids": tokenizer.convert_tokens_to_ids(pad_token_of(tokenizer)),
        "token_type_ids": tokenizer.pad_token_type_id,
        "attention_mask": 0,
        "special_tokens_mask": 1,
        "offset_mapping": (0, 0),
        **TRAINING_COLUMNS,
    }


def _convert(result: Any, kind: str) -> None:
    if kind not in ("pt", "np", "mlx"):
        raise ChatTemplateError(f"return_tensors must be 'pt', 'np' or 'mlx', not {kind!r}.")
    is_ragged = len({len(ids) for ids in result["input_ids"]}) > 1
    if is_ragged and kind != "np":
        raise ChatTemplateError("The chats differ in length, so they make no tensor. Pass padding=True.")
    if is_ragged or kind == "mlx":
        result.convert_to_tensors(kind)
        return
    for name, column in result.data.items():
        array = _array(column)
        result.data[name] = import_extra("torch", "torch").from_numpy(array) if kind == "pt" else array


def _array(column: list[Any]) -> Any:
    import numpy

    if not isinstance(column[0], list) or not column[0] or not isinstance(column[0][0], int):
        return numpy.array(column, dtype=numpy.int64)
    # numpy looks at each number twice, and takes three times as long.
    packed = bytearray().join([struct.pack(f"{len(row)}q", *row) for row in column])
    return numpy.frombuffer(packed, numpy.int64).reshape(len(column), -1)


@functools.cache
def _batch_encoding_class() -> Any:
    from transformers import BatchEncoding

    return BatchEncoding


def batch_encoding(data: dict[str, Any], encodings: "Encodings | None") -> Any:
    """Its constructor takes as long as rendering a short chat, and only sets these."""
    result = object.__new__(_batch_encoding_class())
    result.data, result._encodings, result._n_sequences = data, encodings, None if encodings is None else 1
    return result


class Encodings(Sequence[Any]):
    """What `BatchEncoding.tokens` and `char_to_token` read. Few callers do, so it is made when asked for."""

    __slots__ = ("_encoder", "_made", "_pad_id", "_rows", "_side", "_width")

    def __init__(self, encoder: Encoder, rows: list[Row], width: int = 0, side: str = "right", pad_id: int = 0) -> None:
        self._encoder, self._rows, self._width, self._side = encoder, rows, width, side
        self._pad_id = pad_id
        self._made: list[Any] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if self._made is None:
            self._made = [self._make(row) for row in self._rows]
        return self._made[index]

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return list, (self[:],)
        except ChatTemplateError:
            return type(None), ()

    def _make(self, row: Row) -> Any:
        encoding = self._encoder.encoding(row.text)
        before, after = row.added
        encoding.truncate(len(row.ids) - before - after, direction="left" if row.skipped else "right")
        for side, added in (("left", row.ids[:before][::-1]), ("right", row.ids[len(row.ids) - after :])):
            for token_id in added:
                encoding.pad(
                    len(encoding) + 1, direction=side, pad_id=token_id, pad_token=self._encoder.token(token_id)
                )
        encoding.pad(
            self._width, direction=self._side, pad_id=self._pad_id, pad_token=self._encoder.token(self._pad_id)
        )
        return encoding
