"""Patterns for the markup around calls, which also match the shortened forms that models write."""

import re
from collections.abc import Iterable

from chat_templating.replies.markup import (
    ANY_ID,
    ANY_KEY,
    BLANKS,
    MARK,
    MARKER,
    NAME,
    STAND_INS,
    either,
    lead,
    loose,
    optional,
    pieces,
    solid_pieces,
    unnamed,
)
from chat_templating.replies.parsing.cursor import Pattern
from chat_templating.replies.syntax import CallSyntax, Layout, NamedBody, ObjectBody, PairsBody

# What models write for the keys of a call, whatever their template's are.
NAME_KEYS, ARGUMENTS_KEYS = ("name",), ("arguments", "parameters", "args")
_CONTROL_TOKEN = r"<\|[\w-]{1,64}\|>"
_SEPARATOR = rf"{BLANKS}(?:[,;]{BLANKS})?"
_TWO_FIELDS = re.compile(rf"(?P<first>{MARKER.pattern})[\w ]+(?P<last>{MARKER.pattern})")


class CallPatterns:
    """A *head* is the markup that opens a call, with as much of its body as shows that it is one."""

    def __init__(self, syntax: CallSyntax, layout: Layout, template_markers: Iterable[str]) -> None:
        self.syntax = syntax
        of_layout = _marks_of(layout)
        # These say nothing of where a call starts or ends.
        self._shared = of_layout | set(MARK.findall(_value_markup(syntax)))
        # Without a mark of their own, calls look like text that a reply may hold for other reasons.
        self.is_marked = _is_distinctive(syntax.opening)
        # Models put a token of their format before such a call, although the template leaves it out of the history.
        leaders = [] if self.is_marked else sorted(set(template_markers) - of_layout)
        self.leader = Pattern(BLANKS + either(map(re.escape, leaders)))
        # Models write several objects as a list, also where the template does not.
        self._may_be_listed = isinstance(syntax.body, ObjectBody) and "[" not in pieces(syntax.opening)
        self._moved_field = _moved_field(syntax)
        self._make_heads(leaders)
        self._make_triggers()
        self._make_ends()

        stray = _marks_of_calls(syntax) - set(layout.stops)
        self.stray = Pattern(either(map(_whole_mark, sorted(stray))))
        # The texts at which a call, or a piece of one, may start in the middle of content.
        self.starts = {*stray, *leaders, *(["[{", "{"] if isinstance(syntax.body, ObjectBody) else [])}
        if syntax.opening.strip() and not layout.has_inner_turns:
            self.starts.add(lead(syntax.opening))

    def _make_heads(self, leaders: list[str]) -> None:
        syntax, following = self.syntax, self.syntax.following or ""
        first = "" if self.is_marked else optional(either([*map(re.escape, leaders), _CONTROL_TOKEN]) + BLANKS)
        first += self._moved_field + _shortened(syntax.opening, ends_with_name=not isinstance(syntax.body, ObjectBody))
        if self._may_be_listed:
            first += optional(rf"\[{BLANKS}")
        further = first if following == syntax.opening else _shortened(following) + first
        self.first_head = Pattern(f"{BLANKS}(?P<opening>{first}){self._body_start()}")
        self.next_head = Pattern(f"{_SEPARATOR}(?P<opening>{further}){self._body_start()}")

    def _make_triggers(self) -> None:
        """A *trigger* shows that a call was meant, even if no head follows."""
        openings = (self.syntax.opening, self.syntax.following or "")
        whole = [loose(markup) for markup in openings if _is_distinctive(markup)]
        self.trigger_source = unnamed(either([*whole, *(tag for markup in openings for tag in self._own_tags(markup))]))
        self.trigger = Pattern(BLANKS + self.trigger_source)
        self.next_trigger = Pattern(_SEPARATOR + self.trigger_source)

    def _make_ends(self) -> None:
        syntax, body = self.syntax, self.syntax.body
        comma = optional(f",{BLANKS}") if isinstance(body, PairsBody) and "," in body.before_next_key else ""
        bracket = optional(rf"\]{BLANKS}") if self._may_be_listed else ""
        self.closing = Pattern(f"{BLANKS}{comma}{loose(syntax.closing)}" if syntax.closing.strip() else "")
        self.part_of_closing = Pattern(BLANKS + comma + _required_signs(syntax) + bracket + _shortened(syntax.closing))
        self.ending = Pattern(BLANKS + either([loose(syntax.ending)]))
        self.part_of_ending = Pattern(BLANKS + _shortened(syntax.ending))
        # A lone marker after the calls is a stop that the template does not write, such as an end of message.
        self.rest_of_reply = Pattern(rf"{self.part_of_ending.source}(?:(?:{MARKER.pattern}){BLANKS})?\Z")
        self.end_sources = [self._last_tag(markup) for markup in (syntax.closing, syntax.ending)]

    def _body_start(self) -> str:
        """The group `body` begins where the body's reader does."""
        syntax, body = self.syntax, self.syntax.body
        if isinstance(body, ObjectBody):
            keys = either(map(re.escape, sorted({*body.keys, *NAME_KEYS, *ARGUMENTS_KEYS, "type", "id"})))
            quote = "[\"']?" if body.notation.bare_keys else "[\"']"
            return rf"(?P<body>\{{{BLANKS}{quote}{keys}{quote}{BLANKS}:)"
        name = f"(?P<name>{NAME})"
        if isinstance(body, NamedBody):
            after_name = self._header_fields(body) or BLANKS + loose(body.after_name)
            heads = [name + after_name]
            if MARKER.search(syntax.opening) and (markers := MARKER.findall(body.after_name)):
                heads.append(f"{name}(?P<shortened>{BLANKS}{optional(re.escape(markers[-1]))})")
            return rf"{either(heads)}{BLANKS}(?P<body>[{{\"])"
        key = loose(body.before_first_key) + BLANKS + key_and_value_start(body)
        is_empty = loose(first_tag(syntax.closing))
        is_bare = rf"(?P<bare>\Z|{unnamed(either([*self._own_tags(syntax.following or syntax.opening)]))})"
        return f"{name}{BLANKS}{loose(body.after_name)}(?P<body>{BLANKS}{either([key, is_empty, is_bare])})"

    def _header_fields(self, body: NamedBody) -> str:
        """Models write a header's fields in any order, and with other words than the template."""
        fields = _TWO_FIELDS.fullmatch(body.after_name)
        if not fields or ANY_ID in body.after_name:
            return ""
        word, field = r"[ ]\w{1,64}", rf"[ ]?(?:{MARKER.pattern})\w{{1,64}}"
        # A word right after the name is no field if the marker between them was lost.
        first = f"(?(moved)(?:{word}|{field})|{field})" if self._moved_field else field
        return rf"(?:{first}(?:{word}|{field}){{0,2}})?{BLANKS}{re.escape(fields['last'])}"

    def _own_tags(self, markup: str) -> list[str]:
        return [loose(unit) for unit in _units(markup) if (mark := MARK.match(unit)) and mark[0] not in self._shared]

    def _last_tag(self, markup: str) -> str:
        own = self._own_tags(markup)
        return unnamed(own[-1] if own else loose(markup) if MARK.search(markup) else "")


def key_and_value_start(body: PairsBody) -> str:
    """A key, in the group `key`, and what opens its value, in the group `value`."""
    openings = unnamed(either(loose(form.opening) for form in body.forms))
    return f"{loose(ANY_KEY)}(?P<value>{BLANKS}{openings})"


def first_tag(markup: str) -> str:
    """`markup` up to its first whitespace outside a tag."""
    parts = pieces(markup.lstrip())
    return "".join(parts[: next((at for at, piece in enumerate(parts) if piece.isspace()), None)])


def _marks_of(layout: Layout) -> set[str]:
    reasoning = (layout.reasoning.opening, layout.reasoning.closing) if layout.reasoning else ()
    around_text = (layout.content_opening, layout.content_closing, layout.preamble_opening, layout.preamble_closing)
    return set(MARK.findall(" ".join([layout.header, *reasoning, *around_text, *layout.stops])))


def _marks_of_calls(syntax: CallSyntax) -> set[str]:
    """Those that are the same in every call."""
    after_name = "" if isinstance(syntax.body, ObjectBody) else syntax.body.after_name
    markup = [syntax.opening, syntax.following or "", after_name, syntax.closing, syntax.ending, _value_markup(syntax)]
    return {mark for mark in MARK.findall(" ".join(markup)) if set(mark).isdisjoint(STAND_INS)}


def _whole_mark(mark: str) -> str:
    return re.escape(mark) + (r"\b" if mark[-1].isalnum() else "")


def _value_markup(syntax: CallSyntax) -> str:
    body = syntax.body
    if not isinstance(body, PairsBody):
        return body.notation.quote
    return " ".join([body.before_next_key, *(f"{form.opening} {form.closing}" for form in body.forms[-1:])])


def _is_distinctive(markup: str) -> bool:
    """Whether prose is unlikely to hold this markup."""
    solid = solid_pieces(markup)
    return bool(MARK.search(markup)) or (len(solid) > 2 and any(piece.isalpha() for piece in solid))


def _moved_field(syntax: CallSyntax) -> str:
    """The field after the name that a model may write before it instead."""
    fields = isinstance(syntax.body, NamedBody) and _TWO_FIELDS.fullmatch(syntax.body.after_name)
    if not fields or MARKER.search(syntax.opening):
        return ""
    return rf"(?P<moved>{re.escape(fields['first'])}\w{{1,64}}\b{BLANKS})?"


def _required_signs(syntax: CallSyntax) -> str:
    """Only the bracket of `add(a=12)` shows that the last value is whole."""
    first = "".join(solid_pieces(syntax.closing)[:1])
    return re.escape(first) + BLANKS if isinstance(syntax.body, PairsBody) and first in (")", "}") else ""


def _units(markup: str) -> list[str]:
    """The parts of `markup` that a model writes whole or not at all."""
    units: list[str] = []
    is_open = False
    for piece in pieces(markup):
        if units and (piece.isspace() or (is_open and not MARK.fullmatch(piece)) or units[-1] in STAND_INS):
            units[-1] += piece
            is_open = is_open and piece != ">"
        elif not piece.isspace():
            units.append(piece)
            is_open = bool(MARK.fullmatch(piece)) and not MARKER.fullmatch(piece)
    return units


def _shortened(markup: str, ends_with_name: bool = False) -> str:
    """A pattern for `markup` with any of its units left out, except where the name would then be misread."""
    units, patterns = _units(markup), []
    for at, unit in enumerate(units):
        is_last = at == len(units) - 1
        # A word that the template joins to the name has no boundary.
        is_word = unit.rstrip()[-1].isalnum() and not (is_last and unit[-1].isalnum())
        pattern = loose(unit) + (r"\b" if is_word else "") + BLANKS
        parts_words = is_last and at > 0 and ends_with_name and MARKER.match(unit) and units[at - 1][-1].isalnum()
        patterns.append(pattern if parts_words or unit in STAND_INS else optional(pattern))
    return "".join(patterns)
