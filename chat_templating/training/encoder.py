"""Rows of a data set to ids and labels: the one function behind `prepare`, `datasets.map` and Ray Data."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import codec_for, options_for
from chat_templating.errors import ChatTemplateError
from chat_templating.template.masks import check_train_on
from chat_templating.template.profile.probes import ANSWER, QUESTION, SYSTEM, TOOL
from chat_templating.template.renderer import Renderer
from chat_templating.training.labelling import Labeller
from chat_templating.training.lengths import LengthLimit
from chat_templating.training.readers.arrow_rows import is_arrow, rows_of
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.examples import read_example
from chat_templating.training.readers.row import notes_beside, value_at
from chat_templating.training.table import COLUMNS, PAIR_WIDTH, SINGLE_WIDTH, Outcome, Table
from chat_templating.training.usual_rows import as_plain_chat, plain_chat_in, usual_columns

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_TOOL_KEYS = ("tools", "functions")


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
        from chat_templating.tokenizer import ChatTemplateMixin
        from chat_templating.wrapping import wrap

        check_train_on(train_on)
        if per_turn and train_on != "assistant":
            raise ChatTemplateError(f"One row per turn learns each reply once, so `train_on` cannot be {train_on!r}.")
        self.mapping = RowMapping(columns, roles, drop_columns, keep)
        if taken := set(self.mapping.keep).intersection(COLUMNS):
            raise ChatTemplateError(f"`{min(taken)}` cannot be kept: the output has a column of that name.")
        self.tok = tok if isinstance(tok, ChatTemplateMixin) else wrap(tok)
        self.limit = LengthLimit(max_length, too_long, self.tok.truncation_side)
        options = options_for(self.tok, allow_dropped=allow_dropped or None, rearrange=rearrange, now=now)
        options = options.completing_replies()
        self.labeller = Labeller(self.tok, options, dict(variables or {}), train_on, per_turn, inline_reasoning)
        # A missing template or a misspelt variable is raised now, and not blamed on every row.
        renderer = codec_for(self.tok).renderer(options, self.labeller.variables)
        # Rows with tools may get another of the tokenizer's templates.
        names = renderer.profile.names | codec_for(self.tok, None, [TOOL]).template.profile.names
        # Most templates mention `tools`, but few look for them on a message.
        names -= {key for key in names.intersection(_TOOL_KEYS) if not _writes_key_of_system(renderer, key)}
        # In a fixed order, since `datasets` finds its cache by a hash of this object.
        self._keeps = dict.fromkeys(sorted(names))
        self._usual_columns = () if columns or roles else usual_columns(self.mapping, names)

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
        if not self._add_as_it_is(row, outcome):
            is_all = self.labeller.train_on == "all"
            example = read_example(row, self.mapping, keeps=self._keeps, learn_prompt=is_all, from_arrow=from_arrow)
            if example is None:
                outcome.counted.add("rows_left_out")
                return outcome
            chat = as_plain_chat(example, self._keeps)
            usual = chat and self.labeller.usual_row(chat, outcome)
            outcome.rows = [usual] if usual else self.labeller.rows(example, outcome)
            outcome.passed_over = example.passed_over
        if self.mapping.keep:
            outcome.kept = tuple(value_at(row, name) for name in self.mapping.keep)
        if len(outcome.rows) > 1:
            outcome.counted.add("rows_split")
        self.limit.apply(outcome)
        return outcome

    def _add_as_it_is(self, row: Any, outcome: Outcome) -> bool:
        """The quick lane, for a chat of plain text whose row's other columns, if any, are only notes."""
        if type(row) is not dict:
            return False
        for column in self._usual_columns:
            if chat := plain_chat_in(row, column):
                break
        else:
            return False
        if chat[-1]["role"] != "assistant":
            return False  # Another column may be meant to hold the reply.
        notes = () if len(row) == 1 else notes_beside(column, row, self.mapping)
        if notes is None or (usual := self.labeller.usual_row(chat, outcome)) is None:
            return False
        outcome.rows, outcome.passed_over = [usual], notes
        return True

    def _has_pair_columns(self, batch: Any) -> bool:
        names = () if isinstance(batch, list) else getattr(batch, "column_names", batch)
        return any(self.mapping.role_of(name) == "rejected" for name in names)


def _writes_key_of_system(renderer: Renderer, key: str) -> bool:
    marker = "a_tool_on_the_message"
    turns = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}]
    system = {"role": "system", "content": SYSTEM, key: f'[{{"name": "{marker}"}}]'}
    try:
        return marker in renderer.trace([system, *turns]).text
    except ChatTemplateError:
        return False
