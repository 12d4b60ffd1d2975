"""Forms of a model's own reply that a template can write. A model may write what its template refuses to read back."""

from collections.abc import Callable, Collection, Iterator

from chat_templating.conversation.intake import role_of
from chat_templating.errors import RenderError
from chat_templating.messages import REASONING_FIELDS, Json, function_of
from chat_templating.template.profile.probes import ANSWER, FOLLOW_UP, QUESTION, RESULT

# Some templates refuse a reply with no text.
_BLANK_REPLY = "…"
# For a result that answers a call which could not be read, and names no tool itself.
_UNKNOWN_TOOL = "unknown"


def with_stand_ins(messages: list[Json], replies: Collection[int], one_call: bool) -> list[Json]:
    """The chat with a made-up reply of the same kind at each position of `replies`.

    With `one_call`, each that has calls or is followed by a result has exactly one call.
    """
    chat = messages.copy()
    for index in replies:
        calls = [_without_arguments(call) for call in messages[index].get("tool_calls") or ()]
        if one_call:
            calls = calls[:1] or [_call_for(result) for result in _results_after(messages, index)[:1]]
        chat[index] = {"role": "assistant", "content": "" if calls else ANSWER}
        if calls:
            chat[index]["tool_calls"] = calls
    return chat


def writable(messages: list[Json], replies: Collection[int], render: Callable[[list[Json]], str]) -> list[Json]:
    """The chat with each of `replies` in the fullest form that the template takes, together with its results."""
    chat = messages.copy()
    for index in replies:
        results = _results_after(messages, index)
        for form in _forms(messages[index], results):
            if _is_written(form, render):
                chat[index : index + len(form)] = form
                break
    return chat


def _forms(reply: Json, results: list[Json]) -> Iterator[list[Json]]:
    yield [reply, *results]
    yield [{key: value for key, value in reply.items() if key not in REASONING_FIELDS}, *results]
    if calls := reply.get("tool_calls"):
        yield [{"role": "assistant", "content": "", "tool_calls": calls[:1]}, *results]
    # A result needs a call before it. Where there is none, as after a broken one, the user reports it.
    text = reply.get("content") or ""
    reports = [{"role": "user", "content": result.get("content")} for result in results]
    yield [{"role": "assistant", "content": text if text.strip() else _BLANK_REPLY}, *reports]


def _is_written(form: list[Json], render: Callable[[list[Json]], str]) -> bool:
    """Whether the template takes a reply and its results within a longer chat, and writes each result."""
    reply, *results = form
    chat = [{"role": "user", "content": QUESTION}, reply, *(result | {"content": RESULT} for result in results)]
    if results:
        chat.append({"role": "assistant", "content": ANSWER})
    try:
        return render([*chat, {"role": "user", "content": FOLLOW_UP}]).count(RESULT) >= len(results)
    except RenderError:
        return False


def _results_after(messages: list[Json], index: int) -> list[Json]:
    end = index + 1
    while end < len(messages) and role_of(messages[end]) == "tool":
        end += 1
    return messages[index + 1 : end]


def _without_arguments(call: Json) -> Json:
    function = {"name": function_of(call)["name"], "arguments": {}}
    return {"type": "function", "function": function} | ({"id": call["id"]} if call.get("id") else {})


def _call_for(result: Json) -> Json:
    return _without_arguments({"name": result.get("name") or _UNKNOWN_TOOL, "id": result.get("tool_call_id")})
