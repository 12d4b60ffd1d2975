"""Refuse a filter, method or operator before it runs, where one step could use up all memory or time."""

import codecs
import re
from collections.abc import Callable
from typing import Any

from chat_templating.engine.limits import ITEM_SIZE, MAX_INTEGER_BITS
from chat_templating.engine.run import Run
from chat_templating.errors import LimitError

# Steps that can take quadratic time get text up to this length, plus twice the input's.
_QUADRATIC_LENGTH = 20_000
_MAX_LOOKUPS = 6
_LINEAR_CODECS = ("utf-", "ascii", "iso8859", "unicode-escape", "raw-unicode-escape")
_WIDTHS = re.compile(r"%(?:\([^)]*\))?[-+ #0]*(\d*)(?:\.(\d+))?")

Estimate = Callable[[Run, Any, list[Any]], int]


def check_cost(run: Run, name: str, subject: Any, arguments: list[Any]) -> None:
    """`name` is the filter or method, and `subject` what it is applied to."""
    if estimate := _ESTIMATES.get(name):
        run.allow(estimate(run, subject, arguments))


def check_bits(bits: float) -> None:
    if bits > MAX_INTEGER_BITS:
        raise LimitError(f"The template made a number larger than the limit of {MAX_INTEGER_BITS:,} bits")


def _widest(arguments: list[Any]) -> int:
    """The largest width that an argument asks for, as a number or as text to insert."""
    return max([_width(argument) for argument in arguments], default=0)


def _width(argument: Any) -> int:
    if isinstance(argument, (list, tuple)):
        return _widest(list(argument))
    if isinstance(argument, (str, bytes)):
        return len(argument)
    return abs(argument) if isinstance(argument, int) else 0


def _padded(run: Run, subject: Any, arguments: list[Any]) -> int:
    return _widest(arguments)


def _per_character(character: str) -> Estimate:
    def estimate(run: Run, subject: Any, arguments: list[Any]) -> int:
        count = len(str(subject).splitlines()) if character == "\n" else str(subject).count(character)
        return (count + 1) * _widest(arguments) if isinstance(subject, str) else len(subject) * _widest(arguments)

    return estimate


def _filled(run: Run, subject: Any, arguments: list[Any]) -> int:
    return _widest(arguments) * ITEM_SIZE


def _replaced(run: Run, subject: Any, arguments: list[Any]) -> int:
    if len(arguments) < 2:
        return 0
    text, old, new = (item if isinstance(subject, bytes) else str(item) for item in (subject, *arguments[:2]))
    return len(text) + text.count(old) * (len(new) - len(old))


def _joined(run: Run, subject: Any, arguments: list[Any]) -> int:
    """`subject` is the separator, and the argument the items."""
    return len(subject) * len(arguments[0]) if arguments and hasattr(arguments[0], "__len__") else 0


def _translated(run: Run, subject: Any, arguments: list[Any]) -> int:
    table = arguments[0] if arguments else ()
    replacements = table.values() if isinstance(table, dict) else table if isinstance(table, (list, tuple)) else ()
    return len(subject) * max([len(item) for item in replacements if isinstance(item, str)], default=1)


def _percent_formatted(run: Run, subject: Any, arguments: list[Any]) -> int:
    pattern = subject.decode("latin-1") if isinstance(subject, bytes) else str(subject)
    size = sum(int(digits[:12]) for widths in _WIDTHS.findall(pattern) for digits in widths if digits)
    size += pattern.count("*") * _widest([item for item in arguments if isinstance(item, int)])
    return size + (pattern.count("%(") + 1) * run.size_of(arguments)


def _json(run: Run, subject: Any, arguments: list[Any]) -> int:
    width = _widest(arguments)
    return width * _count_indents(subject, 1) + width if width > 8 else 0


def _count_indents(value: Any, depth: int) -> int:
    if not isinstance(value, (dict, list, tuple)):
        return depth
    items = value.values() if isinstance(value, dict) else value
    return 2 * depth + sum(_count_indents(item, depth + 1) for item in items)


def _rounded(run: Run, subject: Any, arguments: list[Any]) -> int:
    check_bits(_widest(arguments) * 4)
    return 0


def _searched(run: Run, subject: Any, arguments: list[Any]) -> int:
    """Searching backwards, and stripping a set of characters, compare each character with the whole argument."""
    return run.size_of(subject) * (run.size_of(arguments[0]) // 256) if arguments else 0


def _itemised(run: Run, subject: Any, arguments: list[Any]) -> int:
    return len(subject) * ITEM_SIZE if isinstance(subject, (str, bytes)) else 0


def _sorted(run: Run, subject: Any, arguments: list[Any]) -> int:
    """An attribute such as 'a.b,c' is a lookup for each of its parts, on every item, with no look at the clock."""
    if any(isinstance(text, str) and text.count(".") + text.count(",") >= _MAX_LOOKUPS for text in arguments):
        raise LimitError(f"The template sorts by an attribute of more parts than the limit of {_MAX_LOOKUPS}")
    return _itemised(run, subject, arguments)


def _quadratic(run: Run, subject: Any, arguments: list[Any]) -> int:
    size = run.size_of(subject)
    if size > _QUADRATIC_LENGTH and size > _QUADRATIC_LENGTH + 2 * run.allowance.input_size:
        raise LimitError(f"The template gave a slow filter {size:,} characters, which is over the limit")
    return size * _widest([argument for argument in arguments if isinstance(argument, str)])


def _coded(run: Run, subject: Any, arguments: list[Any]) -> int:
    if arguments and not codecs.lookup(arguments[0]).name.startswith(_LINEAR_CODECS):
        raise LimitError(f"The template asked for the codec {arguments[0]!r}, which is not allowed")
    return 0


def _ranged(run: Run, subject: Any, arguments: list[Any]) -> int:
    if _widest([subject, *arguments]) >= 2**32:
        raise LimitError("The template asked for a range of numbers over the limit of 32 bits")
    return 0


def _paragraphs(run: Run, subject: Any, arguments: list[Any]) -> int:
    return max(_widest([subject, *arguments]), 100) ** 2 * ITEM_SIZE


_ESTIMATES: dict[str, Estimate] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill", "to_bytes"), _padded),
    **dict.fromkeys(("batch", "slice"), _filled),
    **dict.fromkeys(("rfind", "rindex", "rsplit", "rpartition", "strip", "lstrip", "rstrip", "trim"), _searched),
    **dict.fromkeys(("list", "unique", "min", "max", "title", "wordcount", "urlencode"), _itemised),
    **dict.fromkeys(("map", "select", "reject", "selectattr", "rejectattr", "fromkeys"), _itemised),
    **dict.fromkeys(("striptags", "wordwrap", "urlize", "pprint", "strftime_now"), _quadratic),
    **dict.fromkeys(("encode", "decode"), _coded),
    "safe_range": _ranged,
    **dict.fromkeys(("sort", "groupby"), _sorted),
    "expandtabs": _per_character("\t"),
    "indent": _per_character("\n"),
    "format": _percent_formatted,
    "generate_lorem_ipsum": _paragraphs,
    "join": _joined,
    "replace": _replaced,
    "round": _rounded,
    "tojson": _json,
    "translate": _translated,
}
