"""Reading calls that give their arguments one by one, in tags or as Python does."""

import re
from typing import Any

from chat_templating.replies.markup import MARK, leading_space
from chat_templating.replies.parsing.cursor import Cursor, Match, Pattern, Reading
from chat_templating.replies.parsing.literals import (
    MAX_DEPTH,
    MalformedCall,
    as_json,
    check_new,
    inside_quotes,
    member_start,
    read_escape,
    read_value,
)
from chat_templating.replies.parsing.objects import read_typed_value
from chat_templating.replies.parsing.output import CallDraft, PaddedText
from chat_templating.replies.parsing.pair_patterns import FormPatterns, PairPatterns
from chat_templating.replies.parsing.schemas import RELAXED, Schema

_BRACKET = Pattern(r"\s{0,64}(?P<sign>[\[{])")
_ONE_WORD = re.compile(r"\s{0,64}[\w.+-]{0,400}\s{0,64}")
# Of calls within the values of calls. It keeps a model that repeats an opening from costing quadratic time.
_MAX_EXAMPLE_DEPTH = 8


class _RawValue(PaddedText):
    """Text without escapes, which is streamed as a string once it can be nothing else."""

    __slots__ = ("_call", "_is_string", "_is_undecided", "_parts", "_schema", "_streams")

    def __init__(self, call: CallDraft, schema: Schema, is_string: bool) -> None:
        super().__init__(self._keep)
        self._call, self._schema = call, schema
        self._is_string = is_string or schema.types == {"string"}
        self._parts: list[str] = []
        self._streams, self._is_undecided = False, schema.allows_text

    @property
    def text(self) -> str:
        return "".join(self._parts) + self.space

    def _keep(self, text: str) -> None:
        self._parts.append(text)
        if self._streams:
            self._call.write(inside_quotes(text))
        elif self._is_undecided and (self._is_string or not _ONE_WORD.fullmatch(text := "".join(self._parts))):
            types = self._schema.types
            may_nest = not self._is_string and (not types or "array" in types or "object" in types)
            self._is_undecided = False
            self._streams = not (may_nest and text.lstrip()[:1] in "[{(")
            if self._streams:
                self._call.write('"' + inside_quotes(text))

    def finish(self) -> Any:
        self.flush()
        if self._streams:
            self._call.write('"')
            return self.text
        value = self._schema.typed(self.text) if self._is_string else self._schema.spelled_by(self.text)
        self._call.write(as_json(value))
        return value


class PairsReader:
    """Reads the arguments of one call."""

    def __init__(self, cursor: Cursor, patterns: PairPatterns, call: CallDraft) -> None:
        self._cursor, self._patterns, self._call = cursor, patterns, call

    def read(self) -> Reading[None]:
        call, values = self._call, self._call.arguments
        key = yield from self._key(self._patterns.first_key)
        while key:
            check_new(key, values)
            call.start_argument(key)
            values[key] = yield from self._value(key, call.schema.of_key(key), 0)
            key = yield from self._key(self._patterns.next_key)

    def _key(self, pattern: Pattern) -> Reading[str]:
        found = yield from self._cursor.peek(pattern)
        if not found:
            return ""
        self._cursor.at = found.start("value")
        return found["key"].strip()

    def _value(self, key: str, schema: Schema, depth: int) -> Reading[Any]:
        cursor = self._cursor
        for form in self._patterns.forms:
            if (yield from cursor.skip(form.opening)):
                break
        if form.kind == "literal":
            value = yield from read_typed_value(cursor, RELAXED, schema, self._call)
            yield from self._close(form, key)
            return value
        if self._patterns.body.item_key and schema.types != {"string"}:
            if (value := (yield from self._nested(form, key, schema, depth + 1))) is not None:
                return value
        elif not schema.allows_text and (value := (yield from self._structured(form, key, schema))) is not None:
            return value
        raw = _RawValue(self._call, schema, form.kind == "string")
        if form.is_tagged and not form.is_opaque:
            yield from self._tagged_text(form, key, raw, depth > 0)
        else:
            yield from self._delimited_text(form, key, raw)
        return raw.finish()

    def _close(self, form: FormPatterns, key: str) -> Reading[None]:
        found = yield from self._cursor.skip(form.closing)
        if not found or not _is_about(found, key):
            raise _unclosed(key)

    def _structured(self, form: FormPatterns, key: str, schema: Schema) -> Reading[Any]:
        """Stream a list or an object that the schema asks for. None if the text is no such value."""
        cursor, start = self._cursor, self._cursor.position
        bracket = yield from cursor.peek(_BRACKET)
        if not bracket or {"[": "array", "{": "object"}[bracket["sign"]] not in schema.types:
            return None
        self._call.start_trial()
        try:
            value = yield from read_value(cursor, RELAXED, self._call.write)
            yield from self._close(form, key)
        except MalformedCall:
            if not self._call.take_back_trial():
                raise
            cursor.move_to(start)
            return None
        self._call.end_trial()
        return value

    def _nested(self, form: FormPatterns, key: str, schema: Schema, depth: int) -> Reading[Any]:
        """A list or an object that is written as tags. None if the value is text."""
        if depth > MAX_DEPTH:
            raise MalformedCall(f"it nests more than {MAX_DEPTH} levels deep")
        write, item_key = self._call.write, self._patterns.body.item_key
        inner = yield from self._key(self._patterns.next_key)
        may_be_list = "array" in schema.types or "object" not in schema.types
        if not inner and (schema.allows_text or not (yield from self._cursor.peek(form.closing))):
            return None
        if not inner and schema.types.isdisjoint(("array", "object")):
            return None
        items: list[Any] = []
        members: dict[str, Any] = {}
        is_list = may_be_list and inner in (item_key, "")
        while inner:
            if not is_list:
                check_new(inner, members)
                write(member_start(inner, not members))
                members[inner] = yield from self._value(inner, schema.of_key(inner), depth)
            elif inner == item_key:
                write(", " if items else "[")
                items.append((yield from self._value(inner, schema.of_items(), depth)))
            else:
                raise MalformedCall(f"{key} mixes items and keys")
            inner = yield from self._key(self._patterns.next_key)
        yield from self._close(form, key)
        write(("]" if items else "[]") if is_list else ("}" if members else "{}"))
        return items if is_list else members

    def _delimited_text(self, form: FormPatterns, key: str, raw: _RawValue) -> Reading[None]:
        """Text that ends at a quote or the like, if the call goes on after it.

        The template writes it with no escapes, but a model may write Python. The first backslash decides: it is an
        escape if the text up to and with it is the start of a Python string.
        """
        cursor = self._cursor
        has_escapes: bool | None = None
        has_escaped_quote = False
        while (yield from cursor.copy_until(form.starts, raw.add)):
            if cursor.text[cursor.at] == "\\":
                if has_escapes is None and (form.quote in raw.text or "\n" in raw.text):
                    has_escapes = False
                character = cursor.take(1) if has_escapes is False else (yield from read_escape(cursor))
                if has_escapes is None:
                    has_escapes = len(character) == 1
                has_escaped_quote |= character == form.quote
                raw.add(character)
                continue
            end = yield from cursor.peek(form.end)
            if end and (end["follows"] is not None or has_escaped_quote or form.is_opaque):
                cursor.at = end.end("closing")
                return
            raw.add(cursor.take(1))
        if not (cursor.stopped and (yield from cursor.peek(form.end))):
            raise _unclosed(key)

    def _tagged_text(self, form: FormPatterns, key: str, raw: _RawValue, is_nested: bool) -> Reading[None]:
        cursor = self._cursor
        while (yield from cursor.copy_until(form.starts, raw.add)):
            tag = yield from cursor.peek(self._patterns.tags)
            if tag and self._counts(tag, key):
                if tag["closes"] is None:
                    yield from self._text_with_tags(form, key, raw)
                    return
                end = yield from cursor.peek(form.end)
                # Out of its usual place and with text after it, a closing tag is only mentioned.
                if is_nested or raw.space.endswith(form.padding) or (end and end["follows"] is not None):
                    raw.trim(form.padding)
                    yield from self._close(form, key)
                    return
            raw.add(cursor.take(1))
        raise _unclosed(key)

    def _counts(self, tag: Match, key: str) -> bool:
        patterns = self._patterns
        return not patterns.has_common_tags or _is_about(tag, key) or _is_about(tag, patterns.body.item_key)

    def _text_with_tags(self, form: FormPatterns, key: str, raw: _RawValue) -> Reading[None]:
        """Either the value holds an example of a call, or its closing tag is missing. The rest of the reply tells."""
        cursor = self._cursor
        yield from cursor.wait_for_end()
        end = self._balanced_end(key)
        if end is not None:
            raw.add(cursor.take(end - cursor.at))
            raw.trim(form.padding)
            yield from self._close(form, key)
            return
        tag = self._patterns.tags.match(cursor.text, cursor.at)
        assert tag is not None
        is_next = tag["opens"] is not None and tag["key"] != key and self._call.schema.declares(tag["key"])
        # A tag on the last line may be the closing one, misspelt.
        is_clean = not MARK.search(raw.text.rstrip().rpartition("\n")[2])
        is_whole = cursor.stopped or cursor.text.rstrip().endswith(self._patterns.last_tags)
        if not (is_whole and is_clean and (is_next or tag["ends_call"] is not None)):
            raise _unclosed(key)
        raw.trim(form.padding + leading_space(self._patterns.body.before_next_key) + "\n")

    def _balanced_end(self, key: str) -> int | None:
        """Where the first closing tag stands that closes no tag within the value."""
        open_values = 0
        has_call, has_left_call = False, False
        for tag in self._patterns.tags_of_examples.compiled.finditer(self._cursor.text, self._cursor.at):
            if not self._counts(tag, key):
                continue
            if tag["closes"] is not None and not open_values:
                return tag.start()
            if tag["opens"] is not None:
                open_values += 1
            elif tag["closes"] is not None or tag["closes_example"] is not None:
                open_values = max(open_values - 1, 0)
            has_left_call |= tag["ends_call"] is not None and not has_call
            has_call |= tag["starts_call"] is not None
            if open_values > _MAX_EXAMPLE_DEPTH or (has_left_call if has_call else tag["stray"]):
                break
        return None


def _is_about(tag: Match, key: str) -> bool:
    """Whether a tag names this key, or none."""
    return (tag.groupdict().get("key") or key).strip() == key


def _unclosed(key: str) -> MalformedCall:
    return MalformedCall(f"the end of {key} is missing or cut off")
