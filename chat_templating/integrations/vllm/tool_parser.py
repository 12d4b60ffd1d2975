"""`--tool-call-parser chat_templating`. vLLM gives it what is left of a reply after the reasoning parser."""

import json
from collections.abc import Sequence
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaMessage, ExtractedToolCallInformation, FunctionCall, ToolCall
from vllm.tool_parsers import ToolParser

from chat_templating.encoding import codec_for
from chat_templating.integrations.vllm.protocol import as_delta_message, keep_markup, read_whole
from chat_templating.integrations.vllm.tokenizer import chat_tokenizer_behind
from chat_templating.messages import Json
from chat_templating.replies import ReplyStream, reply_format
from chat_templating.replies.parsing.output import new_call_id


class DerivedToolParser(ToolParser):
    """Where `tool_choice` forces a call, vLLM constrains the reply to JSON and reads that itself."""

    # vLLM then passes only the new text, and calls `finish_streaming` at the end.
    engine_based_streaming = True
    # vLLM sets it where there is no reasoning parser.
    skip_reasoning_parsing = False

    def __init__(self, tokenizer: Any, tools: list[Any] | None = None) -> None:
        super().__init__(tokenizer, tools)
        self._ours = chat_tokenizer_behind(tokenizer)
        self._stream: ReplyStream | None = None
        if tools is None:
            # vLLM builds one this way as it starts. A missing template fails then, and no request waits for probes.
            self._new_stream(parse_calls=True)

    def adjust_request(self, request: Any) -> Any:
        return keep_markup(super().adjust_request(request))

    def extract_tool_calls(self, model_output: str, request: Any) -> ExtractedToolCallInformation:
        message = read_whole(self._new_stream(parse_calls=request.tool_choice != "none"), model_output)
        calls = [_as_tool_call(call) for call in message.get("tool_calls", ())]
        content = message["content"] or None
        return ExtractedToolCallInformation(tools_called=bool(calls), tool_calls=calls, content=content)

    def extract_tool_calls_streaming(
        self,
        previous_text: str,
        current_text: str,
        delta_text: str,
        previous_token_ids: Sequence[int],
        current_token_ids: Sequence[int],
        delta_token_ids: Sequence[int],
        request: Any,
    ) -> DeltaMessage | None:
        if self._stream is None:
            if not delta_text:
                return None
            self._stream = self._new_stream(request.tool_choice != "none", self._opens_reasoning(delta_text))
        # Not the ids: vLLM holds text back for a request's stop strings, and cuts it at them.
        return as_delta_message(self._stream.feed(delta_text))

    def finish_streaming(self) -> DeltaMessage | None:
        stream, self._stream = self._stream, None
        return None if stream is None else as_delta_message(stream.finish())

    def _opens_reasoning(self, first_text: str) -> bool:
        """With thinking off, a stream bypasses the reasoning parser. Some models still write an empty block."""
        reasoning, text = reply_format(codec_for(self._ours)).layout.reasoning, first_text.lstrip()
        if self.skip_reasoning_parsing or reasoning is None or not text:
            return False
        return text.startswith(reasoning.opening) or reasoning.opening.startswith(text)

    def _new_stream(self, parse_calls: bool, parse_reasoning: bool = False) -> ReplyStream:
        # The chat route nests a tool's definition, and the Responses route does not.
        functions = [getattr(tool, "function", tool) for tool in self.tools]
        tools = [{"name": function.name, "parameters": function.parameters or {}} for function in functions]
        return ReplyStream(self._ours, "", tools, parse_reasoning=parse_reasoning, parse_calls=parse_calls)


def _as_tool_call(call: Json) -> ToolCall:
    name, arguments = call["function"]["name"], json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return ToolCall(id=call.get("id") or new_call_id(), function=FunctionCall(name=name, arguments=arguments))
