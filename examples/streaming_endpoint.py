"""An OpenAI-compatible endpoint that streams reasoning and tool calls, and the `openai` client reading from it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai import OpenAI

from chat_templating import AutoChatTokenizer

TEMPLATE = """
{%- if tools %}<|im_start|>system
Your tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""

tok = AutoChatTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", locked=True)
tok.chat_template = TEMPLATE
tok.warm_up()


def generate(prompt_ids):
    """Your engine goes here. This one always samples the same ids, since a model this small calls no tools."""
    call = '{"name": "forecast", "arguments": {"city": "Cork", "days": 2}}'
    reply = f"<think>I need the forecast for Cork.</think><tool_call>{call}</tool_call><|im_end|>"
    yield from tok.encode(reply, add_special_tokens=False)


def choices(request):
    """The `choices[0]` of each chunk of the response."""
    prompt_ids = tok.apply_chat_template(request, add_generation_prompt=True)["input_ids"]
    stream = tok.stream_reply(prompt_ids, tools=request.get("tools"), stop=request.get("stop"))
    yield {"delta": {"role": "assistant"}}
    for token_id in generate(prompt_ids):
        yield from ({"delta": delta} for delta in stream.feed([token_id]))
        if stream.has_stopped:
            break
    yield from ({"delta": delta} for delta in stream.finish())
    yield {"delta": {}, "finish_reason": stream.finish_reason}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": request["model"]}
        for choice in choices(request):
            self.wfile.write(f"data: {json.dumps(chunk | {'choices': [{'index': 0, **choice}]})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


server = ThreadingHTTPServer(("127.0.0.1", 0), Endpoint)
threading.Thread(target=server.serve_forever, daemon=True).start()

parameters = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
tools = [{"type": "function", "function": {"name": "forecast", "description": "Weather.", "parameters": parameters}}]
messages = [{"role": "user", "content": "Will it rain in Cork tomorrow?"}]
client = OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="unused")
with client.chat.completions.stream(model="any", messages=messages, tools=tools) as events:
    pieces = [event.arguments_delta for event in events if event.type == "tool_calls.function.arguments.delta"]
    [choice] = events.get_final_completion().choices
server.shutdown()

[call] = choice.message.tool_calls
print("Reasoning:", choice.message.reasoning_content)
print("Call:", call.id, call.function.name, pieces)
assert choice.message.reasoning_content == "I need the forecast for Cork."
assert (json.loads(call.function.arguments), choice.finish_reason) == ({"city": "Cork", "days": 2}, "tool_calls")
assert len(pieces) > 3
