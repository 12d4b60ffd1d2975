"""Requests in each of vLLM's dialects."""

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "Where"}, "days": {"type": "integer", "description": "N"}},
    "required": ["city"],
}
FUNCTION = {"name": "forecast", "description": "The weather to come.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
ARGUMENTS = {"city": "Tromsø", "days": 3}
ARGUMENTS_TEXT = '{"city": "Tromsø", "days": 3}'
CHAT, ANTHROPIC, RESPONSES = "/v1/chat/completions/render", "/v1/messages/render", "/v1/responses/render"


def question(text="Will it snow?", **fields):
    return {"model": "model", "messages": [{"role": "user", "content": text}], **fields}


def tool_use(route, asked="Will it snow?", result="Yes, on Friday."):
    """A system message, a question, a call and its result."""
    if route == CHAT:
        call = {"id": "call_1", "type": "function", "function": {"name": "forecast", "arguments": ARGUMENTS_TEXT}}
        messages = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Hello."}, {"type": "text", "text": asked}]},
            {"role": "assistant", "content": None, "reasoning": "I should look.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
        ]
        return {"model": "model", "messages": messages, "tools": TOOLS}
    if route == ANTHROPIC:
        thought = {"type": "thinking", "thinking": "I should look.", "signature": "s"}
        call = {"type": "tool_use", "id": "toolu_1", "name": "forecast", "input": ARGUMENTS}
        messages = [
            {"role": "user", "content": [{"type": "text", "text": asked, "cache_control": {"type": "ephemeral"}}]},
            {"role": "assistant", "content": [thought, {"type": "text", "text": "One moment."}, call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": result}]},
        ]
        tools = [{"name": "forecast", "description": FUNCTION["description"], "input_schema": PARAMETERS}]
        return {"model": "model", "max_tokens": 9, "system": "Be brief.", "messages": messages, "tools": tools}
    items = [
        {"role": "developer", "content": "Use Celsius."},
        {"role": "user", "content": [{"type": "input_text", "text": asked}]},
        {"type": "function_call", "call_id": "call_1", "name": "forecast", "arguments": ARGUMENTS_TEXT},
        {"type": "function_call_output", "call_id": "call_1", "output": result},
    ]
    return {"model": "model", "instructions": "Be brief.", "input": items, "tools": [{"type": "function", **FUNCTION}]}
