"""The reply within what a server sent back."""

from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import is_message
from chat_templating.messages.keys import keys_of
from chat_templating.training.readers.cells import Cell, is_chat

# Where the reply lies: in a batch's result, OpenAI's choices, Gemini's candidates, and Responses' or Bedrock's output.
_ENVELOPES = ("body", "choices", "candidates", "output", "message", "content")
STOP_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_CUT_SHORT = frozenset(
    {
        *("length", "max_tokens", "model_context_window_exceeded", "incomplete", "in_progress", "failed", "cancelled"),
        *("content_filter", "content_filtered", "safety", "recitation"),
    }
)


def logged_reply(cell: Cell) -> Cell | None:
    """The message or the list of items that a response holds. None if the cell is no server's response."""
    path, value = cell
    # A database keeps a response as JSON text. Any other JSON in a text is the reply itself.
    if isinstance(value, str) and ("role" not in value or not _is_response(value := cell.perhaps_structured())):
        return None
    around = []
    while not is_chat(value):
        if isinstance(value, list) and value and keys_of(value[0]):
            if len(value) > 1 and logged_reply(Cell(f"{path}[0]", value[0])):
                raise ChatTemplateError(
                    f"`{path}` has {len(value)} replies. Name the one to learn, as in `--column {path}.0=response`."
                )
            path, value = f"{path}[0]", value[0]
        if (keys := keys_of(value)) is None:
            return None
        around.append(Cell(path, value))
        if is_message(value):
            break
        key = next((key for key in _ENVELOPES if keys.get(key) and not isinstance(keys[key], str)), None)
        if key is None:
            if path.endswith("]") and "finish_reason" in keys and isinstance(keys.get("text"), str):
                path, value = f"{path}.text", keys["text"]  # The older API, which completes a prompt.
                break
            return None
        path, value = f"{path}.{key}", keys[key]
    items = [Cell(f"{path}[{at}]", item) for at, item in enumerate(value)] if isinstance(value, list) else []
    for holder in around + items:
        for key in (*STOP_KEYS, "status"):
            _check_finished(Cell(f"{holder.name}.{key}", (keys_of(holder.value) or {}).get(key)))
    return Cell(path, value) if around else None


def _is_response(value: Any) -> bool:
    """Whether the envelopes lead to a message of the assistant."""
    while isinstance(value, list | dict) and value:
        if isinstance(value, list):
            value = value[-1]
        elif "role" in value:
            return value["role"] in ("assistant", "model") and not value.keys().isdisjoint(("content", "parts"))
        else:
            value = next((value[key] for key in _ENVELOPES if value.get(key)), None)
    return False


def check_is_no_error(cell: Cell) -> None:
    value = cell.perhaps_structured()
    if isinstance(value, dict) and isinstance(value.get("body"), dict):
        value = value["body"]
    if isinstance(value, dict) and isinstance(value.get("error"), dict) and "message" in value["error"]:
        raise ChatTemplateError(f"`{cell.name}` holds an error of the server, and no reply. Remove the row.")


def check_row_finished(cells: list[Cell]) -> None:
    """For a row that has the server's reason to stop in a column of its own."""
    for cell in cells:
        if cell.name in STOP_KEYS:
            _check_finished(cell)


def _check_finished(reason: Cell) -> None:
    """A reply that the server cut off would teach the model to stop in the middle of a sentence."""
    if isinstance(reason.value, str) and reason.value.lower() in _CUT_SHORT:
        raise ChatTemplateError(f"`{reason.name}` is {reason.value!r}, so the reply is not whole. Remove the row.")
