"""Rows of a data set to ids and labels: the one function behind `prepare`, `datasets.map` and Ray Data."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from chat_templating.encoding import codec_for
from chat_templating.encoding.batching import IGNORED_LABEL
from chat_templating.errors import ChatTemplateError
from chat_templating.template.masks import check_train_on
from chat_templating.training.columns import rows_of
from chat_templating.training.shapes import Example, Messages, is_unwanted, read_example, role_of

COLUMNS = ("input_ids", "labels")
PAIR_COLUMNS = (*COLUMNS, "rejected_input_ids", "rejected_labels")

IdsAndLabels = tuple[list[int], list[int]]


class TrainingRow(NamedTuple):
    values: Sequence[list[int]]
    """One list for each of `COLUMNS`, or of `PAIR_COLUMNS`."""
    was_cut: bool


class RowEncoder:
    """Turns a batch of rows in any known shape into the columns `input_ids` and `labels`.

    Pass it to `Dataset.map(encoder, batched=True, remove_columns=dataset.column_names)`, or to Ray Data's
    `map_batches(encoder, batch_format="pyarrow")`. The options are those of `prepare`.
    """

    def __init__(
        self,
        tok: Any,
        *,
        max_length: int | None = None,
        train_on: str = "assistant",
        per_turn: bool = False,
        variables: Mapping[str, Any] | None = None,
        allow_dropped: bool = False,
        now: datetime | None = None,
    ) -> None:
        from chat_templating.tokenizer import ChatTemplateMixin, wrap

        if max_length is not None and max_length < 1:
            raise ChatTemplateError(f"The maximum length must be at least 1, not {max_length}.")
        check_train_on(train_on)
        if per_turn and train_on != "assistant":
            raise ChatTemplateError(f"One row per turn learns each reply once, so `train_on` cannot be {train_on!r}.")
        self.tok = tok if isinstance(tok, ChatTemplateMixin) else wrap(tok)
        self.max_length, self.train_on, self.per_turn = max_length, train_on, per_turn
        self.variables, self.now = dict(variables or {}), now
        self.allow_dropped = allow_dropped or self.tok.allow_dropped
        self._options: dict[str, Any] = {"return_labels": True, "allow_dropped": self.allow_dropped, "now": now}
        if max_length is not None:
            # The tokenizer would warn of a length that the row will not keep.
            self._options["tokenizer_kwargs"] = {"verbose": False}
        # A missing template or a misspelt variable is raised now, and not blamed on every row.
        codec_for(self.tok).request(self.variables)

    def __call__(self, batch: Any) -> dict[str, list[list[int]]]:
        rows: list[TrainingRow] = []
        for index, row in enumerate(rows_of(batch)):
            try:
                rows += self.encode_row(row)
                check_same_kind(len(rows[0].values) if rows else 0, len(rows[-1].values) if rows else 0)
            except ChatTemplateError as error:
                raise type(error)(f"Row {index + 1} of the batch: {error}") from error
        is_pairs = len(rows[0].values) > len(COLUMNS) if rows else _has_pair_columns(batch)
        names = PAIR_COLUMNS if is_pairs else COLUMNS
        return {name: [row.values[position] for row in rows] for position, name in enumerate(names)}

    def encode_row(self, row: Any) -> list[TrainingRow]:
        """The training rows for one row: one as a rule, several with `per_turn`, none for `label: false`."""
        if is_unwanted(row):
            return []
        example = read_example(row, learn_prompt=self.train_on == "all")
        if example.media and not self.allow_dropped:
            raise ChatTemplateError(
                f"The row has `{example.media}`, which token ids alone cannot hold. "
                "Remove the row, or allow dropped input to train on its text."
            )
        if example.rejected is not None:
            return [self._pair(example, example.rejected)]
        sequences = self._each_reply(example) if self.per_turn else []
        return [self._fitted(*both) for both in sequences or [self._encode(example.messages, example, self.train_on)]]

    def _pair(self, example: Example, rejected_chat: Messages) -> TrainingRow:
        if self.per_turn:
            raise ChatTemplateError("A preference pair cannot be split into one row per turn.")
        chosen = self._fitted(*self._encode(example.messages, example, self.train_on))
        try:
            rejected = self._fitted(*self._encode(rejected_chat, example, self.train_on))
        except ChatTemplateError as error:
            raise type(error)(f"In the rejected chat: {error}") from error
        return TrainingRow((*chosen.values, *rejected.values), chosen.was_cut or rejected.was_cut)

    def _each_reply(self, example: Example) -> list[IdsAndLabels]:
        """The chat as it stood after each learned reply, with only that reply learned."""
        ends = [index + 1 for index, message in enumerate(example.messages) if role_of(message) == "assistant"]
        sequences = (self._encode(example.messages[:end], example, "last") for end in ends)
        return [(ids, labels) for ids, labels in sequences if not _learns_nothing(labels)]

    def _encode(self, messages: Messages, example: Example, train_on: str) -> IdsAndLabels:
        arguments = example.arguments
        if self.variables:
            arguments = arguments | {"chat_template_kwargs": self.variables | arguments.get("chat_template_kwargs", {})}
        encoded = self.tok.apply_chat_template(messages, train_on=train_on, **arguments, **self._options)
        return encoded["input_ids"], encoded["labels"]

    def _fitted(self, ids: list[int], labels: list[int]) -> TrainingRow:
        """Cut here and not by the tokenizer, which does not tell whether it cut."""
        if _learns_nothing(labels):
            raise ChatTemplateError("The chat has nothing to learn: no assistant message, or only ones with weight 0.")
        if self.max_length is None or len(ids) <= self.max_length:
            return TrainingRow((ids, labels), False)
        kept = slice(-self.max_length, None) if self.tok.truncation_side == "left" else slice(self.max_length)
        if _learns_nothing(labels[kept]):
            raise ChatTemplateError(
                f"Cutting the chat's {len(ids):,} tokens to {self.max_length:,} leaves nothing to learn. "
                "Raise the maximum length."
            )
        return TrainingRow((ids[kept], labels[kept]), True)


def check_same_kind(columns_so_far: int, columns: int) -> None:
    if columns_so_far and columns != columns_so_far:
        kinds = ("a preference pair", "single chats") if columns > columns_so_far else ("a single chat", "pairs")
        raise ChatTemplateError("This is {}, but the rows before it are {}. Prepare the two apart.".format(*kinds))


def _has_pair_columns(batch: Any) -> bool:
    names = () if isinstance(batch, list) else getattr(batch, "column_names", batch)
    return "rejected" in names or "non_preferred_output" in names


def _learns_nothing(labels: list[int]) -> bool:
    # The last tokens are nearly always learned, which saves a pass over the rest.
    return not labels or (max(labels[-4:]) == IGNORED_LABEL and max(labels) == IGNORED_LABEL)
