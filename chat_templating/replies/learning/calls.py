"""Learning how a template writes tool calls, from the markup around the words of probe calls."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from chat_templating.messages import Json
from chat_templating.replies.learning.probes import (
    LAST_KEY,
    NUMBER,
    NUMBER_KEY,
    OTHER_NUMBER,
    OTHER_NUMBER_KEY,
    split,
)
from chat_templating.replies.markup import (
    ANY_ID,
    ANY_KEY,
    ANY_NAME,
    ANY_WORD,
    MARK,
    MARKER,
    common_end,
    common_start,
    pieces,
)
from chat_templating.replies.parsing.literals import MalformedCall, literal_at
from chat_templating.replies.syntax import Body, CallSyntax, NamedBody, Notation, ObjectBody, PairsBody, ValueForm
from chat_templating.template.profile.probes import (
    CALL_ID,
    FUNCTION,
    KEY,
    LAST_VALUE,
    OTHER_CALL_ID,
    OTHER_FUNCTION,
    VALUE,
)

# Renders the reply that makes one call for each set of arguments, from its first call to its end.
Writer = Callable[..., str]
_ARGUMENTS = {KEY: VALUE, LAST_KEY: LAST_VALUE}
_STAND_INS = {
    **dict.fromkeys((FUNCTION, OTHER_FUNCTION), ANY_NAME),
    **dict.fromkeys((CALL_ID, OTHER_CALL_ID), ANY_ID),
    **dict.fromkeys((KEY, LAST_KEY, NUMBER_KEY, OTHER_NUMBER_KEY), ANY_KEY),
}


def candidate_syntaxes(write: Writer) -> Iterator[CallSyntax]:
    """Each way to read the template's calls that fits a simple probe."""
    text = write(_ARGUMENTS, _ARGUMENTS)
    if OTHER_FUNCTION not in text:
        text = write(_ARGUMENTS)
    gaps = split(text, KEY, VALUE)
    if not gaps:
        return
    quote = common_end(gaps[1], "".join(MARKER.findall(gaps[1])[-1:]))
    for notation in (Notation(), Notation(bare_keys=True, quote=quote)):
        for learn in (_object_syntax, _named_syntax):
            if syntax := learn(text, notation):
                yield syntax
    yield from _pairs_syntaxes(text, write)


def _general(markup: str) -> str:
    """The same markup for the first call and the second."""
    for word, stand_in in _STAND_INS.items():
        markup = markup.replace(word, stand_in)
    return "".join(piece if MARK.fullmatch(piece) else re.sub(r"\d+", "0", piece) for piece in pieces(markup))


def _syntax(body: Body, gaps: list[str]) -> CallSyntax:
    """From the text before the first body, between two bodies if there are two, and after the last."""
    before, *between, after = map(_general, gaps)
    if not between:
        return CallSyntax(before, body, after, None, "")
    reopening = common_end(before, between[0])
    closing = common_start(between[0].removesuffix(reopening), after)
    return CallSyntax(before, body, closing, between[0].removeprefix(closing), after.removeprefix(closing))


def _objects(text: str, notation: Notation) -> Iterator[tuple[Json, int, int]]:
    """Every object in `text`, outer ones first, with its start and end."""
    for brace in re.finditer(r"\{", text):
        with suppress(MalformedCall):
            value, end = literal_at(text, brace.start(), notation)
            yield value, brace.start(), end


def _outside(text: str, bodies: list[tuple[int, int]]) -> list[str]:
    edges = [0, *(edge for body in bodies for edge in body), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _object_syntax(text: str, notation: Notation) -> CallSyntax | None:
    def is_call(fields: dict[str, Any]) -> bool:
        return FUNCTION in fields.values() or OTHER_FUNCTION in fields.values()

    found = [(fields, start, end) for fields, start, end in _objects(text, notation) if is_call(fields)]
    if not found:
        return None
    fields = found[0][0]
    name_key, arguments_key, id_key = (
        next((key for key, value in fields.items() if word in str(value)), "id") for word in (FUNCTION, VALUE, CALL_ID)
    )
    body = ObjectBody(notation, name_key, arguments_key, id_key, frozenset(fields))
    return _syntax(body, _outside(text, [(start, end) for _, start, end in found]))


def _named_syntax(text: str, notation: Notation) -> CallSyntax | None:
    found = [(start, end) for value, start, end in _objects(text, notation) if value == _ARGUMENTS]
    names = [text.find(name) for name in (FUNCTION, OTHER_FUNCTION)]
    if not found or not 0 <= names[0] < found[0][0]:
        return None
    body = NamedBody(notation, _general(text[names[0] + len(FUNCTION) : found[0][0]]))
    return _syntax(body, _outside(text, [(name, end) for name, (_, end) in zip(names, found, strict=False)]))


def _pairs_syntaxes(text: str, write: Writer) -> Iterator[CallSyntax]:
    # Where a header repeats the name, the body starts at the last one.
    repeats = max(text.partition(KEY)[0].count(FUNCTION) - 1, 0)

    def named_once(calls: str) -> str:
        return calls.replace(FUNCTION, ANY_NAME, repeats).replace(OTHER_FUNCTION, ANY_NAME, repeats)

    text = named_once(text)
    strings = split(text, FUNCTION, KEY, VALUE, LAST_KEY, LAST_VALUE)
    counts = named_once(write({NUMBER_KEY: NUMBER, OTHER_NUMBER_KEY: OTHER_NUMBER}))
    numbers = split(counts, FUNCTION, NUMBER_KEY, NUMBER, OTHER_NUMBER)
    empty = split(named_once(write({})), FUNCTION)
    if not strings or not numbers or not empty:
        return
    before, to_key, to_string, _, _, after = map(_general, strings)
    # A closing tag may repeat its key, so the next key is the last one before the next value.
    between = _general(text.partition(VALUE)[2].partition(LAST_VALUE)[0]).rpartition(ANY_KEY)[0]
    string_end = common_start(between, after)
    prefix = _prefix_of_every_tag(string_end)
    string_end = string_end.removesuffix(prefix)
    to_next_key = between.removeprefix(string_end)
    number_end = _general(numbers[3]).rpartition(ANY_KEY)[0].removesuffix(to_next_key)
    after_name = common_start(to_key, _general(empty[1])).removesuffix(prefix)

    gaps = [before, _general(numbers[4]).removeprefix(number_end)]
    if second := split(strings[-1], OTHER_FUNCTION, LAST_VALUE):
        gaps[1:] = [_general(gap).removeprefix(string_end) for gap in second[::2]]
    string, number = ValueForm(to_string, string_end, "string"), ValueForm(_general(numbers[2]), number_end, "literal")
    for forms in _value_forms(string, number):
        body = PairsBody(after_name, to_key.removeprefix(after_name), to_next_key, forms)
        yield _syntax(body, gaps)
        if item_key := _item_key(write({KEY: [VALUE]}), to_next_key):
            yield _syntax(replace(body, item_key=item_key), gaps)


def _prefix_of_every_tag(closing: str) -> str:
    """What a closing tag starts with, if the next tag starts with it too, and so seems a part of the first."""
    parts = pieces(closing)
    starts = ("".join(parts[:count]) for count in range(len(parts) // 2, 0, -1))
    return next((start for start in starts if MARKER.search(start) and closing.endswith(start)), "")


def _item_key(call_with_list: str, before_key: str) -> str:
    """The key under which a list's items stand, if they are written as arguments are."""
    gaps = split(call_with_list, KEY, VALUE)
    found = re.search(rf"{re.escape(before_key.strip())}(\w+)", gaps[1]) if gaps and "<" in before_key else None
    return found[1] if found else ""


def _value_forms(string: ValueForm, number: ValueForm) -> Iterator[tuple[ValueForm, ...]]:
    """The ways to read a value, given the markup around a string and around a number."""
    if (string.opening, string.closing) != (number.opening, number.closing):
        # Strings have markup of their own. Either they are raw text inside it, or it is an escaped string's quotes.
        number = replace(number, opening=_for_any_type(number.opening, string.opening))
        yield (number,)
        yield string, number
        return
    untyped = replace(string, kind="untyped")
    if untyped.closing in ("'", '"'):
        # The template quotes every value, where a model writes Python.
        yield untyped, ValueForm(untyped.opening.removesuffix(untyped.closing), "", "literal")
        return
    yield (untyped,)
    # XML's way to write text that holds markup.
    yield ValueForm(string.opening + "<![CDATA[", "]]>" + string.closing, "string"), untyped


def _for_any_type(to_number: str, to_string: str) -> str:
    """Where the markup names the value's type, any word may stand there."""
    if len(pieces(to_number)) != len(pieces(to_string)):
        return to_number
    pairs = zip(pieces(to_number), pieces(to_string), strict=True)
    return "".join(ANY_WORD if word != other and word.isalpha() else word for word, other in pairs)
