"""Patterns for the markup of calls that give their arguments one by one."""

import re

from chat_templating.replies.markup import (
    ANY_KEY,
    BLANKS,
    MARK,
    MARKER,
    either,
    lead,
    leading_space,
    loose,
    optional,
    padding,
    trailing_space,
    unnamed,
)
from chat_templating.replies.parsing.call_patterns import CallPatterns, first_tag, key_and_value_start
from chat_templating.replies.parsing.cursor import SPELLED, Literals, Pattern
from chat_templating.replies.syntax import PairsBody, ValueForm


class PairPatterns:
    def __init__(self, body: PairsBody, calls: CallPatterns) -> None:
        self.body, syntax = body, calls.syntax
        key = key_and_value_start(body)
        self.first_key = Pattern(f"{BLANKS}{loose(body.before_first_key)}{BLANKS}{key}")
        self.next_key = Pattern(f"{BLANKS}{loose(body.before_next_key)}{BLANKS}{key}")
        # What a tagged value may hold only if its tags are in pairs.
        call_end = unnamed(loose(first_tag(syntax.closing))) if MARK.search(syntax.closing) else "(?!)"
        around_value = " ".join([body.before_next_key, body.forms[-1].opening, body.forms[-1].closing])
        self.markers = sorted({marker for marker in MARKER.findall(around_value) if ANY_KEY not in marker})
        self.tags = Pattern(
            f"(?P<opens>{loose(body.before_next_key)}{BLANKS}{key})|(?P<closes>{_exact(body.forms[-1].closing)})"
            f"|(?P<ends_call>{call_end})|(?P<starts_call>{calls.trigger_source})"
            f"|(?P<stray>{either(map(re.escape, self.markers))})"
        )
        # Where only the closing tag is a token, an example's is spelled out, and its opening looks like a real one.
        spelled = unnamed(_exact(body.forms[-1].closing)).replace(">", f"{SPELLED}?>")
        self.tags_of_examples = Pattern(f"{self.tags.source}|(?P<closes_example>{spelled})")
        self.last_tags = tuple(MARKER.findall(syntax.closing + syntax.ending)[-1:])
        # With a key for a tag's name, any tag of XML or HTML looks like an argument. Then only the value's own counts.
        marks = MARK.findall(body.forms[-1].closing)
        self.has_common_tags = bool(marks) and all(ANY_KEY in mark for mark in marks)
        self.forms = [FormPatterns(form, self, calls) for form in body.forms]


class FormPatterns:
    def __init__(self, form: ValueForm, pairs: PairPatterns, calls: CallPatterns) -> None:
        self.kind, syntax = form.kind, calls.syntax
        self.padding = leading_space(form.closing) if form.closing.strip() else ""
        self.quote = form.closing if form.closing in ("'", '"') else ""
        self.is_tagged = bool(MARK.search(form.closing))
        # CDATA may hold anything but its own end.
        self.is_opaque = form.closing.startswith("]]>")
        opening = _exact(form.opening) if self.quote else loose(form.opening)
        space = BLANKS if form.kind == "literal" else padding(trailing_space(form.opening))
        self.opening = Pattern(BLANKS + opening + space)
        self.closing = Pattern(BLANKS + _exact(form.closing) if form.closing.strip() else "")
        repeated = self.closing.source if self.is_tagged else ""
        follows = unnamed(either([pairs.next_key.source, _end_of_call(calls), repeated]))
        self.end = Pattern(f"(?P<closing>{_exact(form.closing)})(?P<follows>{follows})?")
        after = [pairs.body.before_next_key, syntax.closing + (syntax.following or ""), syntax.closing + syntax.ending]
        if self.is_tagged:
            starts = [form.closing, *after, *pairs.markers, *MARK.findall(syntax.opening)]
        else:
            starts = [form.closing] if form.closing.strip() else [form.closing + markup for markup in after]
        self.starts = Literals([*map(lead, starts), "\\" if self.quote else ""])


def _exact(markup: str) -> str:
    """As `loose`, but the quote that delimits a value is not the other one."""
    solid = markup.strip()
    if not solid.endswith(("'", '"')):
        return loose(markup)
    return BLANKS.join(filter(None, [loose(solid[:-1]), solid[-1]]))


def _end_of_call(calls: CallPatterns) -> str:
    """What follows a call's last value. A bare `)` could be part of the value, so more than that must match."""
    syntax = calls.syntax
    if MARK.search(syntax.closing):
        return either([BLANKS + loose(first_tag(syntax.closing)), calls.next_trigger.source, rf"{BLANKS}\Z"])
    ending = calls.ending.source if MARKER.search(syntax.ending) else ""
    again = optional(calls.ending.source) + calls.next_head.source
    return calls.closing.source + either([ending, calls.rest_of_reply.source, again])
