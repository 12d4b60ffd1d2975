"""A reply as it arrives, in OpenAI's deltas."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import codec_for
from chat_templating.encoding.stops import stop_token_ids
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json, as_list
from chat_templating.replies.decoding import IdDecoder
from chat_templating.replies.ids import as_ids
from chat_templating.replies.markup import MARKER
from chat_templating.replies.parsing.reply import ReplyParser
from chat_templating.replies.parsing.schemas import Toolbox
from chat_templating.replies.prompts import reply_start
from chat_templating.replies.reply_format import has_foreign_call, reply_format
from chat_templating.replies.shipped import ShippedParser, knows_more, shipped_template
from chat_templating.replies.stopping import StopFinder

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class ReplyStream:
    """Reads one reply as the model writes it. `tokenizer.stream_reply()` makes one.

    `feed` and `finish` return lists of OpenAI `delta` dicts, which hold `content`, `reasoning_content` or `tool_calls`.

    Args:
        prompt: The text or ids after which the model writes. With None, the template's usual prompt is assumed.
        tools: The tools that the model may call. They give the arguments their types.
        stop: Strings at which the reply ends, besides the template's own stops.
        chat_template: A template, or the name of one, as in `apply_chat_template`.
        stop_ids: Further ids at which the reply ends.
        parse_reasoning: With False, reasoning and its markup stay in the content.
        parse_calls: With False, calls and their markup stay in the content.

    Attributes:
        message: After `finish`, the reply as `parse_response` gives it.
        finish_reason: After `finish`, "stop", "tool_calls", or "length" for a reply that was cut off.
    """

    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        prompt: Any,
        tools: Any = None,
        stop: str | Sequence[str] | None = None,
        *,
        chat_template: str | None = None,
        stop_ids: Iterable[int] = (),
        parse_reasoning: bool = True,
        parse_calls: bool = True,
    ) -> None:
        tools = as_list(tools, "tools") or None
        codec = codec_for(tokenizer, chat_template, tools)
        self._format = replies = reply_format(codec)
        self._tools = Toolbox(tools)
        start = replies.usual_start if prompt is None else reply_start(tokenizer, codec, prompt)
        self._parser: ReplyParser | ShippedParser
        shipped = shipped_template(tokenizer) if parse_reasoning and parse_calls else None
        if shipped and knows_more(shipped, replies):
            self._parser, self._calls_problem = ShippedParser(shipped, start, tools), ""
        else:
            self._parser = ReplyParser(
                replies.grammar, self._tools, reads_reasoning=parse_reasoning, reads_calls=parse_calls
            )
            self._parser.start_with(start, is_assumed=prompt is None)
            self._parser.may_start_in_reasoning |= replies.may_have_opened_reasoning(prompt)
            self._calls_problem = replies.calls_problem
        self._parses_calls = parse_calls
        self._cursor, self._deltas = self._parser.cursor, self._parser.output.deltas

        added = codec.encoder.added.by_id
        stop_ids = {*stop_token_ids(tokenizer, codec), *as_ids(list(stop_ids), "stop_ids")}
        if inner := {text.strip() for text in replies.inner_stops}:
            stop_ids = {token for token in stop_ids if token not in added or added[token].content.strip() not in inner}
        continues = bool(start[-1:].strip()) and not MARKER.fullmatch(start, max(start.rfind("<"), 0))
        self._decoder = IdDecoder(tokenizer, codec, stop_ids, continues)
        self._own_stops = (*replies.layout.stops, *sorted(added[token].content for token in stop_ids if token in added))
        self._stops = StopFinder((*self._own_stops, *_stop_strings(stop)), replies.inner_stops)
        self.message: Json | None = None
        self.finish_reason: str | None = None

    @property
    def has_stopped(self) -> bool:
        """Whether a stop was read, so that generating more is of no use."""
        return self._decoder.has_stopped or self._stops.found is not None

    @property
    def reasoning_has_ended(self) -> bool:
        """Whether the answer comes next, or has begun. Always true for a template that has no reasoning."""
        next(self._parser.reading, None)
        return self._parser.reasoning_has_ended

    @property
    def calls(self) -> dict[int, Json]:
        """The calls that are complete and valid so far, by their `index` in the deltas."""
        return self._parser.output.calls

    def feed(self, chunk: Any) -> list[Json]:
        """Read more ids, or more text. What may be the start of markup, of a stop or of a character is held back."""
        cursor = self._cursor
        if cursor.ended:
            self._check_unfinished()
            return []
        if not isinstance(chunk, str):
            is_one_id = type(chunk) is list and len(chunk) == 1 and type(chunk[0]) is int and 0 <= chunk[0] < 2**32
            chunk = (
                self._decoder.decode_one(chunk[0]) if is_one_id else self._decoder.decode(as_ids(chunk, "The reply"))
            )
        text = self._stops.cut(chunk)
        if self._decoder.has_stopped or self._stops.found is not None:
            cursor.add(text)
            return self._end(stopped=False)
        if not cursor.pass_on(text):
            cursor.add(text)
            next(self._parser.reading, None)
        return self._deltas.take()

    def finish(self, stopped: bool = False) -> list[Json]:
        """Give the last deltas, and set `message` and `finish_reason`.

        Pass `stopped=True` if the model ended the reply, but its stop token was not fed.
        """
        self._check_unfinished()
        deltas = [] if self._cursor.ended else self._end(stopped)
        self.message = message = self._parser.output.message()
        if (
            self._parses_calls
            and "invalid_tool_calls" not in message
            and (error := self._unread_call(message["content"]))
        ):
            message["invalid_tool_calls"] = [{"text": message["content"], "error": error}]
        if not stopped and not self.has_stopped:
            self.finish_reason = "length"
        else:
            self.finish_reason = "tool_calls" if "tool_calls" in message else "stop"
        return deltas

    def _unread_call(self, content: str) -> str:
        """Why a call that the content seems to hold was not read. Empty if it holds none."""
        if self._calls_problem:
            return self._calls_problem if self._format.looks_like_call(content, self._tools) else ""
        is_foreign = has_foreign_call(content, self._tools)
        return "This is not a valid tool call: it has other markup than this template's." if is_foreign else ""

    def _end(self, stopped: bool) -> list[Json]:
        cursor, stops = self._cursor, self._stops
        if stops.found is None:
            cursor.add(stops.cut(self._decoder.flush(), is_last=True))
        cursor.ended, cursor.stopped = True, stopped or self._decoder.has_stopped
        if stops.found is not None:
            # The caller's stop string may fall anywhere, so it says nothing of whether a call is whole.
            closing = self._format.calls.closing + self._format.calls.ending if self._format.calls else ""
            cursor.stopped = stops.found in self._own_stops or (bool(stops.found.strip()) and stops.found in closing)
        next(self._parser.reading, None)
        return self._deltas.take()

    def _check_unfinished(self) -> None:
        if self.finish_reason is not None:
            raise ChatTemplateError("This reply is finished. Each reply needs a stream of its own.")


def _stop_strings(stop: Any) -> Sequence[str]:
    strings = [stop] if isinstance(stop, str) else as_list(stop, "stop")
    if not all(isinstance(text, str) and text for text in strings):
        raise ChatTemplateError(f"stop must be a string or a list of strings, none of them empty, not {stop!r:.80}.")
    return strings


def stream_reply(
    tokenizer: "PreTrainedTokenizerBase",
    prompt: Any,
    tools: Any = None,
    stop: str | Sequence[str] | None = None,
    **options: Any,
) -> ReplyStream:
    """Start to read a reply. The arguments are those of `ReplyStream`."""
    return ReplyStream(tokenizer, prompt, tools, stop, **options)


def reasoning_has_ended(tokenizer: "PreTrainedTokenizerBase", ids: Any, *, chat_template: str | None = None) -> bool:
    """Whether the answer comes next or has begun, after a prompt and as much of its reply as there is.

    It reads the whole reply. To ask after each token, keep a stream.
    """
    return ReplyStream(tokenizer, ids, chat_template=chat_template).reasoning_has_ended


def warm_up(tokenizer: "PreTrainedTokenizerBase") -> None:
    """Derive the reply format now, so that no request waits for it."""
    # A tokenizer may have another template for requests with tools.
    for tools in (None, [{"name": "any"}]):
        reply_format(codec_for(tokenizer, tools=tools)).grammar.compile()
        ReplyStream(tokenizer, None, tools).finish()
