"""Generated conversations, and each of them written in every dialect with the SDKs' own types."""

import json
import random
from dataclasses import dataclass, field

from anthropic import types as claude
from google.genai import types as gemini
from langchain_core import messages as langchain
from langchain_core.load import dumpd
from langchain_core.tools import StructuredTool
from openai.types import chat, responses

WORDS = ["tide", "knot", "Cork", "é", "你好", '"quoted"', "a\\b", "two\nlines", "{braces}", "06:40", "null"]
PARAMETERS = {
    "type": "object",
    "properties": {
        "port": {"type": "string", "description": "The port."},
        "days": {"type": "array", "description": "Which days.", "items": {"type": "integer"}},
    },
    "required": ["port"],
}
TOOLS = {"tide_table": "Tides for a port.", "weather": "Weather at a port."}


@dataclass
class Use:
    id: str
    name: str
    arguments: dict
    result: dict


@dataclass
class Turn:
    role: str
    text: str
    reasoning: str = ""
    uses: list = field(default_factory=list)


@dataclass
class Story:
    system: str
    turns: list


def story(seed, reasons=True):
    draw = random.Random(seed)

    def text():
        return " ".join(draw.choices(WORDS, k=draw.randint(1, 5)))

    def use():
        arguments = {"port": text()} | ({"days": [1, draw.randint(2, 9)]} if draw.random() < 0.5 else {})
        return Use(f"id{draw.randrange(10**7):07}", draw.choice(list(TOOLS)), arguments, {"says": text()})

    def reasoning():
        return text() if draw.random() < 0.5 and reasons else ""

    turns = []
    for _ in range(draw.randint(1, 3)):
        turns.append(Turn("user", text()))
        for _ in range(draw.randint(0, 2)):
            uses = [use() for _ in range(draw.randint(1, 2))]
            turns.append(Turn("assistant", draw.choice(["", text()]), reasoning(), uses))
        turns.append(Turn("assistant", text(), reasoning()))
    return Story(draw.choice(["", text()]), [*turns, Turn("user", text())])


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def functions():
    return [{"name": name, "description": about, "parameters": PARAMETERS} for name, about in TOOLS.items()]


def documented(story):
    """The shape that transformers documents, which every other must equal."""
    messages = [{"role": "system", "content": story.system}] if story.system else []
    for turn in story.turns:
        message = {"role": turn.role, "content": turn.text}
        if turn.reasoning:
            message["reasoning_content"] = turn.reasoning
        if turn.uses:
            message["tool_calls"] = [
                {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": use.arguments}}
                for use in turn.uses
            ]
        messages.append(message)
        messages += [{"role": "tool", "tool_call_id": use.id, "content": as_json(use.result)} for use in turn.uses]
    return {"messages": messages, "tools": [{"type": "function", "function": function} for function in functions()]}


def openai_chat(story):
    messages = [chat.ChatCompletionSystemMessageParam(role="system", content=story.system)] if story.system else []
    for turn in story.turns:
        if turn.role == "user":
            messages.append(chat.ChatCompletionUserMessageParam(role="user", content=turn.text))
            continue
        calls = [
            {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": as_json(use.arguments)}}
            for use in turn.uses
        ]
        reasoning = {"reasoning": turn.reasoning} if turn.reasoning else {}
        messages.append(
            chat.ChatCompletionMessage(
                role="assistant", content=turn.text or None, tool_calls=calls or None, **reasoning
            )
        )
        messages += [
            chat.ChatCompletionToolMessageParam(role="tool", tool_call_id=use.id, content=as_json(use.result))
            for use in turn.uses
        ]
    tools = [chat.ChatCompletionFunctionTool(type="function", function=function) for function in functions()]
    return {"model": "any", "temperature": 0, "messages": messages, "tools": tools}


def openai_responses(story):
    items = []
    for turn in story.turns:
        if turn.role == "user":
            items.append(responses.EasyInputMessage(role="user", content=[{"type": "input_text", "text": turn.text}]))
            continue
        if turn.reasoning:
            content = [{"type": "reasoning_text", "text": turn.reasoning}]
            items.append(responses.ResponseReasoningItem(type="reasoning", id="rs", summary=[], content=content))
        if turn.text:
            content = [responses.ResponseOutputText(type="output_text", text=turn.text, annotations=[])]
            items.append(
                responses.ResponseOutputMessage(
                    type="message", id="msg", role="assistant", status="completed", content=content
                )
            )
        items += [
            responses.ResponseFunctionToolCall(
                type="function_call", id="fc", call_id=use.id, name=use.name, arguments=as_json(use.arguments)
            )
            for use in turn.uses
        ]
        items += [
            responses.response_input_param.FunctionCallOutput(
                type="function_call_output", call_id=use.id, output=as_json(use.result)
            )
            for use in turn.uses
        ]
    tools = [responses.FunctionTool(type="function", strict=False, **function) for function in functions()]
    return {"instructions": story.system or None, "input": items, "tools": tools, "store": False}


def anthropic(story):
    messages = []
    for turn in story.turns:
        if turn.role == "user":
            messages.append({"role": "user", "content": turn.text})
            continue
        blocks = [claude.ThinkingBlock(type="thinking", thinking=turn.reasoning, signature="s")] * bool(turn.reasoning)
        blocks += [claude.TextBlock(type="text", text=turn.text)] * bool(turn.text)
        blocks += [
            claude.ToolUseBlock(type="tool_use", id=use.id, name=use.name, input=use.arguments) for use in turn.uses
        ]
        messages.append({"role": "assistant", "content": blocks})
        results = [
            claude.ToolResultBlockParam(
                type="tool_result",
                tool_use_id=use.id,
                is_error=False,
                content=[claude.TextBlockParam(type="text", text=as_json(use.result))],
            )
            for use in turn.uses
        ]
        messages += [{"role": "user", "content": results}] * bool(results)
    system = [claude.TextBlockParam(type="text", text=story.system, cache_control={"type": "ephemeral"})]
    tools = [claude.ToolParam(name=name, description=about, input_schema=PARAMETERS) for name, about in TOOLS.items()]
    return {"max_tokens": 64, "system": system * bool(story.system), "messages": messages, "tools": tools}


def google_genai(story):
    contents = []
    for turn in story.turns:
        parts = [gemini.Part(text=turn.reasoning, thought=True, thought_signature=b"s")] * bool(turn.reasoning)
        parts += [gemini.Part.from_text(text=turn.text)] * bool(turn.text)
        parts += [
            gemini.Part(function_call={"id": use.id, "name": use.name, "args": use.arguments}) for use in turn.uses
        ]
        contents.append(gemini.UserContent(parts) if turn.role == "user" else gemini.ModelContent(parts))
        results = [
            gemini.Part(function_response={"id": use.id, "name": use.name, "response": use.result}) for use in turn.uses
        ]
        contents += [gemini.Content(role="user", parts=results)] * bool(results)
    tools = [gemini.Tool(function_declarations=functions())]
    config = gemini.GenerateContentConfig(system_instruction=story.system or None, tools=tools, temperature=0)
    return {"model": "any", "contents": contents, "config": config}


def gemini_json(story):
    body = dumped(google_genai(story), mode="json", by_alias=True, exclude_none=True)
    system = {"systemInstruction": {"parts": [{"text": story.system}]}} if story.system else {}
    return {"contents": body["contents"], "tools": body["config"]["tools"], **system}


def bedrock(story):
    messages = []
    for turn in story.turns:
        blocks = [{"reasoningContent": {"reasoningText": {"text": turn.reasoning, "signature": "s"}}}] * bool(
            turn.reasoning
        )
        blocks += [{"text": turn.text}] * bool(turn.text)
        blocks += [{"toolUse": {"toolUseId": use.id, "name": use.name, "input": use.arguments}} for use in turn.uses]
        messages.append({"role": turn.role, "content": blocks})
        results = [
            {"toolResult": {"toolUseId": use.id, "status": "success", "content": [{"json": use.result}]}}
            for use in turn.uses
        ]
        messages += [{"role": "user", "content": results}] * bool(results)
    cache_point = {"cachePoint": {"type": "default"}}
    tools = [
        {"toolSpec": {"name": name, "description": about, "inputSchema": {"json": PARAMETERS}}}
        for name, about in TOOLS.items()
    ]
    system = [{"text": story.system}, cache_point] * bool(story.system)
    config = {"tools": [*tools, cache_point], "toolChoice": {"auto": {}}}
    return {"modelId": "any", "system": system, "messages": messages, "toolConfig": config}


def langchain_core(story):
    messages = [langchain.SystemMessage(story.system)] if story.system else []
    for turn in story.turns:
        if turn.role == "user":
            messages.append(langchain.HumanMessage(turn.text, id="h"))
            continue
        calls = [langchain.ToolCall(id=use.id, name=use.name, args=use.arguments) for use in turn.uses]
        reasoning = {"reasoning_content": turn.reasoning} if turn.reasoning else {}
        messages.append(langchain.AIMessage(turn.text, tool_calls=calls, additional_kwargs=reasoning))
        messages += [langchain.ToolMessage(as_json(use.result), tool_call_id=use.id) for use in turn.uses]
    tools = [StructuredTool(name=name, description=about, args_schema=PARAMETERS) for name, about in TOOLS.items()]
    return {"messages": messages, "tools": tools}


def langchain_as(convert):
    return lambda story: (body := langchain_core(story)) | {"messages": list(map(convert, body["messages"]))}


def in_standard_blocks(message):
    return message.model_copy(update={"content": message.content_blocks})


def sharegpt(story):
    messages = []
    for turn in story.turns:
        if turn.text or turn.reasoning:
            reasoning = {"reasoning_content": turn.reasoning} if turn.reasoning else {}
            messages.append({"from": "human" if turn.role == "user" else "gpt", "value": turn.text, **reasoning})
        messages += [
            {"from": "function_call", "value": as_json({"id": use.id, "name": use.name, "arguments": use.arguments})}
            for use in turn.uses
        ]
        messages += [{"from": "tool", "value": as_json(use.result), "tool_call_id": use.id} for use in turn.uses]
    return {"system": story.system, "conversations": messages, "tools": documented(story)["tools"]}


def dumped(value, **options):
    """With each of an SDK's objects as a dict, which by default has a null for every field that is not set."""
    if isinstance(value, dict):
        return {key: dumped(item, **options) for key, item in value.items()}
    if isinstance(value, list):
        return [dumped(item, **options) for item in value]
    return value.model_dump(**options) if hasattr(value, "model_dump") else value


SPELLINGS = {
    "openai chat": openai_chat,
    "openai responses": openai_responses,
    "openai responses, dumped": lambda story: dumped(openai_responses(story)),
    "anthropic": anthropic,
    "anthropic, dumped": lambda story: dumped(anthropic(story)),
    "gemini": google_genai,
    "gemini, dumped": lambda story: dumped(google_genai(story)),
    "gemini, as JSON": gemini_json,
    "bedrock": bedrock,
    "langchain": langchain_core,
    "langchain, in blocks": langchain_as(in_standard_blocks),
    "langchain, dumped": langchain_as(dumped),
    "langchain, stored": langchain_as(langchain.message_to_dict),
    "langchain, serialized": langchain_as(dumpd),
    "sharegpt": sharegpt,
}
