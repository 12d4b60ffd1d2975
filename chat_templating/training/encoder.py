"""Rows of a data set to ids and labels: the one function behind `prepare`, `datasets.map` and Ray Data."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from chat_templating.encoding import codec_for
from chat_templating.encoding.batching import Row, cut
from chat_templating.errors import ChatTemplateError
from chat_templating.template import RenderOptions
from chat_templating.template.masks import check_train_on
from chat_templating.training.readers.arrow_rows import rows_of
from chat_templating.training.shapes import Example, Messages, is_unwanted, read_example, role_of
from chat_templating.training.table import COLUMNS, PAIR_WIDTH, SINGLE_WIDTH, Table, TrainingRow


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
        # A missing template or a misspelt variable is raised now, and not blamed on every row.
        codec_for(self.tok).renderer(variables=self.variables)

    def __call__(self, batch: Any) -> dict[str, list[list[int]]]:
        table = Table()
        for index, row in enumerate(rows_of(batch)):
            try:
                table.add(self.encode_row(row))
            except ChatTemplateError as error:
                raise type(error)(f"Row {index + 1} of the batch: {error}") from error
        if columns := table.columns():
            return {name: column.as_lists() for name, column in zip(COLUMNS, columns, strict=False)}
        return {name: [] for name in COLUMNS[: PAIR_WIDTH if _has_pair_columns(batch) else SINGLE_WIDTH]}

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
        return [
            self._fitted(sequence) for sequence in sequences or [self._encode(example.messages, example, self.train_on)]
        ]

    def _pair(self, example: Example, rejected_chat: Messages) -> TrainingRow:
        if self.per_turn:
            raise ChatTemplateError("A preference pair cannot be split into one row per turn.")
        chosen = self._fitted(self._encode(example.messages, example, self.train_on))
        try:
            rejected = self._fitted(self._encode(rejected_chat, example, self.train_on))
        except ChatTemplateError as error:
            raise type(error)(f"In the rejected chat: {error}") from error
        return TrainingRow(chosen.sequences + rejected.sequences, chosen.was_cut or rejected.was_cut)

    def _each_reply(self, example: Example) -> list[Row]:
        """The chat as it stood after each learned reply, with only that reply learned."""
        ends = [index + 1 for index, message in enumerate(example.messages) if role_of(message) == "assistant"]
        sequences = (self._encode(example.messages[:end], example, "last") for end in ends)
        return [sequence for sequence in sequences if sequence.learned]

    def _encode(self, messages: Messages, example: Example, train_on: str) -> Row:
        """As `apply_chat_template(return_labels=True)`, without the lists that it would build."""
        arguments = example.arguments
        tools, documents, own = (
            arguments.get("tools"),
            arguments.get("documents"),
            arguments.get("chat_template_kwargs"),
        )
        codec = codec_for(self.tok, None, tools)
        variables = self.variables | own if own else self.variables
        renderer = codec.renderer(
            RenderOptions(allow_dropped=self.allow_dropped, now=self.now), variables, tools, documents
        )
        return codec.row(renderer, messages, train_on)

    def _fitted(self, sequence: Row) -> TrainingRow:
        if not sequence.learned:
            raise ChatTemplateError("The chat has nothing to learn: no assistant message, or only ones with weight 0.")
        if self.max_length is None or len(sequence.ids) <= self.max_length:
            return TrainingRow((sequence,), False)
        cut(sequence, self.max_length, self.tok.truncation_side)
        return TrainingRow((sequence,), True)


def _has_pair_columns(batch: Any) -> bool:
    names = () if isinstance(batch, list) else getattr(batch, "column_names", batch)
    return "rejected" in names or "non_preferred_output" in names
