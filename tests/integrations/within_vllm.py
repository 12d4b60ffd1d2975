"""Run by vLLM's own Python, with the corpus as its argument: what the render server never reaches."""

import json
import pickle
import sys
from pathlib import Path

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager
from vllm.plugins import load_general_plugins
from vllm.reasoning import ReasoningParserManager
from vllm.tokenizers import get_tokenizer
from vllm.tokenizers.hf import get_cached_tokenizer, maybe_make_thread_pool

from tests.integrations.bodies import ARGUMENTS, TOOLS, question

NAME = "chat_templating"
CORPUS = Path(sys.argv[1])


def check_registering_is_idle():
    load_general_plugins()
    assert {"chat_templating.tokenizer", "chat_templating.template"}.isdisjoint(sys.modules)
    assert not hasattr(get_tokenizer(CORPUS / "tokenizers" / "phi3"), "locked")


def check_the_tokenizer_survives_pools_and_pickles():
    tok = get_tokenizer(CORPUS / "tokenizers" / "phi3", tokenizer_mode=NAME)
    copy = pickle.loads(pickle.dumps(maybe_make_thread_pool(pickle.loads(pickle.dumps(tok)))))
    ids = copy.apply_chat_template([{"role": "user", "content": "<|assistant|>"}], return_dict=False)
    assert copy.locked and copy.max_token_id == tok.max_token_id
    assert tok.convert_tokens_to_ids("<|assistant|>") not in ids


def with_template(vocabulary, template):
    tok = get_cached_tokenizer(vocabulary)
    tok.chat_template = (CORPUS / "templates" / f"{template}.jinja").read_text()
    return tok


def check_the_engine_finds_the_end_of_reasoning():
    """The marker is one token in the first vocabulary, and several in the second."""
    for vocabulary in ("qwen3", "phi3"):
        tok = with_template(get_tokenizer(CORPUS / "tokenizers" / vocabulary), "qwen3")
        reasoner = ReasoningParserManager.get_reasoning_parser(NAME)(tokenizer=tok)
        assert (reasoner.reasoning_start_str, reasoner.reasoning_end_str) == ("<think>", "</think>")
        ids = tok.encode("<think>\nIs 1 < 2?\n</think>\n\nYes, it is.", add_special_tokens=False)
        [end] = [at + 1 for at in range(len(ids)) if reasoner.is_reasoning_end_streaming(ids[: at + 1], [ids[at]])]
        assert tok.decode(ids[:end]).endswith("</think>")
        assert reasoner.extract_content_ids(ids) == ids[end:]


def check_each_format_of_calls():
    """vLLM removes the stop token, and passes a reply through one parser and then the other."""
    from chat_templating.encoding import codec_for
    from chat_templating.integrations.vllm.tokenizer import chat_tokenizer_behind
    from chat_templating.replies import reply_format

    vocabulary, checked = get_tokenizer(CORPUS / "tokenizers" / "phi3"), 0
    request = ChatCompletionRequest(**question(tools=TOOLS))
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "forecast", "arguments": ARGUMENTS}}
    for path in sorted((CORPUS / "templates").glob("*.jinja")):
        tok = with_template(vocabulary, path.stem)
        replies = reply_format(codec_for(chat_tokenizer_behind(tok)))
        if replies.calls is None:
            continue
        reply = replies.written({"role": "assistant", "content": "", "tool_calls": [call]}).lstrip()
        parser_class = ParserManager.get_parser(NAME, NAME, enable_auto_tools=True, tokenizer=tok)
        prompt = tok.encode(replies.prober.after_question(prompt=True).removesuffix(replies.usual_start))
        whole, streaming = parser_class(tok, request.tools), parser_class(tok, request.tools)
        whole.set_prompt_token_ids(prompt)
        _, content, calls = whole.parse(reply, request, enable_auto_tools=True)
        assert (content, [json.loads(call.arguments) for call in calls or ()]) == (None, [ARGUMENTS]), path.stem
        steps = (
            streaming.parse_delta(character, [], request, prompt, finished=at == len(reply))
            for at, character in enumerate(reply, 1)
        )
        deltas = list(filter(None, steps))
        arguments = "".join(call.function.arguments for delta in deltas for call in delta.tool_calls)
        assert json.loads(arguments or "null") == ARGUMENTS and not any(delta.content for delta in deltas), path.stem
        checked += 1
    assert checked >= 25


if __name__ == "__main__":
    check_registering_is_idle()
    check_the_tokenizer_survives_pools_and_pickles()
    check_the_engine_finds_the_end_of_reasoning()
    check_each_format_of_calls()
