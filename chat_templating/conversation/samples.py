"""The record of what a model sampled, and after which ids, from which training examples are made."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chat_templating.conversation.sequences import common_length
from chat_templating.errors import ChatTemplateError
from chat_templating.template.profile.probes import Message

IGNORED = -100
Example = dict[str, list[int]]


class _Sample(NamedTuple):
    message: Message
    # The prompt is this many ids of the sample before, and then `new`.
    shared: int
    new: list[int]
    reply: list[int]


class SampleLog:
    def __init__(self) -> None:
        self.messages: dict[int, Message] = {}
        self._samples: list[_Sample] = []
        self._last: list[int] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Copied messages are other objects.
        self.messages = {id(message): message for message in self.messages.values()}

    def add(self, message: Message, prompt: list[int], reply: list[int]) -> None:
        shared = common_length(self._last, prompt)
        self._samples.append(_Sample(message, shared, prompt[shared:], reply))
        self._last = prompt + reply
        self.messages[id(message)] = message

    def examples(self, messages: Sequence[Message]) -> list[Example]:
        """One for each run of turns in which every prompt starts with the prompt and reply before it."""
        present = set(map(id, messages))
        examples: list[Example] = []
        ids: list[int] = []
        for message, shared, new, reply in self._samples:
            ids = ids[:shared] + new + reply
            if id(message) not in present:
                continue
            if not examples or ids[: -len(reply)][: len(examples[-1]["input_ids"])] != examples[-1]["input_ids"]:
                examples.append({"input_ids": [], "labels": []})
            example = examples[-1]
            example["labels"] += [IGNORED] * (len(ids) - len(reply) - len(example["labels"])) + reply
            example["input_ids"] = ids
        if not examples:
            raise ChatTemplateError("Nothing was sampled yet. Replies come from send(), stream() or add_reply().")
        return examples


def packed(examples: list[Example]) -> Example:
    """The examples as one row. `position_ids` start again with each, which is how transformers tells them apart."""
    if len(examples) == 1:
        return examples[0]
    row = {name: [value for example in examples for value in example[name]] for name in ("input_ids", "labels")}
    return row | {"position_ids": [place for example in examples for place in range(len(example["labels"]))]}
