"""Reading one value out of a call: JSON, or the Python-like notations that some templates write instead."""

import ast
import json
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

_CONSTANTS = {"True": "true", "False": "false", "None": "null"}


class MalformedCall(ValueError):
    """The text is not a whole call. The message says what is wrong with it."""


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise MalformedCall("a key is given twice")
    return values


def _refuse_constant(name: str) -> NoReturn:
    raise MalformedCall(f"{name} is not a JSON value")


# Not strict, because a raw line break inside a string can only mean one thing.
_JSON = json.JSONDecoder(strict=False, object_pairs_hook=unique_keys, parse_constant=_refuse_constant)


@dataclass(frozen=True)
class Notation:
    """How values are written. `relaxed` adds Python's strings and constants, bare keys, and strings in `quote`."""

    relaxed: bool = False
    quote: str = ""

    def read(self, text: str, start: int) -> tuple[Any, int]:
        """The value that starts at `start`, and where it ends."""
        try:
            if not self.relaxed:
                return _JSON.raw_decode(text, start)
            source, end = self._as_json(text, start)
            return _JSON.decode(source), end
        except json.JSONDecodeError as error:
            raise MalformedCall(f"it is cut off or not valid JSON ({error.msg.removesuffix(' at')})") from None
        except (ValueError, SyntaxError, RecursionError) as error:
            raise MalformedCall(str(error)) from None

    @cached_property
    def _token(self) -> re.Pattern[str]:
        quote = re.escape(self.quote) or "(?!)"
        return re.compile(
            rf"""\s*(?:{quote}(?P<raw>.*?){quote}|(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
            r"|(?P<key>[\w$@][\w$@./ -]*+)(?=:)|(?P<word>[\w.+-]+)|(?P<sign>[][{}:,]))",
            re.DOTALL,
        )

    def _as_json(self, text: str, position: int) -> tuple[str, int]:
        written, depth = [], 0
        while token := self._token.match(text, position):
            position = token.end()
            written.append(_json_token(token))
            depth += (token["sign"] in ("[", "{")) - (token["sign"] in ("]", "}"))
            if depth <= 0:
                return " ".join(written), position
        raise MalformedCall("a value is cut off or badly written")


def _json_token(token: re.Match[str]) -> str:
    if token["raw"] is not None:
        return json.dumps(token["raw"])
    if token["key"]:
        return json.dumps(token["key"].strip())
    if token["string"]:
        return json.dumps(_unescape(token["string"]))
    return token["sign"] or _CONSTANTS.get(token["word"], token["word"])


def _unescape(string: str) -> str:
    try:
        return _JSON.decode(string)
    except json.JSONDecodeError:
        # Python warns about an unknown escape such as `\d`, and keeps it.
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(string.replace("\n", "\\n"))


JSON, RELAXED = Notation(), Notation(relaxed=True)
