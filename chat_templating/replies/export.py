"""Writing a template's reply format as a `response_template`, which transformers and the servers on it read."""

import re
from typing import TYPE_CHECKING, Any

from chat_templating.compat import chat_parsing
from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.replies.learning import probes
from chat_templating.replies.markup import (
    BLANKS,
    KEY,
    MARK,
    MARKER,
    NAME,
    either,
    last_mark,
    leading_space,
    loose,
    optional,
    padding,
    trailing_space,
    unnamed,
)
from chat_templating.replies.reply_format import ReplyFormat, reply_format
from chat_templating.replies.syntax import CallSyntax, Layout, NamedBody, Notation, ObjectBody, PairsBody
from chat_templating.template.profile.probes import ANSWER, THOUGHT

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_TEXT = {"content": "text", "content_args": {"strip": False}, "repeats": True}
_LINE_BREAKS = r"\n{0,8}"


def export_response_template(tokenizer: "PreTrainedTokenizerBase") -> Json:
    """The chat template's reply format as a `response_template`. One that the tokenizer has plays no part.

    It is returned only if transformers' own parser reads the template's replies back with it.
    Otherwise a `ChatTemplateError` says what cannot be expressed.
    """
    replies = reply_format(codec_for(tokenizer, tools=probes.TOOLS))
    if replies.writes_calls and not replies.calls:
        raise _cannot_express(replies.calls_problem.removesuffix("."))
    layout = replies.layout
    stop = either(map(re.escape, sorted(layout.stops, key=len, reverse=True)))
    fields = {"content": {**_TEXT, "join": "", "close_pattern": _around_content(replies, stop)}}
    if layout.reasoning:
        fields["reasoning_content"] = _reasoning_field(layout, stop)
    if replies.calls:
        fields["tool_calls"] = _calls_field(replies.calls, layout, stop)
    anchor = either(re.escape(mark) for mark in replies.start_marks)
    template = {"defaults": {"role": "assistant"}, "start_anchor_pattern": anchor + r"\s*", "fields": fields}
    _verify(replies, template)
    return template


def _cannot_express(what: str) -> ChatTemplateError:
    return ChatTemplateError(f"A response_template cannot express this template's replies: {what}.")


def _verify(replies: ReplyFormat, template: Json) -> None:
    parsing = chat_parsing()
    if parsing is None:
        raise ChatTemplateError("A response_template can be checked only with transformers 5.19 or later.")
    prompt = replies.prober.after_question(prompt=True).removesuffix(replies.usual_start)

    def read(reply: str) -> Json:
        text = reply.lstrip() + replies.layout.stops[0]
        try:
            return parsing.parse_response(text, template, prefix=prompt, tools=probes.TOOLS)
        except (ValueError, KeyError, TypeError):
            return {"content": text}

    trials = [probes.answering(), probes.answering(reasoning_content=THOUGHT)]
    if replies.calls:
        body = replies.calls.body
        # Where the template escapes nothing within quotes, its hard values are not what a model writes.
        is_lossy = isinstance(body, PairsBody) and body.forms[0].closing in ("'", '"')
        trials += probes.trials(probes.EASY_ARGUMENTS if is_lossy else probes.HARD_ARGUMENTS)
        beside = probes.calling(probes.EASY_ARGUMENTS, content=ANSWER)
        trials += [beside] if replies.reads_back(beside, replies.read_probe) else []
    for trial in trials:
        if not replies.reads_back(trial, read):
            raise _cannot_express(f"transformers' parser does not read {replies.written(trial)!r:.300} back")


def _around_content(replies: ReplyFormat, stop: str) -> str:
    """Content is all text outside the other fields, so each piece of markup around it ends a stretch of it."""
    layout = replies.layout
    markup = [layout.content_opening, layout.content_closing, layout.preamble_opening, layout.preamble_closing]
    patterns = [
        padding(leading_space(text)) + loose(text) + padding(trailing_space(text))
        for text in sorted(markup, key=len, reverse=True)
        if MARKER.search(text)
    ]
    if layout.content_opening and not MARKER.search(layout.content_opening):
        opening = layout.content_opening
        solid = BLANKS + loose(opening) + padding(trailing_space(opening))
        patterns.append(r"\A" + (solid if opening.strip() else padding(opening, least=1)))
    if layout.reasoning and layout.has_inner_turns:
        patterns += [loose(layout.reasoning.closing), loose(last_mark(layout.header))]
    elif layout.reasoning:
        patterns.append(rf"\A{BLANKS}{loose(layout.reasoning.closing)}{_LINE_BREAKS}")
    ending = "" if MARKER.search(layout.content_closing) else layout.content_closing
    return either([*patterns, rf"{padding(leading_space(ending))}{optional(loose(ending))}{stop}\s*"])


def _reasoning_field(layout: Layout, stop: str) -> Json:
    assert layout.reasoning is not None
    start = BLANKS if layout.has_inner_turns else rf"\A{BLANKS}"
    return {
        **_TEXT,
        # vLLM takes reasoning that may repeat for never ended, and so would never enforce structured output.
        **({"join": "\n"} if layout.has_inner_turns else {"repeats": False}),
        "open_pattern": start + loose(layout.reasoning.opening) + _LINE_BREAKS,
        "close_pattern": rf"{_LINE_BREAKS}{loose(layout.reasoning.closing)}{_LINE_BREAKS}|(?={stop})",
    }


def _calls_field(syntax: CallSyntax, layout: Layout, stop: str) -> Json:
    body = syntax.body
    if syntax.name_is_in_id:
        raise _cannot_express("a call's name is a part of its id")
    if syntax.opening.rstrip().endswith("[") and syntax.ending.lstrip().startswith("]"):
        return _list_field(syntax, stop)
    start = BLANKS + either(loose(markup) + BLANKS for markup in (syntax.opening, syntax.following or syntax.opening))
    if not syntax.follows_text and not MARK.search(syntax.opening) and not layout.has_inner_turns:
        start = r"\A" + start + optional(rf"<\|\w+\|>{BLANKS}")
    if isinstance(body, ObjectBody):
        field = {"open_pattern": start, **_json(body.notation)}
        call = _object_call(body, "content.")
        if not MARK.search(syntax.opening):
            # Any other JSON is content.
            name, arguments = (f'"{re.escape(key)}"{BLANKS}:' for key in (body.name_key, body.arguments_key))
            field["open_pattern"] += rf"(?=\{{[^{{}}]{{0,60}}{name}[^{{}}]{{0,260}}{arguments})"
    else:
        named = f"{start}(?P<name>{NAME}){BLANKS}{_after_name(body)}"
        field = {"open_pattern": named, **(_json(body.notation) if isinstance(body, NamedBody) else _tags(body))}
        if isinstance(body, NamedBody):
            field["open_pattern"] += rf"{BLANKS}(?=\{{)"
        call = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
        call |= {"id": "{id}"} if "(?P<id>" in named else {}
    if syntax.closing.strip():
        end = BLANKS + unnamed(loose(syntax.closing) + optional(BLANKS + loose(syntax.ending))) + _LINE_BREAKS
    else:
        again = unnamed(field["open_pattern"]) if (syntax.following or "").strip() else ""
        end = either([loose(syntax.ending), f"(?={either([again, stop])})"])
    return {**field, "close_pattern": end, "repeats": True, "transform": call}


def _after_name(body: NamedBody | PairsBody) -> str:
    """A header's last field has any number of words, as in `json` or `<|constrain|>json`."""
    markers = MARKER.findall(body.after_name)
    if isinstance(body, NamedBody) and len(markers) == 2 and " " in body.after_name.strip():
        return rf"(?:[ ]?(?:{MARKER.pattern})?\w{{1,64}}){{0,3}}{re.escape(markers[-1])}"
    return loose(body.after_name)


def _list_field(syntax: CallSyntax, stop: str) -> Json:
    """All calls as one list."""
    body, opening = syntax.body, syntax.opening.rstrip().removesuffix("[")
    if isinstance(body, ObjectBody):
        field, call = _json(body.notation), _object_call(body, "")
    elif isinstance(body, PairsBody) and body.after_name == "(":
        field = {"content": "python-call-list"}
        call = {"type": "function", "function": {"name": "{name}", "arguments": "{arguments}"}}
    else:
        raise _cannot_express("its calls are a list of neither objects nor Python calls")
    first = r"\{" if isinstance(body, ObjectBody) else rf"{NAME}\((?:\)|{KEY}=)"
    ending = loose(syntax.ending.lstrip().removeprefix("]"))
    return {
        **field,
        "open_pattern": rf"{BLANKS}{loose(opening)}{BLANKS}(?=\[{BLANKS}{first})",
        "close_pattern": rf"(?<=\]){BLANKS}{ending}{_LINE_BREAKS}" if ending else f"(?={stop})",
        "transform": call,
        "transform_each": True,
    }


def _json(notation: Notation) -> Json:
    options: Json = {"unquoted_keys": True} if notation.bare_keys else {}
    if notation.quote:
        options["string_delims"] = [[notation.quote, notation.quote]]
    return {"content": "json", "content_args": options}


def _object_call(body: ObjectBody, scope: str) -> Json:
    function = {"name": f"{{{scope}{body.name_key}}}", "arguments": f"{{{scope}{body.arguments_key}}}"}
    call = {"type": "function", "function": function}
    return {"id": f"{{{scope}{body.id_key}}}", **call} if body.id_key in body.keys else call


def _tags(body: PairsBody) -> Json:
    if body.item_key:
        raise _cannot_express("its lists and objects are tags within tags")
    if not all(MARK.search(form.closing) for form in body.forms):
        raise _cannot_express("its calls are neither tags nor a list of Python calls")
    # An empty group shows which form matched.
    values = [
        unnamed(loose(form.opening))
        + padding(trailing_space(form.opening))
        + f"(?P<{'is_literal' if form.kind == 'literal' else 'is_text'}>)(?P<value>.*?)"
        + padding(leading_space(form.closing))
        + unnamed(loose(form.closing))
        for form in body.forms
    ]
    pattern = f"{loose(body.before_next_key)}{BLANKS}(?P<key>{KEY}){BLANKS}{either(values)}"
    options: dict[str, Any] = {"tag_pattern": pattern, "value_parser": {"name": "text", "args": {"strip": False}}}
    if any(form.kind == "literal" for form in body.forms):
        options["value_parser_by"] = {"group": "is_literal", "parsers": {"": {"name": "json"}}}
    return {"content": "xml-inline", "content_args": options}
