"""What a column is for: the names that data sets use, and the caller's own."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import MEDIA, REASONING_FIELDS, STANDARD_ROLES, standard_role

# Each role that a column can have, with the names that give it that role.
_NAMES = {
    "messages": ("messages", "conversations", "conversation", "contents"),
    "history": ("history",),
    "system": ("system", "system_prompt", "system_message", "instructions"),
    "prompt": ("prompt", "instruction", "question", "query", "problem"),
    # The prompt itself where the row has no other, and else more of it.
    "input": ("input",),
    "context": ("context",),
    "response": ("response", "output", "completion", "answer", "reply", "solution", "model_output"),
    "reasoning": (*REASONING_FIELDS, "thought", "thoughts", "cot", "complex_cot", "chain_of_thought"),
    "tool_calls": ("tool_calls", "answers"),
    # A server's replies, or the options of a multiple-choice question.
    "choices": ("choices", "candidates", "options"),
    "chosen": ("chosen", "chosen_response", "preferred_output"),
    "rejected": ("rejected", "rejected_response", "rejected_messages", "non_preferred_output"),
    "tools": ("tools", "functions"),
    "documents": ("documents",),
    "chat_template_kwargs": ("chat_template_kwargs",),
    "label": ("label",),
    # Not `loss`, as on a message: in a column that is a measured value.
    "weight": ("weight", "loss_weight", "train", "kto_tag"),
    "transcript": ("transcript", "text", "chat"),
    "media": (*MEDIA, *(f"{medium}s" for medium in MEDIA)),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
# `--column` also renames these two keys within each message.
MESSAGE_KEYS = ("role", "content")
_TARGETS = (*(role for role in _NAMES if role not in ("input", "choices")), *MESSAGE_KEYS)
# Logs and batch files keep the whole request under one of these names, or under `input`.
REQUESTS = ("request", "body", "params", "model_input")

EXPECTED = (
    "Expected a list of messages, or an object with `messages`, `conversations`, `instruction` and `output`, "
    "`prompt` and `completion`, or `chosen` and `rejected`. Map other names, as in `--column NAME=prompt`."
)


@functools.lru_cache(maxsize=1024)
def field_name(column: Any) -> str:
    """One spelling for "System Prompt", "system-prompt" and "systemPrompt"."""
    name = str(column).strip()
    if name[:1].islower():
        name = "".join(f"_{letter}" if letter.isupper() else letter for letter in name)
    return name.lower().replace(" ", "_").replace("-", "_").replace("__", "_")


class RowMapping:
    """The caller's word on columns and speakers that are not known by their names."""

    def __init__(
        self,
        columns: Mapping[str, str] | None = None,
        roles: Mapping[str, str] | None = None,
        drop_columns: Iterable[str] = (),
        keep: Iterable[str] = (),
    ) -> None:
        self.columns = {name: _column_role(name, role) for name, role in (columns or {}).items()}
        self.roles = {name: _speaker_role(name, role) for name, role in (roles or {}).items()}
        self.drop_columns, self.keep = _as_names(drop_columns), _as_names(keep)
        self.message_keys = {name: key for name, key in self.columns.items() if key in MESSAGE_KEYS}
        self.paths = {name: role for name, role in self.columns.items() if "." in name}
        self._given = {field_name(name): role for name, role in self.columns.items() if role not in MESSAGE_KEYS}
        self._dropped, self._kept = set(map(field_name, self.drop_columns)), set(map(field_name, self.keep))
        if both := self._dropped.intersection(self._given):
            raise ChatTemplateError(f"The column `{min(both)}` is both mapped and dropped. Choose one.")

    def role_of(self, column: Any) -> str | None:
        name = field_name(column)
        if name in self._dropped:
            return "dropped"
        return self._given.get(name) or _ROLES.get(name)

    def is_mapped(self, column: str) -> bool:
        return field_name(column) in self._given

    def is_kept(self, column: str) -> bool:
        return field_name(column) in self._kept

    def names_a_shape(self, columns: Iterable[Any], *, surely: bool = False) -> bool:
        """Whether rows with these columns can be chats. `surely` ignores vague names, such as `text`."""
        names = set(map(field_name, columns))
        roles = {self.role_of(name) for name in names}
        roles.update(role for path, role in self.paths.items() if field_name(path.partition(".")[0]) in names)
        has_reply = not roles.isdisjoint(("response", "tool_calls"))
        return (
            "messages" in roles
            or roles.issuperset(("chosen", "rejected"))
            or (has_reply and not roles.isdisjoint(("prompt", "input")))
            or (not surely and ("transcript" in roles or not names.isdisjoint(REQUESTS)))
        )


def _column_role(name: str, role: str) -> str:
    known = field_name(role)
    if known in _TARGETS:
        return known
    if known in _ROLES:
        return _ROLES[known]
    raise ChatTemplateError(
        f"--column takes NAME=ROLE, with the data's own name first, but in {name}={role}, {role!r} is no role. "
        f"The roles are: {', '.join(_TARGETS)}."
    )


def _speaker_role(name: str, role: str) -> str:
    if standard_role(role) not in STANDARD_ROLES:
        raise ChatTemplateError(
            f"--role takes NAME=ROLE, with the data's own name first, but in {name}={role}, {role!r} is no role. "
            f"The roles are: {', '.join(STANDARD_ROLES)}."
        )
    return standard_role(role)


def _as_names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


NO_MAPPING = RowMapping()
