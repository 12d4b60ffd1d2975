"""A call's options, and telling a misspelt one from a variable that is meant for other templates."""

import functools
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import plain

ARGUMENTS = (
    *("conversation", "tools", "documents", "chat_template", "add_generation_prompt", "continue_final_message"),
    *("tokenize", "sanitize_control_tokens", "padding", "truncation", "max_length", "return_tensors", "return_dict"),
    *("return_assistant_tokens_mask", "tokenizer_kwargs", "return_labels", "train_on", "allow_dropped"),
    *("padding_side", "chat_template_kwargs", "now", "add_special_tokens", "rearrange", "keep_history"),
)
PASSED_APART = frozenset({"messages", "tools", "documents", "add_generation_prompt", "continue_final_message"})
# These count even where the template does not read them.
_ALWAYS_KEPT = ("eos_token", "enable_thinking")
# A template's short variables are mostly its own, and close to ordinary words.
_LONG_VARIABLE = 10


class RenderOptions(NamedTuple):
    """How chats are rendered. Most are arguments of `apply_chat_template`."""

    add_generation_prompt: bool = False
    continue_final_message: bool | str = False
    allow_dropped: bool = False
    sanitize_control_tokens: bool = True
    rearrange: bool = True
    # Variables come from a client, so they are escaped like a user's text.
    locked: bool = False
    # Each reply stands as it was generated, even where the template would rewrite it.
    keep_history: bool = False
    # Where the template never writes the last reply's reasoning, it goes before the reply, in the model's own markers.
    write_reasoning: bool = False
    # Where only the next header would end the last reply, that header is added.
    write_stop: bool = False
    now: datetime | None = None

    def completing_replies(self) -> "RenderOptions":
        """For training: the last reply gets the reasoning and the stop that the template leaves out."""
        return self._replace(write_reasoning=True, write_stop=True)


DEFAULT_OPTIONS = RenderOptions()


def check_options(options: RenderOptions) -> None:
    if field_to_continue(options.continue_final_message) and options.add_generation_prompt:
        raise ChatTemplateError(
            "add_generation_prompt and continue_final_message exclude each other: the first starts a new "
            "assistant message, and the second goes on with the final one."
        )
    if options.now is not None and not hasattr(options.now, "strftime"):
        raise ChatTemplateError(f"`now` must be a datetime, not a {type(options.now).__name__}.")


def field_to_continue(setting: object) -> str:
    """The field that `continue_final_message` names, or "" if it is off."""
    if isinstance(setting, str):
        return setting
    if setting is None or setting in (True, False):
        return "content" if setting else ""
    raise ChatTemplateError(f"continue_final_message must be True, False or the name of a field, not {setting!r}.")


def read_variables(given: dict[str, Any], read: frozenset[str]) -> dict[str, Any]:
    """Those of the caller's variables that can matter, as plain data. `read` are the names that the template reads."""
    variables = {}
    for name, value in given.items():
        if name in _ALWAYS_KEPT or (name in read and name not in PASSED_APART):
            variables[name] = value if type(value) is str else plain(value)
        else:
            _check_unread(name, read)
    return variables


@functools.lru_cache(1024)
def _check_unread(name: str, read: frozenset[str]) -> None:
    if not isinstance(name, str):
        raise ChatTemplateError(f"The name of a template variable must be a string, not {name!r}.")
    if name in PASSED_APART:
        raise ChatTemplateError(
            f"`{name}` cannot be given as a template variable, which no check would see. Pass it as an argument."
        )
    if name in ARGUMENTS or name.endswith("_token"):
        return
    if meant := _closest(name, [*ARGUMENTS, *(variable for variable in read if len(variable) >= _LONG_VARIABLE)]):
        raise ChatTemplateError(f"Unknown argument {name!r}, which the template does not read. Did you mean {meant!r}?")


def merged(chat_template_kwargs: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(chat_template_kwargs, Mapping):
        raise ChatTemplateError(f"chat_template_kwargs must be a mapping, not a {type(chat_template_kwargs).__name__}.")
    return {**chat_template_kwargs, **keywords}


def _closest(name: str, known: Collection[str]) -> str | None:
    distances = [(_edit_distance(name, other), other) for other in known if abs(len(other) - len(name)) <= 2]
    # Two edits would turn most three-letter words into "now".
    close = [(distance, other) for distance, other in distances if distance <= min(2, len(other) - 2)]
    _, closest = min(close, default=(0, None))
    return closest


def _edit_distance(first: str, second: str) -> int:
    """Swapping two neighbours counts as one edit."""
    rows = [list(range(len(second) + 1))]
    for i, a in enumerate(first, 1):
        row = [i]
        for j, b in enumerate(second, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (a != b)))
            if i > 1 and j > 1 and a == second[j - 2] and b == first[i - 2]:
                row[-1] = min(row[-1], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]
