"""Turning what a model wrote into a message, at once or as it arrives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chat_templating.encoding import ChatCodec, codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.replies.ids import as_ids, decoded
from chat_templating.replies.reply_format import reply_format
from chat_templating.template.adapt import REASONING_FIELDS
from chat_templating.template.renderer import as_list

# In tokens. A prompt's header is nearly always within this many of its end.
_LONG_HEADER = 16


class Piece(NamedTuple):
    """Some text of a reply. `field` is "content" or "reasoning_content"."""

    field: str
    text: str


def parse_response(
    tokenizer: Any,
    base_parse: Callable[..., Any],
    response: Any,
    schema: dict[str, Any] | None = None,
    *,
    prefix: Any = None,
    tools: Sequence[Any] | None = None,
) -> Any:
    """transformers' `parse_response`, with a response template derived from the chat template if none is given."""
    if schema is not None or getattr(tokenizer, "response_template", None) is not None:
        return base_parse(response, schema, prefix=prefix, tools=tools)
    if isinstance(prefix, Mapping):
        prefix = prefix.get("input_ids")
    tools = as_list(tools, "tools") or None
    codec = codec_for(tokenizer, tools=tools)
    replies = reply_format(codec)
    try:
        regions = base_parse(response, schema=replies.schema, prefix=_end_of(prefix, tokenizer, codec))
    except (ValueError, TypeError, OverflowError) as error:
        raise ChatTemplateError(f"The reply cannot be parsed: {error}") from error

    def read(found: dict[str, Any], reply: Any) -> dict[str, Any]:
        message = replies.message(found, tools)
        if not _is_all_reasoning(message):
            return message
        text = reply if isinstance(reply, str) else decoded(tokenizer, as_ids(reply, "The reply"))
        return replies.settled(message, text, tools)

    return list(map(read, regions, response)) if isinstance(regions, list) else read(regions, response)


def _is_all_reasoning(message: dict[str, Any]) -> bool:
    return message.keys() == {"role", "content", "reasoning_content"} and not message["content"]


def _end_of(prefix: Any, tokenizer: Any, codec: ChatCodec) -> Any:
    """As much of each prompt as matters. transformers would decode all of it, only to look at its end."""
    opened_by = reply_format(codec).opened_by
    prefix = prefix.tolist() if hasattr(prefix, "tolist") else prefix
    if isinstance(prefix, str):
        return opened_by(prefix) or prefix
    if not isinstance(prefix, list) or not prefix:
        return prefix
    if not isinstance(prefix[0], int):
        return [_end_of(item, tokenizer, codec) for item in prefix]
    # From an added token on, so as not to start within a character.
    start = next((at for at in range(len(prefix) - _LONG_HEADER, 0, -1) if prefix[at] in codec.encoder.added.by_id), 0)
    return prefix[start:] if opened_by(decoded(tokenizer, prefix[start:])) else prefix


class ReplyReader:
    """Reads the ids of one reply. A response template that the tokenizer ships comes before the derived one."""

    def __init__(self, tokenizer: Any, codec: ChatCodec, prompt: str, tools: Sequence[Any] | None) -> None:
        self._tokenizer, self._codec, self._prompt, self._tools = tokenizer, codec, prompt, tools
        self._replies = reply_format(codec)
        self._shipped = getattr(tokenizer, "response_template", None)
        self._by_ids = getattr(tokenizer, "is_fast", False)
        self._parser: Any = None
        self._ids: list[int] = []
        self._decoded = ""
        self._failed = False
        self._shown = {"content": "", "reasoning_content": ""}
        self._held = dict(self._shown)

    def message(self, reply: Any) -> dict[str, Any]:
        if self._shipped is not None:
            # The derived template reports a broken or cut-off call, where a shipped one raises or completes it.
            with suppress(ValueError, KeyError):
                message = self._parse(self._shipped, reply)
                if reply.ending or not message.get("tool_calls"):
                    renamed = {_field(name): value for name, value in message.items()}
                    return {"role": "assistant", "content": "", **renamed}
        message = self._replies.message(self._parse(self._replies.compiled, reply), self._tools)
        if _is_all_reasoning(message):
            return self._replies.settled(message, reply.text + reply.ending, self._tools)
        return message

    def feed(self, ids: list[int]) -> Iterator[Piece]:
        """The text that these further ids settle. Markup, and what may yet become markup, is held back."""
        if self._parser is None:
            self._parser = self._new_parser(self._shipped or self._replies.compiled, self._by_ids)
            yield from self._pieces(self._parser.initial_events)
        if self._failed or not ids:
            return
        try:
            events = self._parser.feed(ids if self._by_ids else self._new_text(ids))
        except (ValueError, KeyError):
            self._failed = True
        else:
            yield from self._pieces(events)

    def rest(self, message: dict[str, Any]) -> Iterator[Piece]:
        """What the finished message holds beyond the pieces given so far."""
        for field in ("reasoning_content", "content"):
            text, shown = message.get(field) or "", self._shown[field]
            if len(text) > len(shown) and text.startswith(shown):
                yield Piece(field, text[len(shown) :])

    def _pieces(self, events: list[dict[str, Any]]) -> Iterator[Piece]:
        for event in events:
            field = _field(event["field"])
            if event["type"] != "region_chunk" or event["dirty"] or field not in self._shown:
                continue
            # Whitespace waits for the text after it: alone, or before a call, it may be no part of the message.
            text = self._held[field] + event["text"]
            if self._shipped is not None and not self._shown[field]:
                text = text.lstrip()
            settled = text.rstrip()
            self._held[field] = text[len(settled) :]
            if settled:
                self._shown[field] += settled
                yield Piece(field, settled)

    def _new_text(self, ids: list[int]) -> str:
        self._ids += ids
        before, self._decoded = self._decoded, decoded(self._tokenizer, self._ids).rstrip("\ufffd")
        return self._decoded[len(before) :]

    def _parse(self, schema: Any, reply: Any) -> dict[str, Any]:
        ids, text, added = reply.body, reply.text, self._codec.encoder.added
        # Ids are slower to parse than text, and say more only if the model spelled out an added token.
        by_ids = self._by_ids and len(added.pattern.findall(text)) != sum(map(added.by_id.__contains__, ids))
        parser = self._new_parser(schema, by_ids)
        parser.feed(ids if by_ids else text)
        return parser.finalize()[0]

    def _new_parser(self, schema: Any, by_ids: bool) -> Any:
        from transformers.utils.chat_parsing import ResponseParser

        if schema is self._shipped:
            return ResponseParser(
                schema, self._prompt, tools=self._tools, tokenizer=self._tokenizer if by_ids else None
            )
        return ResponseParser(
            schema, self._replies.opened_by(self._prompt), tokenizer=self._tokenizer if by_ids else None
        )


def _field(name: str) -> str:
    return "reasoning_content" if name in REASONING_FIELDS else name
