"""`--reasoning-parser chat_templating`. It leaves calls in the content as they were written, for the tool parser."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaMessage
from vllm.reasoning import ReasoningParser

from chat_templating.encoding import codec_for, options_for
from chat_templating.errors import ChatTemplateError
from chat_templating.integrations.vllm.prompting import variables_among
from chat_templating.integrations.vllm.protocol import as_delta_message, keep_markup, read_whole
from chat_templating.integrations.vllm.tokenizer import chat_tokenizer_behind
from chat_templating.messages import Json
from chat_templating.replies import ReplyStream, reasoning_has_ended, reply_format
from chat_templating.replies.ids import decoded
from chat_templating.template.profile.switches import THINKING_SWITCH
from chat_templating.template.samples import QUESTION


class DerivedReasoningParser(ReasoningParser):
    # vLLM then passes only the new text, and calls `finish_streaming` when the tool parser takes over or at the end.
    engine_based_streaming = True
    # With no tool parser, vLLM then lets this one read to the end, so that no markup around the answer is left.
    opens_reasoning_in_content = True

    def __init__(self, tokenizer: Any, *args: Any, **options: Any) -> None:
        super().__init__(tokenizer, *args, **options)
        self._ours = chat_tokenizer_behind(tokenizer)
        self._variables: Json = options.get("chat_template_kwargs") or {}
        self._codec = codec_for(self._ours)
        self._format = reply_format(self._codec)
        self._prompt: list[int] | None = None
        self._stream: ReplyStream | None = None
        self._streamed_reasoning: list[str] = []
        self._has_answer = False
        self._counter: _ReasoningCounter | None = None

    @property
    def reasoning_start_str(self) -> str | None:
        reasoning = self._format.layout.reasoning
        return reasoning.opening if reasoning else None

    @property
    def reasoning_end_str(self) -> str | None:
        reasoning = self._format.layout.reasoning
        return reasoning.closing if reasoning else None

    def adjust_request(self, request: Any) -> Any:
        return keep_markup(request)

    def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
        self._prompt, self._counter = list(prompt_token_ids), None

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        """Whether the answer comes next after this prompt. Structured output is constrained only from there."""
        if reasoning_has_ended(self._ours, list(input_ids)):
            return True
        opening = self.reasoning_start_str or ""
        return self._is_switched_off() and opening not in self._last_text(input_ids, len(opening))

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: Iterable[int]) -> bool:
        """Whether the last ids complete the closing marker. The engine asks in any order, so no state is kept."""
        closing, new = self.reasoning_end_str, list(delta_ids)
        if closing is None:
            return True
        if closing in self._codec.control_tokens:
            return self._codec.control_tokens[closing] in new
        before = input_ids[-len(closing) - len(new) : len(input_ids) - len(new)]
        return decoded(self._ours, [*before, *new]).count(closing) > decoded(self._ours, list(before)).count(closing)

    def extract_content_ids(self, input_ids: list[int]) -> list[int]:
        ends = range(len(input_ids), 0, -1)
        is_end = self.is_reasoning_end_streaming
        return input_ids[next((end for end in ends if is_end(input_ids[:end], input_ids[end - 1 : end])), 0) :]

    def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
        if self._counter is None:
            self._counter = _ReasoningCounter(self._new_stream())
        return self._counter.count(token_ids)

    def extract_reasoning(self, model_output: str, request: Any) -> tuple[str | None, str | None]:
        self._counter = None
        stream = ReplyStream(self._ours, self._prompt, parse_calls=False)
        prefill = as_delta_message(stream.feed("")) or DeltaMessage()
        message = read_whole(stream, model_output)
        reasoning = message.get("reasoning_content", "").removeprefix(prefill.reasoning or "")
        content = message["content"].removeprefix(prefill.content or "")
        if not stream.reasoning_has_ended and (calls := self._calls_that_end(reasoning)):
            reasoning, content = reasoning.removesuffix(calls).rstrip(), calls
        return reasoning or None, content or None

    def extract_reasoning_streaming(
        self,
        previous_text: str,
        current_text: str,
        delta_text: str,
        previous_token_ids: Sequence[int],
        current_token_ids: Sequence[int],
        delta_token_ids: Sequence[int],
    ) -> DeltaMessage | None:
        if self._stream is None:
            self._stream = self._new_stream()
        deltas = self._stream.feed(delta_text)
        if not self._has_answer:
            self._streamed_reasoning += [delta.get("reasoning_content", "") for delta in deltas]
            if delta_token_ids and delta_token_ids[-1] in self._stop_ids and not self._stream.reasoning_has_ended:
                calls = self._calls_that_end("".join(self._streamed_reasoning))
                deltas += [{"content": calls}] if calls else []
            self._has_answer = any("content" in delta for delta in deltas)
        return as_delta_message(deltas)

    def has_engine_confirmed_reasoning_end(self) -> bool:
        """Not at the closing marker, since the line breaks after it are still markup."""
        return self._has_answer

    def finish_streaming(self) -> DeltaMessage | None:
        stream, self._stream = self._stream, None
        return None if stream is None else as_delta_message(stream.finish())

    @cached_property
    def _stop_ids(self) -> list[int]:
        return self._ours.stop_token_ids

    def _new_stream(self) -> ReplyStream:
        stream = ReplyStream(self._ours, self._prompt, parse_calls=False)
        # A prefill is no part of the answer.
        stream.feed("")
        return stream

    def _last_text(self, ids: Sequence[int], count: int) -> str:
        return decoded(self._ours, list(ids[-count:]))

    def _is_switched_off(self) -> bool:
        """Whether the template has a switch for thinking, and this request gives the prompt of its off position."""
        variables = variables_among(self._variables, self._codec.template)
        options = options_for(self._ours, add_generation_prompt=True)
        try:
            actual, on, off = (
                self._codec.renderer(options, variables | switch).text([QUESTION])
                for switch in ({}, {THINKING_SWITCH: True}, {THINKING_SWITCH: False})
            )
        except ChatTemplateError:  # The template needs more than one question.
            return variables.get(THINKING_SWITCH) is False
        return actual == off != on

    def _calls_that_end(self, reasoning: str) -> str:
        """Models sometimes call a tool without closing their reasoning. Returns the text of those calls."""
        opening = self._format.calls.opening.strip() if self._format.calls else ""
        if not opening or opening not in reasoning:
            return ""
        calls = reasoning[reasoning.index(opening) :]
        message = read_whole(ReplyStream(self._ours, "", parse_reasoning=False), calls)
        return calls if "tool_calls" in message and not message["content"].strip() else ""


class _ReasoningCounter:
    """Counts the ids from the first to the last that gave reasoning. vLLM may ask after each id."""

    def __init__(self, stream: ReplyStream) -> None:
        self._stream = stream
        self._read = self._count = 0
        self._first: int | None = None

    def count(self, ids: Sequence[int]) -> int:
        while self._read < len(ids) and not self._stream.reasoning_has_ended:
            if any("reasoning_content" in delta for delta in self._stream.feed([ids[self._read]])):
                self._first = self._read if self._first is None else self._first
                self._count = self._read + 1 - self._first
            self._read += 1
        return self._count
