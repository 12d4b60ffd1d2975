"""The typed form, written in transformers' documented shape, which is OpenAI Chat's."""

from chat_templating.messages.media import source_key
from chat_templating.messages.model import Call, Data, Json, Message, Part


def to_dict(message: Message) -> Json:
    """A dict that reads as an equal message. So the role keeps the caller's name for it, and media their source."""
    written: Json = {"role": message.role_as_given or message.role}
    content = message.content
    if isinstance(content, list):
        written["content"] = [_part(part) for part in content]
    else:
        written["content"] = content.value if isinstance(content, Data) else content
    if message.reasoning is not None:
        written["reasoning_content"] = message.reasoning
    if message.calls:
        written["tool_calls"] = [_call(call) for call in message.calls]
    if message.call_id is not None:
        written["tool_call_id"] = message.call_id
    if message.name is not None:
        written["name"] = message.name
    if message.weight != 1:
        written["weight"] = message.weight
    return written | message.labels if message.labels else written


def _part(part: Part) -> Json:
    written = dict(part.fields or {"type": part.kind})
    if part.kind == "text":
        written["text"] = part.text
    elif part.source is not None and not isinstance(part.source, str):
        written[source_key(written, written["type"], part.kind) or part.kind] = part.source
    if part.weight != 1:
        written["weight"] = part.weight
    return written


def _call(call: Call) -> Json:
    written: Json = {} if call.id is None else {"id": call.id}
    written |= {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    return written | call.labels if call.labels else written
