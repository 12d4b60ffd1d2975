"""A reply as it arrives, in OpenAI's deltas."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from chat_templating.encoding import codec_for
from chat_templating.replies.ids import as_ids, decoded
from chat_templating.replies.reader import ReplyReader


class ReplyStream:
    """Reads one reply. `feed` and `finish` return deltas; then `message` and `finish_reason` are set."""

    def __init__(
        self,
        tokenizer: Any,
        prompt: Any,
        tools: Sequence[Any] | None = None,
        *,
        chat_template: str | None = None,
        stop_ids: Iterable[int] = (),
    ) -> None:
        codec = codec_for(tokenizer, chat_template, tools)
        text = prompt if isinstance(prompt, str) else decoded(tokenizer, as_ids(prompt, "The prompt"))
        self._tokenizer, self._reader = tokenizer, ReplyReader(tokenizer, codec, text, tools)
        self._stop_ids = {*codec.stop_token_ids, *stop_ids}
        self._ids: list[int] = []
        self._ending = ""
        self.message: dict[str, Any] | None = None
        self.finish_reason: str | None = None

    def feed(self, chunk: Any) -> list[dict[str, Any]]:
        count = len(self._ids)
        for token in as_ids(chunk, "The reply"):
            if token in self._stop_ids:
                self._ending = self._ending or decoded(self._tokenizer, [token])
            elif not self._ending:
                self._ids.append(token)
        return [{field: text} for field, text in self._reader.feed(self._ids[count:])]

    def finish(self, stopped: bool = False) -> list[dict[str, Any]]:
        reply = SimpleNamespace(body=self._ids, text=decoded(self._tokenizer, self._ids), ending=self._ending)
        self.message = self._reader.message(reply)
        ended = "tool_calls" if "tool_calls" in self.message else "stop"
        self.finish_reason = ended if stopped or self._ending else "length"
        return [{field: text} for field, text in self._reader.rest(self.message)]


def stream_reply(tokenizer: Any, prompt: Any, tools: Any = None, stop: Any = None, **options: Any) -> ReplyStream:
    return ReplyStream(tokenizer, prompt, tools, **options)
