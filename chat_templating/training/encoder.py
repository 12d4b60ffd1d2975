"""Rows of a data set to ids and labels: the one function behind `prepare`, `datasets.map` and Ray Data."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import codec_for, options_for
from chat_templating.encoding.batching import Row
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Message, to_dict
from chat_templating.template.masks import check_train_on
from chat_templating.training.lengths import LengthLimit
from chat_templating.training.readers.arrow_rows import is_arrow, rows_of
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.examples import Example, read_example
from chat_templating.training.readers.row import value_at
from chat_templating.training.table import COLUMNS, PAIR_WIDTH, SINGLE_WIDTH, Outcome, Table

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class RowEncoder:
    """Turns a batch of rows in any known shape into the columns `input_ids` and `labels`.

    Pass it to `Dataset.map(encoder, batched=True, remove_columns=dataset.column_names)`, or to Ray Data's
    `map_batches(encoder, batch_format="pyarrow")`. The options are those of `prepare`.
    """

    def __init__(
        self,
        tok: "PreTrainedTokenizerBase",
        *,
        max_length: int | None = None,
        too_long: str = "cut",
        train_on: str = "assistant",
        per_turn: bool = False,
        variables: Mapping[str, Any] | None = None,
        allow_dropped: bool = False,
        rearrange: bool | None = None,
        inline_reasoning: bool = False,
        now: datetime | None = None,
        columns: Mapping[str, str] | None = None,
        roles: Mapping[str, str] | None = None,
        drop_columns: Iterable[str] = (),
        keep: Iterable[str] = (),
    ) -> None:
        from chat_templating.tokenizer import ChatTemplateMixin, wrap

        check_train_on(train_on)
        if per_turn and train_on != "assistant":
            raise ChatTemplateError(f"One row per turn learns each reply once, so `train_on` cannot be {train_on!r}.")
        self.mapping = RowMapping(columns, roles, drop_columns, keep)
        if taken := set(self.mapping.keep).intersection(COLUMNS):
            raise ChatTemplateError(f"`{min(taken)}` cannot be kept: the output has a column of that name.")
        self.tok = tok if isinstance(tok, ChatTemplateMixin) else wrap(tok)
        self.limit = LengthLimit(max_length, too_long, self.tok.truncation_side)
        self.train_on, self.per_turn, self.inline_reasoning = train_on, per_turn, inline_reasoning
        self.variables = dict(variables or {})
        self.options = options_for(self.tok, allow_dropped=allow_dropped or None, rearrange=rearrange, now=now)
        # A missing template or a misspelt variable is raised now, and not blamed on every row.
        codec_for(self.tok).renderer(self.options, self.variables)

    def __call__(self, batch: Any) -> dict[str, list[Any]]:
        table, from_arrow = Table(), is_arrow(batch)
        for index, row in enumerate(rows_of(batch)):
            try:
                table.add(self.encode_row(row, from_arrow))
            except ChatTemplateError as error:
                raise type(error)(f"Row {index + 1} of the batch: {error}") from error
        kept = {name: [values[at] for values in table.kept] for at, name in enumerate(self.mapping.keep)}
        if columns := table.columns():
            return {name: column.as_lists() for name, column in zip(COLUMNS, columns, strict=False)} | kept
        return {name: [] for name in COLUMNS[: PAIR_WIDTH if self._has_pair_columns(batch) else SINGLE_WIDTH]} | kept

    def encode_row(self, row: Any, from_arrow: bool = False) -> Outcome:
        """The training rows for one row of the data: one as a rule, several if it is split, none if it is left out."""
        outcome = Outcome()
        example = read_example(row, self.mapping, learn_prompt=self.train_on == "all", from_arrow=from_arrow)
        if example is None:
            outcome.counted.add("rows_left_out")
            return outcome
        if example.media and not self.options.allow_dropped:
            raise ChatTemplateError(
                f"The row has `{min(example.media)}`, which token ids alone cannot hold. "
                "Remove the row, or allow dropped input to train on its text."
            )
        outcome.passed_over = example.passed_over
        if self.mapping.keep:
            outcome.kept = tuple(value_at(row, name) for name in self.mapping.keep)
        if example.rejected is None:
            outcome.rows = [(sequence,) for sequence in self._sequences(example.messages, example, outcome)]
        else:
            outcome.rows = [self._pair(example, example.rejected, outcome)]
        if len(outcome.rows) > 1:
            outcome.counted.add("rows_split")
        self.limit.apply(outcome)
        return outcome

    def _pair(self, example: Example, rejected_chat: list[Message], outcome: Outcome) -> tuple[Row, ...]:
        if self.per_turn:
            raise ChatTemplateError("A preference pair cannot be split into one row per turn.")
        chosen = self._sequences(example.messages, example, outcome)
        try:
            rejected = self._sequences(rejected_chat, example, outcome)
        except ChatTemplateError as error:
            raise type(error)(f"In the rejected chat: {error}") from error
        if len(chosen) > 1 or len(rejected) > 1:
            raise ChatTemplateError(
                "The template cannot show all of this pair's replies in one row, and a pair cannot be split. "
                "Use `--train-on last` to compare only the last replies."
            )
        return chosen[0], rejected[0]

    def _sequences(self, messages: list[Message], example: Example, outcome: Outcome) -> list[Row]:
        codec = codec_for(self.tok, None, example.tools)
        variables = self.variables | example.variables if example.variables else self.variables
        renderer = codec.renderer(self.options, variables, example.tools, example.documents)
        chat = [to_dict(message) for message in messages]
        ends = [message.index + 1 for message in messages if message.role == "assistant" and self.per_turn]
        rows = [codec.row(renderer, chat[:end], "last") for end in ends] or [codec.row(renderer, chat, self.train_on)]
        if not (rows := [row for row in rows if row.learned]):
            raise ChatTemplateError("The chat has nothing to learn: no assistant message, or only ones with weight 0.")
        return rows

    def _has_pair_columns(self, batch: Any) -> bool:
        names = () if isinstance(batch, list) else getattr(batch, "column_names", batch)
        return any(self.mapping.role_of(name) == "rejected" for name in names)
