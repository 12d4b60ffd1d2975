"""The half of `replies.py` that runs in vLLM's interpreter. It times each job that it reads from a line of input."""

import functools
import json
import sys
import time
from typing import Any

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager
from vllm.tokenizers.hf import CachedHfTokenizer

load_tokenizer = functools.cache(CachedHfTokenizer.from_pretrained)


def microseconds_per_token(job: dict[str, Any]) -> float:
    tokenizer = load_tokenizer(job["tokenizer"])
    parser_class = ParserManager.get_parser(job["tool_parser"], job["reasoning_parser"], enable_auto_tools=True)

    def stream(reply: dict[str, Any], request: ChatCompletionRequest) -> None:
        parser = parser_class(tokenizer, request.tools)
        last = len(reply["ids"]) - 1
        for at, (token, text) in enumerate(zip(reply["ids"], reply["texts"], strict=True)):
            parser.parse_delta(text, [token], request, reply["prompt"], finished=at == last)

    replies = job["replies"]
    requests = [ChatCompletionRequest(model="any", messages=[], tools=reply["tools"]) for reply in replies]
    # Whatever it builds on first use is not counted.
    stream(replies[0] | {"ids": replies[0]["ids"][:20], "texts": replies[0]["texts"][:20]}, requests[0])
    start = time.process_time()
    for reply, request in zip(replies, requests, strict=True):
        stream(reply, request)
    return (time.process_time() - start) / sum(len(reply["ids"]) for reply in replies) * 1e6


if __name__ == "__main__":
    for line in sys.stdin:
        print("microseconds", microseconds_per_token(json.loads(line)), flush=True)
