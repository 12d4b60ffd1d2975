"""Rows of ids to transformers' `BatchEncoding`: cut, padded and converted, with no setting kept on shared state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenizers import Encoding

from chat_templating.compat import batch_encoding, warn_if_too_long
from chat_templating.encoding.encoder import Encoder
from chat_templating.encoding.tensors import packed, padded_array, repeated
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.template.spans import Range

if TYPE_CHECKING:
    from transformers import BatchEncoding, PreTrainedTokenizerBase, TensorType
    from transformers.tokenization_utils_base import TruncationStrategy
    from transformers.utils import PaddingStrategy

IGNORED_LABEL = -100
# What pads each column that training adds.
TRAINING_COLUMNS = {"labels": IGNORED_LABEL, "assistant_masks": 0, "completion_mask": 0}
_CONSTANT_COLUMNS = {"attention_mask": 1, "token_type_ids": 0}
# transformers' way of saying that a model has no maximum length.
_UNLIMITED = int(1e20)
_TRUNCATIONS = (True, "longest_first", "only_first")


@dataclass(slots=True)
class Row:
    """One text with its ids, before padding."""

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

    padding: "bool | str | PaddingStrategy" = False
    truncation: "bool | str | TruncationStrategy | None" = False
    max_length: int | None = None
    padding_side: str | None = None
    return_tensors: "str | TensorType | None" = None
    return_assistant_tokens_mask: bool = False
    return_labels: bool = False
    pad_to_multiple_of: int | None = None
    return_attention_mask: bool | None = None
    return_token_type_ids: bool | None = None
    return_special_tokens_mask: bool = False
    return_offsets_mapping: bool = False
    return_length: bool = False
    verbose: bool = True

    def limit(self, tokenizer: "PreTrainedTokenizerBase") -> int | None:
        """The length to which rows are cut."""
        truncation = getattr(self.truncation, "value", self.truncation)
        implied = truncation is None and self.padding is False and self.max_length is not None
        if truncation in _TRUNCATIONS or implied:
            return self._max_length(tokenizer)
        if truncation and truncation != "do_not_truncate":
            raise ChatTemplateError(f"truncation={self.truncation!r} does not apply to a chat. Pass True or False.")
        return None

    def width(self, tokenizer: "PreTrainedTokenizerBase", rows: list[Row]) -> int:
        """The length to which rows are padded."""
        padding = getattr(self.padding, "value", self.padding)
        if not padding or padding == "do_not_pad":
            return 0
        if padding not in (True, "longest", "max_length"):
            raise ChatTemplateError(f"padding={self.padding!r} is none of True, False, 'longest' and 'max_length'.")
        width = (self._max_length(tokenizer) or 0) if padding == "max_length" else max(len(row.ids) for row in rows)
        return width + -width % (self.pad_to_multiple_of or 1)

    def _max_length(self, tokenizer: "PreTrainedTokenizerBase") -> int | None:
        if self.max_length is None:
            return tokenizer.model_max_length if tokenizer.model_max_length <= _UNLIMITED else None
        if not hasattr(self.max_length, "__index__") or self.max_length < 1:
            raise ChatTemplateError(f"max_length must be a whole number above 0, not {self.max_length!r}.")
        return self.max_length


OUTPUT_OPTIONS = frozenset(field.name for field in fields(OutputOptions))


def cut(row: Row, limit: int, side: str) -> None:
    """Shorten `row` in place to `limit` tokens. An added BOS or EOS stays."""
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


def pack(
    tokenizer: "PreTrainedTokenizerBase", encoder: Encoder, rows: list[Row], output: OutputOptions, is_batch: bool
) -> "BatchEncoding":
    """The rows as `output` asks for them. Without `is_batch`, the one row's lists are not nested."""
    side = output.padding_side or tokenizer.padding_side
    if side not in ("left", "right"):
        raise ChatTemplateError(f"padding_side must be 'left' or 'right', not {side!r}.")
    width = output.width(tokenizer, rows) if output.padding else 0
    fills = _fills(tokenizer) if width and any(len(row.ids) < width for row in rows) else {}
    names = _column_names(tokenizer, output)
    data: dict[str, Any] = {}
    if output.return_tensors:
        data = _tensors(names, encoder, rows, output, _Padding(width, side, fills))
    elif is_batch or output.padding:
        data = _lists(names, encoder, rows, _Padding(width, side, fills))
        if not is_batch:
            data = {name: column[0] for name, column in data.items()}
    else:
        for name in names:
            data[name] = _values(name, encoder, rows[0])
    if output.return_length and not output.return_tensors:
        data["length"] = [max(len(row.ids), width) for row in rows]
    if output.max_length is None:
        for row in rows:
            if len(row.ids) > tokenizer.model_max_length:
                warn_if_too_long(tokenizer, row.ids, output.verbose)
    encoding_of = partial(_encoding_of, encoder, width, side, fills.get("input_ids", 0))
    return batch_encoding(data, Encodings(encoding_of, rows) if encoder.has_encodings else None)


class _Padding(NamedTuple):
    width: int
    side: str
    # By column. Empty where no row is short.
    fills: dict[str, Any]


def _column_names(tokenizer: "PreTrainedTokenizerBase", output: OutputOptions) -> list[str]:
    usual = tokenizer.model_input_names
    names = ["input_ids"]
    if output.return_token_type_ids or (output.return_token_type_ids is None and "token_type_ids" in usual):
        names.append("token_type_ids")
    if output.return_attention_mask or (output.return_attention_mask is None and "attention_mask" in usual):
        names.append("attention_mask")
    if output.return_special_tokens_mask:
        names.append("special_tokens_mask")
    if output.return_offsets_mapping:
        names.append("offset_mapping")
    if output.return_assistant_tokens_mask:
        names.append("assistant_masks")
    if output.return_labels:
        names.append("labels")
    return names


def _values(name: str, encoder: Encoder, row: Row) -> list[Any]:
    """One row of a column, not padded."""
    length = len(row.ids)
    if name == "input_ids":
        return row.ids
    if name in _CONSTANT_COLUMNS:
        return [_CONSTANT_COLUMNS[name]] * length
    if name == "special_tokens_mask":
        return _around(row, [0] * length, 1)
    if name == "offset_mapping":
        return _around(row, encoder.offsets(row.text)[row.skipped :], (0, 0))
    values = [TRAINING_COLUMNS[name]] * length
    for start, end in row.learned:
        values[start:end] = row.ids[start:end] if name == "labels" else [1] * (end - start)
    return values


def _around(row: Row, own: list[Any], filler: Any) -> list[Any]:
    before, after = row.added
    return [filler] * before + own[: len(row.ids) - before - after] + [filler] * after


def _lists(names: list[str], encoder: Encoder, rows: list[Row], padding: _Padding) -> dict[str, list[Any]]:
    columns = {name: [_values(name, encoder, row) for row in rows] for name in names}
    if not padding.fills:
        return columns
    for name, column in columns.items():
        for at, values in enumerate(column):
            filling = [padding.fills[name]] * (padding.width - len(values))
            column[at] = filling + values if padding.side == "left" else values + filling
    return columns


def _tensors(
    names: list[str], encoder: Encoder, rows: list[Row], output: OutputOptions, padding: _Padding
) -> dict[str, Any]:
    kind = getattr(output.return_tensors, "value", output.return_tensors)
    if kind not in ("pt", "np", "mlx"):
        raise ChatTemplateError(f"return_tensors must be 'pt', 'np' or 'mlx', not {kind!r}.")
    lengths = [max(len(row.ids), padding.width) for row in rows]
    is_ragged = len(set(lengths)) > 1
    if is_ragged and kind != "np":
        raise ChatTemplateError("The chats differ in length, so they make no tensor. Pass padding=True.")
    if is_ragged or kind == "mlx" or output.return_offsets_mapping or output.return_length:
        columns = _lists(names, encoder, rows, padding) | ({"length": lengths} if output.return_length else {})
        return batch_encoding(columns, None).convert_to_tensors(kind).data
    convert = import_extra("torch", "torch").from_numpy if kind == "pt" else None
    arrays = {}
    for name in names:
        if name in _CONSTANT_COLUMNS:
            column = [repeated(_CONSTANT_COLUMNS[name], len(row.ids)) for row in rows]
        else:
            column = [packed(_values(name, encoder, row)) for row in rows]
        array = padded_array(column, lengths[0], padding.fills.get(name, 0), padding.side)
        arrays[name] = array if convert is None else convert(array)
    return arrays


def pad_token_of(tokenizer: "PreTrainedTokenizerBase") -> str:
    token = tokenizer.pad_token or tokenizer.eos_token
    if token is None:
        raise ChatTemplateError("Padding needs a pad token or an EOS token, and this tokenizer has neither.")
    return token


def _fills(tokenizer: "PreTrainedTokenizerBase") -> dict[str, Any]:
    return {
        "input_ids": tokenizer.convert_tokens_to_ids(pad_token_of(tokenizer)),
        "token_type_ids": tokenizer.pad_token_type_id,
        "attention_mask": 0,
        "special_tokens_mask": 1,
        "offset_mapping": (0, 0),
        **TRAINING_COLUMNS,
    }


class Encodings(Sequence[Encoding]):
    """What `BatchEncoding.tokens` and `char_to_token` read. Few callers do, so it is made when asked for."""

    __slots__ = ("_made", "_make", "_rows")

    def __init__(self, make: Callable[[Any], Encoding], rows: Sequence[Any]) -> None:
        self._make, self._rows = make, rows
        self._made: list[Encoding] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice) -> Encoding | list[Encoding]:
        if self._made is None:
            self._made = list(map(self._make, self._rows))
        return self._made[index]

    def __reduce__(self) -> tuple[type, tuple[list[Encoding]]]:
        return list, (list(self),)


def _encoding_of(encoder: Encoder, width: int, side: str, pad_id: int, row: Row) -> Encoding:
    encoding: Encoding = encoder.encoding(row.text)
    before, after = row.added
    encoding.truncate(len(row.ids) - before - after, direction="left" if row.skipped else "right")
    for end, added in (("left", row.ids[:before][::-1]), ("right", row.ids[len(row.ids) - after :])):
        for token_id in added:
            encoding.pad(len(encoding) + 1, direction=end, pad_id=token_id, pad_token=encoder.token(token_id))
    encoding.pad(width, direction=side, pad_id=pad_id, pad_token=encoder.token(pad_id))
    return encoding
