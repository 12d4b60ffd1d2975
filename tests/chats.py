"""A matrix of chat shapes. Each text is distinct, so a plain search shows whether it reached a prompt."""

from datetime import datetime

from chat_templating import ChatTemplate

NOW = datetime(2026, 3, 4)
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
TIDE = {
    "type": "function",
    "function": {
        "name": "tide_table",
        "description": "Tides for a port.",
        "parameters": {
            "type": "object",
            "properties": {
                "port": {"type": "string", "description": "The port."},
                "days": {"type": "integer", "description": "How many days."},
            },
            "required": ["port"],
        },
    },
}
DOCUMENT = {"title": "Knots", "text": "A bowline makes a fixed loop."}


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def system(content):
    return {"role": "system", "content": content}


def call(port, call_id="abc123def", **arguments):
    function = {"name": "tide_table", "arguments": {"port": port, **arguments}}
    return {"id": call_id, "type": "function", "function": function}


def result(content, call_id="abc123def"):
    return {"role": "tool", "tool_call_id": call_id, "name": "tide_table", "content": content}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


ASK, REPLY, AGAIN, FINAL = user("Name a knot."), assistant("Bowline."), user("Another?"), assistant("Clove hitch.")
CALL, RESULT = assistant("", tool_calls=[call("Cork", days=2)]), result("At 06:40")
BRIEF = system("Be terse.")

# Chats in the shape that transformers documents.
STANDARD = {
    "question": {"messages": [ASK]},
    "plain": {"messages": [ASK, REPLY, AGAIN, FINAL]},
    "system": {"messages": [BRIEF, ASK, REPLY, AGAIN]},
    "system and reply": {"messages": [BRIEF, ASK, REPLY]},
    "spaced": {"messages": [system(" Be terse.\n"), user("\n Name a knot. "), assistant(" Bowline.\n\n"), AGAIN]},
    "unicode": {"messages": [user("नमस्ते 你好"), assistant("Ça va 🌊"), user("ação")]},
    "late system": {"messages": [ASK, REPLY, BRIEF, AGAIN]},
    "two users": {"messages": [ASK, AGAIN, REPLY]},
    "two replies": {"messages": [ASK, REPLY, FINAL]},
    "tools": {"messages": [BRIEF, ASK], "tools": [TIDE]},
    "call": {"messages": [ASK, CALL], "tools": [TIDE]},
    "round": {"messages": [ASK, CALL, RESULT, REPLY], "tools": [TIDE]},
    "round without schemas": {"messages": [ASK, CALL, RESULT, REPLY, AGAIN, FINAL]},
    "two rounds": {
        "messages": [ASK, CALL, RESULT, assistant("", tool_calls=[call("Sligo")]), result("At 07:15"), REPLY]
    },
    "two calls": {
        "messages": [
            ASK,
            assistant("", tool_calls=[call("Cork"), call("Sligo", "xyz987uvw")]),
            RESULT,
            result("At 07:15", "xyz987uvw"),
            REPLY,
        ]
    },
    "text beside a call": {"messages": [ASK, assistant("Let me look.", tool_calls=[call("Cork")]), RESULT]},
    "reasoning": {"messages": [ASK, assistant("Bowline.", reasoning_content="Pick a classic.")]},
    "documents": {"messages": [ASK], "documents": [DOCUMENT]},
}
# Chats that need adapting on many templates.
UNUSUAL = {
    "parts": {
        "messages": [system(parts("Be terse.")), user(parts("Name ", "a knot.")), assistant(parts("Bow", "line."))]
    },
    "null content": {"messages": [ASK, CALL | {"content": None}, RESULT, REPLY | {"tool_calls": None}]},
    "JSON arguments": {
        "messages": [
            ASK,
            assistant(
                None, tool_calls=[call("") | {"function": {"name": "tide_table", "arguments": '{"port": "Cork"}'}}]
            ),
            result(parts("At 06:40")),
        ]
    },
    "object result": {"messages": [ASK, CALL, result({"high": "At 06:40"})]},
    "aliases": {"messages": [BRIEF | {"role": "developer"}, ASK | {"role": "Human"}, REPLY | {"role": "gpt"}]},
    "invented role": {"messages": [ASK, {"role": "narrator", "content": "The wind rises."}]},
}


def texts_of(message):
    """Everything in a message that must reach the prompt."""
    content = message.get("content") or ""
    if isinstance(content, dict):
        content = parts(*content.values())
    texts = [part["text"] for part in content] if isinstance(content, list) else [content]
    for entry in message.get("tool_calls") or ():
        arguments = entry["function"]["arguments"]
        texts.append(arguments["port"] if isinstance(arguments, dict) else "Cork")
    return [text.strip() for text in [*texts, message.get("reasoning_content", "")] if text.strip()]


def is_whole(text, chat):
    wanted = [piece for message in chat["messages"] for piece in texts_of(message)]
    wanted += ["Tides for a port."] * len(chat.get("tools", ())) + [DOCUMENT["text"]] * len(chat.get("documents", ()))
    return all(piece in text for piece in wanted)


def render(source, messages, **options):
    return ChatTemplate(source).render(messages, **TOKENS | options)
