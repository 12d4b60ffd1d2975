"""The record of what a model sampled, and after which ids, from which training examples are made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from chat_templating.encoding.batching import IGNORED_LABEL
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json

# Columns of equal length: `input_ids`, `labels`, and perhaps `logprobs`, `message_indices` and `position_ids`.
Example = dict[str, list[Any]]


@dataclass(frozen=True, slots=True)
class Sample:
    """One call of a model. Its lists are never changed, so copies of a conversation share them."""

    message: Json
    # The prompt is this many ids of the sample before, and then `new`.
    shared: int
    new: list[int]
    # How many of the prompt's last ids are the reply's start, which was forced or sampled earlier.
    opening: int
    sampled: list[int]
    logprobs: list[float] | None


class Placed(NamedTuple):
    """A sample in a sequence. Its sampled ids start at `start`."""

    sample: Sample
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.sample.sampled)


@dataclass
class Run:
    """Turns in which every prompt starts with the prompt and reply before it."""

    ids: list[int] = field(default_factory=list)
    samples: list[Placed] = field(default_factory=list)

    def example(self) -> Example:
        labels, logprobs = [IGNORED_LABEL] * len(self.ids), [0.0] * len(self.ids)
        for placed in self.samples:
            labels[placed.start : placed.end] = placed.sample.sampled
            if placed.sample.logprobs is not None:
                logprobs[placed.start : placed.end] = placed.sample.logprobs
        example: Example = {"input_ids": self.ids, "labels": labels}
        return example if self.samples[0].sample.logprobs is None else example | {"logprobs": logprobs}


class SampleLog:
    def __init__(self) -> None:
        self.samples: list[Sample] = []
        # The last prompt and reply.
        self.ids: list[int] = []
        # The `id` of each sample's message.
        self.message_ids: set[int] = set()

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        self.ids[sample.shared :] = sample.new + sample.sampled
        self.message_ids.add(id(sample.message))

    def replace_message(self, old: Json, new: Json) -> None:
        """For a reply that went on after it was cut off."""
        self.samples = [replace(sample, message=new) if sample.message is old else sample for sample in self.samples]
        self.message_ids.discard(id(old))

    def check_logprobs(self, given: bool) -> None:
        if self.samples and given != (self.samples[0].logprobs is not None):
            raise ChatTemplateError(
                f"The earlier replies came {'without' if given else 'with'} logprobs, and this one "
                f"{'with' if given else 'without'}. Pass them to add_reply() for every reply, or for none."
            )

    def runs(self, messages: Sequence[Json]) -> list[Run]:
        """The sequences that hold the replies which are still among `messages`."""
        present = set(map(id, messages))
        runs: list[Run] = []
        ids: list[int] = []
        for sample in self.samples:
            ids[sample.shared :] = sample.new
            if id(sample.message) in present:
                if not runs or ids[: len(runs[-1].ids)] != runs[-1].ids:
                    runs.append(Run())
                run = runs[-1]
                run.samples.append(Placed(sample, len(ids)))
                run.ids += ids[len(run.ids) :] + sample.sampled
            ids += sample.sampled
        if not runs:
            raise ChatTemplateError("Nothing was sampled yet. Replies come from send(), stream() or add_reply().")
        return runs


def packed(examples: list[Example]) -> Example:
    """The examples as one row. `position_ids` start again with each, which is how transformers tells them apart."""
    if len(examples) == 1:
        return examples[0]
    row = {name: [value for example in examples for value in example[name]] for name in examples[0]}
    return row | {"position_ids": [place for example in examples for place in range(len(example["labels"]))]}


def as_logprobs(value: object) -> list[float]:
    """One sequence of numbers, from a list, an array or a tensor, with or without a batch dimension of one."""
    items: Any = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(items, (list, tuple)) and len(items) == 1 and isinstance(items[0], (list, tuple)):
        items = items[0]
    try:
        if isinstance(items, (list, tuple)) and all(map(math.isfinite, items)):
            return list(map(float, items))
    except (TypeError, ValueError):
        pass
    raise ChatTemplateError(f"logprobs must be one finite number for each sampled id, not {value!r:.80}.")
