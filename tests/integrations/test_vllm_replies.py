"""The real server parses replies through `derender`, whole and streamed."""

import json
import os
import subprocess

import pytest

from tests.integrations.bodies import ARGUMENTS, ARGUMENTS_TEXT, CHAT, TOOLS, question
from tests.integrations.servers import VLLM_VENV, needs_hosts
from tests.support import CORPUS, ROOT, reference

pytestmark = needs_hosts
DERENDER = "/v1/chat/completions/derender"
VOCABULARIES = {"llama3_1": "llama3_1", "gemma4": "gemma4"}
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
CALL = ("forecast", ARGUMENTS)
QWEN_CALL = f'<tool_call>\n{{"name": "forecast", "arguments": {ARGUMENTS_TEXT}}}\n</tool_call>'
CODER_CALL = (
    "<tool_call>\n<function=forecast>\n<parameter=city>\nTromsø\n</parameter>\n"
    "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>"
)
GEMMA_CALL = '<|tool_call>call:forecast{city:<|"|>Tromsø<|"|>,days:3}<tool_call|>'
THOUGHT = "<think>\nLook it up.\n</think>\n\n"


def choice_of(ids, finish_reason):
    stop_reason = ids[-1] if finish_reason == "stop" else None
    return {"index": 0, "token_ids": ids, "finish_reason": finish_reason, "stop_reason": stop_reason}


def whole(server, body, prompt, ids, finish_reason):
    response = {"request_id": "r", "choices": [choice_of(ids, finish_reason)]}
    result = server.post(DERENDER, {"generate_response": response, "chat_request": body, "prompt_token_ids": prompt})
    message = result["choices"][0]["message"]
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return message.get("reasoning") or "", message["content"] or "", calls


def streamed(server, body, prompt, ids, finish_reason, step):
    reasoning, content, calls, state = "", "", {}, None
    for start in range(0, len(ids), step):
        choice = choice_of(ids[start : start + step], finish_reason if start + step >= len(ids) else None)
        chunk = {"request_id": "r", "choices": [choice]}
        fields = {"generate_chunk": chunk, "stream_state": state, "chat_request": body, "prompt_token_ids": prompt}
        result = server.post(DERENDER, {"stream": True, **fields})
        state = result["stream_state"]
        for delta in (choice["delta"] for choice in result["chunk"]["choices"]):
            reasoning += delta.get("reasoning") or ""
            content += delta.get("content") or ""
            for call in delta.get("tool_calls") or ():
                assert (call["index"] in calls) != bool(call.get("id"))
                known = calls.setdefault(call["index"], {"name": call["function"].get("name"), "arguments": ""})
                known["arguments"] += call["function"].get("arguments") or ""
    return reasoning, content, list(calls.values())


@pytest.fixture(params=[None, 1, 4, 1000], ids=lambda step: f"by {step}" if step else "whole")
def parse(request):
    """Gives the reasoning, the content and the calls of a reply."""

    def parse(server_name, reply, finish_reason="stop", **fields):
        server, body = request.getfixturevalue(server_name), question(**fields)
        prompt = server.post(CHAT, body)["token_ids"]
        ids = reference(VOCABULARIES.get(server_name, "qwen3")).encode(reply, add_special_tokens=False)
        arguments = (server, body, prompt, ids, finish_reason)
        reasoning, content, calls = streamed(*arguments, request.param) if request.param else whole(*arguments)
        return reasoning, content, [(call["name"], json.loads(call["arguments"])) for call in calls]

    return parse


@pytest.mark.parametrize(
    ("server", "reply", "expected"),
    [
        ("qwen3", f"{THOUGHT}It will, if 1 < 2.<|im_end|>", ("Look it up.", "It will, if 1 < 2.", [])),
        ("qwen3", "Yes.<|im_end|>", ("", "Yes.", [])),
        ("qwen3", f"{THOUGHT}{QWEN_CALL}<|im_end|>", ("Look it up.", "", [CALL])),
        ("qwen3", f"{THOUGHT}Wait.\n{QWEN_CALL}\n{QWEN_CALL}<|im_end|>", ("Look it up.", "Wait.", [CALL, CALL])),
        ("qwen3_coder", f"Wait.\n\n{CODER_CALL}\n{CODER_CALL}<|im_end|>", ("", "Wait.", [CALL, CALL])),
        ("llama3_1", f'{{"name": "forecast", "parameters": {ARGUMENTS_TEXT}}}<|eot_id|>', ("", "", [CALL])),
        ("llama3_1", '{"snow": true}<|eot_id|>', ("", '{"snow": true}', [])),
        ("gemma4", f"<|channel>thought\nLook.\n<channel|>{GEMMA_CALL}<|tool_response>", ("Look.", "", [CALL])),
        ("gemma4", "<|channel>thought\nLook.\n<channel|>It will.<turn|>", ("Look.", "It will.", [])),
    ],
)
def test_reasoning_and_calls(parse, server, reply, expected):
    assert parse(server, reply, tools=TOOLS, **THINKING) == expected


def test_a_call_with_thinking_off(parse):
    for block in ("", "<|channel>thought\n<channel|>"):
        assert parse("gemma4", f"{block}{GEMMA_CALL}<|tool_response>", tools=TOOLS) == ("", "", [CALL])


def test_the_reasoning_parser_alone_leaves_calls_in_the_content(parse):
    assert parse("open_thinker", f"Look.\n</think>\n\n{CODER_CALL}<|im_end|>") == ("Look.", CODER_CALL, [])


def test_a_reply_that_is_cut_off_loses_nothing(parse):
    assert parse("qwen3", "<think>\nLook it", "length", tools=TOOLS) == ("Look it", "", [])
    assert parse("qwen3", f"{THOUGHT}So <tool", "length", tools=TOOLS) == ("Look it up.", "So <tool", [])


def test_a_call_in_reasoning_that_is_never_closed_counts(parse):
    assert parse("qwen3", f"<think>\nLook.\n{QWEN_CALL}<|im_end|>", tools=TOOLS)[1:] == ("", [CALL])


def test_a_prefill_is_not_repeated(parse):
    messages = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": "One, two,"}]
    fields = {"messages": messages, "add_generation_prompt": False, "continue_final_message": True}
    assert parse("qwen3", " three.<|im_end|>", **fields) == ("", " three.", [])


def test_tool_choice(parse):
    named = {"type": "function", "function": {"name": "forecast"}}
    listed = f'[{{"name": "forecast", "parameters": {ARGUMENTS_TEXT}}}]'
    for choice, reply in ((named, ARGUMENTS_TEXT), ("required", listed)):
        parsed = parse("qwen3", f"{THOUGHT}{reply}<|im_end|>", tools=TOOLS, tool_choice=choice)
        assert parsed == ("Look it up.", "", [CALL])
    assert parse("qwen3", f"{QWEN_CALL}<|im_end|>", tools=TOOLS, tool_choice="none") == ("", QWEN_CALL, [])


def test_vllms_own_parsers_read_a_stored_response_template(parse):
    reasoning, content, calls = parse("stock_qwen3", f"{THOUGHT}Wait.\n{QWEN_CALL}<|im_end|>", tools=TOOLS)
    assert (reasoning.strip(), content.strip(), calls) == ("Look it up.", "Wait.", [CALL])


def test_reasoning_tokens_are_counted(qwen3):
    ids = reference("qwen3").encode(f"{THOUGHT}It will.<|im_end|>")
    response = {"request_id": "r", "choices": [choice_of(ids, "stop")]}
    usage = qwen3.post(DERENDER, {"generate_response": response, "chat_request": question()})["usage"]
    assert usage["completion_tokens_details"]["reasoning_tokens"] == len(reference("qwen3").encode("Look it up.\n"))


def test_what_the_render_server_never_reaches():
    command = [f"{VLLM_VENV}/bin/python", "-m", "tests.integrations.within_vllm", CORPUS]
    environment = os.environ | {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
