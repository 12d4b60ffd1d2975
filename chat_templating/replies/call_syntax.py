"""Learning how a template writes tool calls, from the markup around the words of probe calls."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chat_templating.replies import call_bodies, probes
from chat_templating.replies.call_bodies import Body, NamedBody, ObjectBody, PairsBody, ValueForm
from chat_templating.replies.calls import CallSyntax
from chat_templating.replies.literals import JSON, RELAXED, MalformedCall, Notation
from chat_templating.replies.markup import (
    BLANKS,
    MARKER,
    common_end,
    common_start,
    either,
    leading_space,
    loose,
    optional,
    padding,
    pieces,
    trailing_space,
)
from chat_templating.replies.probes import KEY, NAME, OTHER_KEY, OTHER_NAME, OTHER_VALUE, VALUE, split

# Renders the reply that makes one call for each set of arguments, from its first call to its end.
Writer = Callable[..., str]
_ARGUMENTS = {KEY: VALUE, OTHER_KEY: OTHER_VALUE}
_NAME = f"(?P<name>{call_bodies.NAME})"
_KEY = f"(?P<key>{call_bodies.KEY})"
_STAND_INS = {OTHER_NAME: NAME, probes.OTHER_CALL_ID: probes.CALL_ID, OTHER_KEY: KEY}
_STAND_INS |= {probes.NUMBER_KEY: KEY, probes.OTHER_NUMBER_KEY: KEY}


@dataclass(frozen=True)
class _Surroundings:
    """The markup outside the calls' bodies, in the terms of `CallSyntax`."""

    opening: str
    closing: str
    following: str | None
    ending: str

    @classmethod
    def of(cls, gaps: list[str]) -> "_Surroundings":
        """From the text before the first body, between two bodies if there are two, and after the last."""
        before, *between, after = map(_normalised, gaps)
        if not between:
            return cls(before, after, None, "")
        reopening = common_end(before, between[0])
        closing = common_start(between[0].removesuffix(reopening), after)
        return cls(before, closing, between[0].removeprefix(closing), after.removeprefix(closing))


def candidate_syntaxes(write: Writer, markers: set[str]) -> Iterator[CallSyntax]:
    """Each way to read the template's calls that fits a simple probe. `markers` are all that its source holds."""
    text = write(_ARGUMENTS, _ARGUMENTS)
    if OTHER_NAME not in text:
        text = write(_ARGUMENTS)
    gaps = split(text, KEY, VALUE)
    if not gaps:
        return
    quote = common_end(gaps[1], "".join(MARKER.findall(gaps[1])[-1:]))
    for notation in (JSON, Notation(relaxed=True, quote=quote)):
        for learn in (_object_body, _named_body):
            if learned := learn(text, notation):
                yield _syntax(*learned, markers)
    for body, around in _pairs_bodies(text, write):
        yield _syntax(body, around, markers)


def _is_distinctive(opening: str) -> bool:
    """Whether prose is unlikely to hold this markup."""
    solid = [piece for piece in pieces(opening) if not piece.isspace()]
    return bool(MARKER.search(opening)) or (len(solid) > 2 and any(piece.isalpha() for piece in solid))


def _syntax(body: Body, around: _Surroundings, markers: set[str]) -> CallSyntax:
    opening = trigger = _pattern(around.opening)
    if not _is_distinctive(around.opening):
        # Models put a token of their format before a bare call, although the template leaves it out of the history.
        opening = optional(either(map(re.escape, sorted(markers))) + BLANKS) + opening
        trigger = opening + BLANKS + body.head
    elif isinstance(body, NamedBody) and not MARKER.search(around.opening):
        opening = trigger = optional(body.movable + BLANKS if body.movable else "") + opening
    recoverable = MARKER.search(around.closing) and not isinstance(body, PairsBody)
    return CallSyntax(
        trigger=_unnamed(trigger),
        distinctive=_is_distinctive(around.opening),
        opening=re.compile(opening + r"\s*"),
        body=body,
        closing=re.compile(rf"\s*{_pattern(around.closing)}" if around.closing.strip() else ""),
        following=re.compile("(?!)" if around.following is None else rf"\s*{_pattern(around.following)}\s*"),
        ending=re.compile(rf"\s*{_pattern(around.ending)}" if around.ending.strip() else ""),
        recovery=re.compile(re.escape(MARKER.findall(around.closing)[-1])) if recoverable else None,
    )


def _normalised(markup: str) -> str:
    """The same markup for the first call and the second."""
    for word, stand_in in _STAND_INS.items():
        markup = markup.replace(word, stand_in)
    return "".join(piece if MARKER.fullmatch(piece) else re.sub(r"\d+", "0", piece) for piece in pieces(markup))


def _pattern(markup: str) -> str:
    """A pattern for markup, which may hold the call's id or repeat its name or a key."""
    pattern = loose(_normalised(markup)).replace(probes.CALL_ID, f"(?P<id>{call_bodies.ID})", 1)
    for word, anything in ((probes.CALL_ID, call_bodies.ID), (NAME, call_bodies.NAME), (KEY, call_bodies.KEY)):
        pattern = pattern.replace(word, anything)
    return pattern


def _unnamed(pattern: str) -> str:
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


def _objects(text: str, notation: Notation) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Every object in `text`, outer ones first, with its start and end."""
    for brace in re.finditer(r"\{", text):
        with suppress(MalformedCall):
            value, end = notation.read(text, brace.start())
            yield value, brace.start(), end


def _outside(text: str, bodies: list[tuple[int, int]]) -> _Surroundings:
    edges = [0, *(edge for body in bodies for edge in body), len(text)]
    return _Surroundings.of([text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])


def _object_body(text: str, notation: Notation) -> tuple[Body, _Surroundings] | None:
    found = [item for item in _objects(text, notation) if NAME in item[0].values() or OTHER_NAME in item[0].values()]
    if not found:
        return None
    fields = found[0][0]
    name_key, arguments_key, id_key = (
        next((key for key, value in fields.items() if word in str(value)), "id")
        for word in (NAME, VALUE, probes.CALL_ID)
    )
    body = ObjectBody(notation, name_key, arguments_key, id_key, frozenset(fields))
    return body, _outside(text, [(start, end) for _, start, end in found])


def _named_body(text: str, notation: Notation) -> tuple[Body, _Surroundings] | None:
    found = [(start, end) for value, start, end in _objects(text, notation) if value == _ARGUMENTS]
    names = [text.find(name) for name in (NAME, OTHER_NAME)]
    if not found or not 0 <= names[0] < found[0][0]:
        return None
    after_name = text[names[0] + len(NAME) : found[0][0]]
    markers, movable = MARKER.findall(after_name), ""
    pattern = BLANKS + _pattern(after_name)
    if (
        re.fullmatch(rf"(?:{MARKER.pattern})[\w ]+(?:{MARKER.pattern})", after_name)
        and probes.CALL_ID not in after_name
    ):
        # A header of several fields, which models write in any order.
        movable = loose("".join(pieces(after_name)[:2]))
        pattern = rf"(?:(?: |<[^<>]{{1,64}}>){{1,2}}\w+){{0,3}}{BLANKS}{re.escape(markers[-1])}"
    head = call_bodies.NAME + (pattern if after_name.strip() else re.escape(after_name)) + BLANKS + r"\{"
    body = NamedBody(notation, re.compile(rf"{_NAME}{pattern}\s*"), head, movable)
    return body, _outside(text, [(name, end) for name, (_, end) in zip(names, found, strict=False)])


def _pairs_bodies(text: str, write: Writer) -> Iterator[tuple[Body, _Surroundings]]:
    strings = split(text, NAME, KEY, VALUE, OTHER_KEY, OTHER_VALUE)
    counts = {probes.NUMBER_KEY: probes.NUMBER, probes.OTHER_NUMBER_KEY: probes.OTHER_NUMBER}
    numbers = split(write(counts), NAME, probes.NUMBER_KEY, probes.NUMBER, probes.OTHER_NUMBER)
    empty = split(write({}), NAME)
    if not strings or not numbers or not empty:
        return
    before, to_key, to_string, _, _, after = map(_normalised, strings)
    # A closing tag may repeat its key, so the next key is the last one before the next value.
    between = _normalised(text.partition(VALUE)[2].partition(OTHER_VALUE)[0]).rpartition(KEY)[0]
    to_number, after_number = _normalised(numbers[2]), _normalised(numbers[4])
    string_end = common_start(between, after)
    to_next_key = between.removeprefix(string_end)
    number_end = _normalised(numbers[3]).rpartition(KEY)[0].removesuffix(to_next_key)
    name_end = common_start(to_key, _normalised(empty[1]))

    gaps = [before, after_number.removeprefix(number_end)]
    if second := split(strings[-1], OTHER_NAME, OTHER_VALUE):
        gaps[1:] = [_normalised(gap).removeprefix(string_end) for gap in second[::2]]
    around = _Surroundings.of(gaps)
    name = _NAME + BLANKS + _pattern(name_end)
    to_value = either([_pattern(to_string), _pattern(to_number)])
    first_key, next_key = (
        rf"\s*{_pattern(gap)}\s*{_KEY}(?={BLANKS}{to_value})" for gap in (to_key.removeprefix(name_end), to_next_key)
    )
    follows = _unnamed(either([next_key, _end_of_call(around, name)]))
    tags = None
    if MARKER.search(_normalised(string_end)):
        tags = re.compile(_pattern(to_next_key) + call_bodies.KEY + to_value), re.compile(_pattern(string_end))
    for forms in _value_forms((to_string, string_end), (to_number, number_end), follows):
        yield PairsBody(re.compile(name), name, re.compile(first_key), re.compile(next_key), forms, tags), around


def _end_of_call(around: _Surroundings, name: str) -> str:
    """What follows a call's last value. A bare `)` could be part of the value, so more than that must match."""
    closing = rf"\s*{_pattern(around.closing)}"
    if MARKER.search(around.closing):
        return closing
    following = "" if around.following is None else rf"{_pattern(around.following)}\s*{name}"
    ending = _pattern(around.ending) + ("" if MARKER.search(around.ending) else r"\s*\Z")
    return rf"{closing}\s*{either([following, ending])}"


def _value_forms(string: tuple[str, str], number: tuple[str, str], follows: str) -> Iterator[tuple[ValueForm, ...]]:
    """The ways to read a value, given the markup before and after a string and a number."""

    def form(before: str, after: str, notation: Notation | None = None, is_string: bool = False) -> ValueForm:
        start = BLANKS + _pattern(before) + (r"\s*" if notation else padding(trailing_space(before)))
        space = BLANKS if notation else padding(leading_space(after))
        return ValueForm(re.compile(start), re.compile(f"{space}{_pattern(after)}(?={follows})"), notation, is_string)

    if string == number:
        yield (form(*string),)
        # XML's way to write text that holds markup.
        yield form(string[0] + "<![CDATA[", "]]>" + string[1], is_string=True), form(*string)
        return
    # Strings have markup of their own. Either they are raw text inside it, or it is the quotes of an escaped string.
    yield form(*string, is_string=True), form(*number, RELAXED)
    yield (form(*number, RELAXED),)
