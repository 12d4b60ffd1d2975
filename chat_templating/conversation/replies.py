"""Turning what a model wrote into a message, at once or as it arrives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chat_templating.conversation.parsing.reply_format import ReplyFormat, reply_format
from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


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
    replies = reply_format(codec_for(tokenizer, tools=tools))
    try:
        regions = base_parse(response, schema=replies.schema, prefix=prefix)
    except (ValueError, TypeError, OverflowError) as error:
        raise ChatTemplateError(f"The reply cannot be parsed: {error}") from error
    if isinstance(regions, list):
        return [replies.message(item, tools) for item in regions]
    return replies.message(regions, tools)


class ReplyReader:
    """Reads the ids of one reply. A response template that the tokenizer ships comes before the derived one."""

    def __init__(self, tokenizer: Any, replies: ReplyFormat, prompt: str, tools: Sequence[Any] | None) -> None:
        self._tokenizer, self._replies, self._prompt, self._tools = tokenizer, replies, prompt, tools
        self._shipped = getattr(tokenizer, "response_template", None)
        self._by_ids = getattr(tokenizer, "is_fast", False)
        self._parser: Any = None
        self._ids: list[int] = []
        self._decoded = ""
        self._failed = False
        self._shown = {"content": "", "reasoning_content": ""}
        self._held = dict(self._shown)

    def message(self, ids: list[int], finished: bool) -> dict[str, Any]:
        if self._shipped is not None:
            # The derived template reports a broken or cut-off call, where a shipped one raises or completes it.
            with suppress(ValueError, KeyError):
                message = self._parse(self._shipped, ids)
                if finished or not message.get("tool_calls"):
                    renamed = {_field(name): value for name, value in message.items()}
                    return {"role": "assistant", "content": "", **renamed}
        return self._replies.message(self._parse(self._replies.schema, ids), self._tools)

    def feed(self, ids: list[int]) -> Iterator[Piece]:
        """The text that these further ids settle. Markup, and what may yet become markup, is held back."""
        if self._parser is None:
            self._parser = self._new_parser(self._shipped or self._replies.schema)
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
        before, self._decoded = self._decoded, self._tokenizer.decode(self._ids).rstrip("\ufffd")
        return self._decoded[len(before) :]

    def _parse(self, schema: dict[str, Any], ids: list[int]) -> dict[str, Any]:
        parser = self._new_parser(schema)
        parser.feed(ids if self._by_ids else self._tokenizer.decode(ids))
        return parser.finalize()[0]

    def _new_parser(self, schema: dict[str, Any]) -> Any:
        from transformers.utils.chat_parsing import ResponseParser

        # transformers would encode and decode the whole prompt only to look at its end.
        prefix = self._prompt if schema is self._shipped else self._replies.opened_by(self._prompt)
        return ResponseParser(schema, prefix, tools=self._tools, tokenizer=self._tokenizer if self._by_ids else None)


def _field(name: str) -> str:
    return "reasoning_content" if name in _REASONING_FIELDS else name
