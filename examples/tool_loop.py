"""A tool-calling loop: send, run the calls in the reply, add their results, and let the model go on.

The loop is the same for any model. SmolLM2-135M was not trained on tools, so here it gets the built-in ChatML template,
which has them, and two worked examples to copy.
"""

import torch
from transformers import AutoModelForCausalLM

from chat_templating import AutoChatTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_ROUNDS = 3


def get_weather(city: str) -> str:
    """Get the weather.

    Args:
        city: The city.
    """
    return {"Oslo": "snowy", "Cairo": "sunny", "Paris": "rainy"}.get(city, "unknown")


TOOLS = {"get_weather": get_weather}


def run(function: dict) -> str:
    """The model chose the name and the arguments, so an error in them goes back to it."""
    if function["name"] not in TOOLS:
        return f"There is no tool {function['name']}."
    try:
        return TOOLS[function["name"]](**function["arguments"])
    except TypeError as error:
        return str(error)


tok = AutoChatTokenizer.from_pretrained(MODEL)
tok.load_chat_template("chatml")
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
chat = tok.start_chat(model, tools=list(TOOLS.values()))

for city in ("Oslo", "Cairo"):
    function = {"name": "get_weather", "arguments": {"city": city}}
    chat.add(f"What is the weather in {city}?")
    chat.add({"role": "assistant", "tool_calls": [{"type": "function", "function": function}]})
    chat.add({"role": "tool", "name": "get_weather", "content": run(function)})
    chat.add({"role": "assistant", "content": f"It is {run(function)} in {city}."})

chat.add("What is the weather in Paris?")
for _ in range(MAX_ROUNDS):
    reply = chat.send(do_sample=False, max_new_tokens=48)
    if "tool_calls" not in reply and "invalid_tool_calls" not in reply:
        break
    for call in reply.get("tool_calls", []):
        function = call["function"]
        result = run(function)
        print(f"{function['name']}({function['arguments']}) -> {result}")
        chat.add({"role": "tool", "name": function["name"], "tool_call_id": call.get("id"), "content": result})
    for call in reply.get("invalid_tool_calls", []):
        chat.add({"role": "tool", "content": call["error"]})
print(reply["content"])
