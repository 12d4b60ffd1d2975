"""Carry origins through an operation that knows nothing of them, such as `tojson`, `format` or `upper`.

The operation runs a second time with a number standing in for each traced stretch. What surrounds the numbers in
that result is the template's text; what takes their places in the real result is the input's.
"""

import contextlib
import re
from collections.abc import Callable
from json.encoder import encode_basestring, encode_basestring_ascii
from os.path import commonprefix
from typing import Any

from markupsafe import Markup, escape

from chat_templating.engine.jsontext import JSON_SCALARS, JsonWriter
from chat_templating.engine.traced import TRACED_TYPES, Stretch, Traced, with_stretches

# Digits, because no escaping or change of case touches them.
_STAND_IN = "8061{:07d}1608"
_STAND_INS = re.compile(r"8061(\d{7})1608")

_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda text: encode_basestring(text)[1:-1],
    str,
    lambda text: encode_basestring_ascii(text)[1:-1],
    lambda text: repr(text)[1:-1],
    escape,
)


# A piece of traced text among the arguments, with its stretch.
Source = tuple[str, Stretch]


def carry_origins(result: str, operation: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """`result`, which `operation` gave for these arguments, with the origins of the traced text among them."""
    sources: list[Source] = []
    stand_in_args = _with_stand_ins(args, sources)
    stand_in_kwargs = _with_stand_ins(kwargs, sources)
    if not sources:
        return result
    text = str.__str__(result)
    stretches = None
    # The operation may depend on the very text, and so fail on stand-ins.
    with contextlib.suppress(LookupError, TypeError, ValueError):
        stretches = _align(text, _STAND_INS.split(operation(*stand_in_args, **stand_in_kwargs)), sources)
    if stretches is None:
        stretches = _rewritten(text, sources[0])
        stretches += [(0, *stretch[1:]) for source, stretch in sources[1:] if source in text]
    return with_stretches(result, stretches)


def carry_json_origins(result: str, write: JsonWriter, value: Any) -> str:
    """The same for `tojson`, without a second run: in JSON, each quotation mark after a string opens the next."""
    strings: list[str] = []
    if not _collect_in_order(value, strings):
        return carry_origins(result, write, (value,), {})
    stretches: list[Stretch] = []
    position = covered = 0
    for string in strings:
        spelled = encode_basestring(string)
        position = result.find('"', position)
        if not result.startswith(spelled, position):
            # The keys were sorted, or the characters escaped in another way.
            return carry_origins(result, write, (value,), {})
        if type(string) is Traced:
            [(_, origin, first, last, generated)] = string._stretches
            if origin is not None:
                stretches.append((position + 1 - covered, None, 0, 0, 0))
                stretches.append((len(spelled) - 2, origin, first, last, generated))
                covered = position + len(spelled) - 1
        position += len(spelled)
    if not stretches:
        return result
    stretches.append((len(result) - covered, None, 0, 0, 0))
    return with_stretches(result, stretches)


def _collect_in_order(value: Any, strings: list[str]) -> bool:
    """The keys and strings in `value`. False if a key is no string, or if a string has several origins."""
    kind = type(value)
    if kind is str:
        strings.append(value)
    elif kind is Traced and len(value._stretches) == 1:
        [(_, _, _, _, generated)] = value._stretches
        strings.append(value)
        return not generated
    elif kind is dict:
        for key, item in value.items():
            if not (isinstance(key, str) and _collect_in_order(key, strings) and _collect_in_order(item, strings)):
                return False
    elif kind is list:
        for item in value:
            if not _collect_in_order(item, strings):
                return False
    else:
        return kind in JSON_SCALARS
    return True


def _with_stand_ins(value: Any, sources: list[Source]) -> Any:
    kind = type(value)
    if kind in TRACED_TYPES:
        pieces, position = [], 0
        for stretch in value._stretches:
            length, origin, _, _, generated = stretch
            piece = str.__getitem__(value, slice(position, position + length))
            position += length
            if origin is not None or generated:
                sources.append((piece, stretch))
                piece = _STAND_IN.format(len(sources) - 1)
            pieces.append(piece)
        return Markup("".join(pieces)) if isinstance(value, Markup) else "".join(pieces)
    if kind is dict:
        return {_with_stand_ins(key, sources): _with_stand_ins(item, sources) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind([_with_stand_ins(item, sources) for item in value])
    return value


def _align(text: str, pattern: list[str], sources: list[Source]) -> list[Stretch] | None:
    """Match `text` with `pattern`, in which the template's text and the numbers of sources alternate."""
    # `repr` picks its quotes by the text inside them.
    unquoted = text.replace('"', "'")
    fixed = [piece.replace('"', "'") for piece in pattern[::2]]
    if len(fixed) == 1 or not unquoted.startswith(fixed[0]):
        return None
    position = len(fixed[0])
    stretches: list[Stretch] = [(position, None, 0, 0, 0)]
    for count, number in enumerate(pattern[1::2], 1):
        source, following = sources[int(number)], fixed[count]
        if count == len(fixed) - 1:
            end = len(text) - len(following) if unquoted.endswith(following) else -1
        else:
            end = _end_of(source[0], following, text, unquoted, position)
        if end < position:
            return None
        stretches += _rewritten(text[position:end], source)
        stretches.append((len(following), None, 0, 0, 0))
        position = end + len(following)
    return stretches


def _end_of(source: str, following: str, text: str, unquoted: str, position: int) -> int:
    for spell in _SPELLINGS:
        spelled = spell(source)
        if text.startswith(spelled, position) and unquoted.startswith(following, position + len(spelled)):
            return position + len(spelled)
    return unquoted.find(following, position + len(source.strip()))


def _rewritten(text: str, source: Source) -> list[Stretch]:
    """Stretches for `text`, which was made of `source`. Where it lost characters, it stands only for those kept."""
    original, (_, origin, first, last, generated) = source
    if len(text) >= len(original) or len("".join(text.split())) >= len("".join(original.split())):
        return [(len(text), origin, first, last, generated)]
    kept = len(commonprefix([text, original]))
    return [(kept, origin, first, first + kept, generated), (len(text) - kept, origin, first, first, generated)]
