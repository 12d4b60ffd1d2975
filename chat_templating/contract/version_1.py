"""The rules by which contracts of format version 1 were written, and so are read."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.encoding.stops import usual_stop_ids
from chat_templating.engine import to_json
from chat_templating.errors import LimitError
from chat_templating.messages import REASONING_FIELDS, Json, function_of, standard_role
from chat_templating.template.profile.probes import text_part
from chat_templating.template.samples import SampleChat

# The ways to say "no text" beside a call.
_BLANKS: tuple[Json, ...] = ({"content": ""}, {}, {"content": None})


def stop_token_ids(model_format: ModelFormat) -> list[int]:
    """The default template's stops with no variable set, and EOS. Neither other branches nor the checkpoint count."""
    return usual_stop_ids(model_format.codec)


def texts_of(chat: SampleChat, model_format: ModelFormat) -> Iterator[str | None]:
    """What the bare template writes for the chat, in each spelling of it that a template may read.

    Version 1 recorded one of these. It changed how a chat was spelt, but never its order, ids, results or schemas.
    """
    for messages, tools, documents in product(
        [chat.messages, *_spellings(chat.messages)],
        _spellings_of_tools(chat.tools),
        (chat.documents, chat.documents or []),
    ):
        with suppress(LimitError):
            yield model_format.raw_text(replace(chat, messages=messages, tools=tools, documents=documents))


def _spellings_of_tools(tools: list[Json] | None) -> list[list[Json] | None]:
    if not tools:
        return [None, []]
    flat = [function_of(tool) for tool in tools]
    return [tools, flat, [{"type": "function", "function": function} for function in flat]]


def _spellings(messages: list[Json]) -> Iterator[list[Json]]:
    seen: list[list[Json]] = []
    for standard_roles, content_as, blank, arguments_as, flat_calls in product(
        (False, True), (None, str, list), _BLANKS, (None, dict, str), (False, True)
    ):
        spelt = []
        for given in messages:
            message = _with_usual_keys(given)
            if standard_roles:
                message["role"] = standard_role(str(message.get("role")))
            message["content"] = _content(message.get("content", ""), content_as)
            if isinstance(calls := message.get("tool_calls"), list) and all(isinstance(call, dict) for call in calls):
                message["tool_calls"] = [_call(call, arguments_as, flat_calls) for call in calls]
                if not given.get("content") and blank != _BLANKS[0]:
                    del message["content"]
                    message |= blank
            spelt.append(message)
        if spelt not in seen:
            seen.append(spelt)
            yield spelt


def _with_usual_keys(given: Json) -> Json:
    """Without nulls and ShareGPT's names, and with the reasoning under each name that templates read."""
    names = {"from": "role", "value": "content"}
    message = {names.get(key, key): value for key, value in given.items() if value is not None}
    reasoning = next(filter(None, map(message.get, REASONING_FIELDS)), None)
    return dict.fromkeys(REASONING_FIELDS, reasoning) | message if reasoning else message


def _content(content: object, wanted: type | None) -> object:
    if wanted is None:
        return content
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        return content if wanted is list else "".join(str(part["text"]) for part in content)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)
    return [text_part(text)] if wanted is list else text


def _call(call: Json, arguments_as: type | None, flat: bool) -> Json:
    function = {key: value for key, value in function_of(call).items() if key != "id"}
    arguments = function.get("arguments", function.get("parameters", {}))
    if arguments_as is dict and isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments.strip() or "{}")
    elif arguments_as is str and not isinstance(arguments, str):
        arguments = to_json(arguments)
    function["arguments"] = arguments
    nested = {key: call[key] for key in ("id",) if key in call} | {"type": "function", "function": function}
    return nested | function if flat else nested
