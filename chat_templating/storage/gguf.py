"""Templates in a GGUF file's metadata.

The `gguf` package's reader makes several arrays for each vocabulary entry, which takes many seconds and hundreds of
megabytes. This one steps over the vocabulary and stops before the tensors.
"""

import os
import struct
from dataclasses import dataclass
from typing import IO, Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.copies import StoredTemplates, normalize
from chat_templating.template.selection import DEFAULT

MAGIC = b"GGUF"
_TEMPLATE_KEY = "tokenizer.chat_template"
_TOKEN_ID_KEYS = {
    "bos_token": "tokenizer.ggml.bos_token_id",
    "eos_token": "tokenizer.ggml.eos_token_id",
    "unk_token": "tokenizer.ggml.unknown_token_id",
    "pad_token": "tokenizer.ggml.padding_token_id",
}
# The file format's value types. Those of a fixed size map to their `struct` codes.
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_TEXT_BYTES = 16 * 2**20
_MAX_KEYS = 100_000
_MAX_ITEMS = 10_000_000


@dataclass(frozen=True)
class _Strings:
    """Where an array of strings lies."""

    offset: int
    count: int


def read_gguf(file: IO[bytes], where: str, commit: str | None = None) -> StoredTemplates:
    """The templates and named tokens of an open GGUF file."""
    try:
        reader = _Reader(file)
        metadata = reader.metadata()
        tokens = reader.named_tokens(metadata)
    except (ValueError, struct.error, RecursionError) as error:
        reason = "it ends inside its metadata" if isinstance(error, struct.error) else error
        raise ChatTemplateError(f"{where} is not a readable GGUF file: {reason}.") from None
    templates = {
        key.removeprefix(_TEMPLATE_KEY).removeprefix(".") or DEFAULT: normalize(value)
        for key, value in metadata.items()
        if isinstance(value, str)
    }
    return StoredTemplates(templates, tokens, commit)


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if file.read(4) != MAGIC:
            raise ValueError("it does not start with GGUF")
        version = file.read(4)
        # A small number's first byte is zero only in big-endian order.
        self.order = ">" if version.startswith(b"\0") else "<"
        if (number := struct.unpack(f"{self.order}I", version)[0]) not in (2, 3):
            raise ValueError(f"it has version {number}, and only 2 and 3 are known")

    def metadata(self) -> dict[str, Any]:
        """Numbers, templates and the places of string arrays. Other text is skipped."""
        self._scalar("Q")  # The number of tensors.
        values = {}
        for _ in range(self._count(_MAX_KEYS)):
            key, kind = self._text(), self._scalar("I")
            is_template = kind == _STRING and f"{key}.".startswith(f"{_TEMPLATE_KEY}.")
            values[key] = self._text() if is_template else self._value(kind)
        return values

    def named_tokens(self, metadata: dict[str, Any]) -> dict[str, str]:
        vocabulary = metadata.get("tokenizer.ggml.tokens")
        if not isinstance(vocabulary, _Strings):
            return {}
        ids = {name: metadata.get(key) for name, key in _TOKEN_ID_KEYS.items()}
        known = {name: index for name, index in ids.items() if isinstance(index, int) and 0 <= index < vocabulary.count}
        self.file.seek(vocabulary.offset)
        texts, position = {}, 0
        for index in sorted(set(known.values())):
            self._skip_strings(index - position)
            texts[index], position = self._text(), index + 1
        return {name: texts[index] for name, index in known.items()}

    def _value(self, kind: int) -> Any:
        if kind in _SCALARS:
            return self._scalar(_SCALARS[kind])
        if kind == _ARRAY:
            return self._array()
        if kind != _STRING:
            raise ValueError(f"it has a value of the unknown type {kind}")
        self._skip_strings(1)
        return None

    def _array(self) -> _Strings | None:
        kind, count = self._scalar("I"), self._count(_MAX_ITEMS)
        start = self.file.tell()
        if kind == _STRING:
            self._skip_strings(count)
            return _Strings(start, count)
        if kind in _SCALARS:
            self._skip(count * struct.calcsize(self.order + _SCALARS[kind]))
        else:
            for _ in range(count):
                self._value(kind)
        return None

    def _skip_strings(self, count: int) -> None:
        # The hot loop: a vocabulary and its merges hold up to a million strings.
        unpack, read = struct.Struct(f"{self.order}Q").unpack, self.file.read
        for _ in range(count):
            (length,) = unpack(read(8))
            if length < 1024:
                read(length)
            else:
                self._skip(length)

    def _skip(self, length: int) -> None:
        if self.file.tell() + length > self.size:
            raise struct.error
        self.file.seek(length, os.SEEK_CUR)

    def _text(self) -> str:
        return self._scalar(f"{self._count(_MAX_TEXT_BYTES)}s").decode()

    def _count(self, limit: int) -> int:
        if (count := self._scalar("Q")) > limit:
            raise ValueError(f"its metadata states a length of {count:,}, past the limit of {limit:,}")
        return count

    def _scalar(self, code: str) -> Any:
        layout = self.order + code
        return struct.unpack(layout, self.file.read(struct.calcsize(layout)))[0]
