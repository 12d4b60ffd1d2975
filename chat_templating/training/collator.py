"""Raw rows with images or sound to a padded batch with labels."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import BoundChat, bind_chat, codec_for, options_for
from chat_templating.encoding.batching import IGNORED_LABEL
from chat_templating.errors import ChatTemplateError
from chat_templating.multimodal.adapter import adapter_for
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.results import inputs_of
from chat_templating.storage.holders import is_processor
from chat_templating.template.inputs import Inputs
from chat_templating.template.masks import check_train_on
from chat_templating.training import learnable
from chat_templating.training.labelling import with_thinking_on
from chat_templating.training.markup import MarkupReader, unlisted_tools
from chat_templating.training.media_columns import with_column_media
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.examples import numbered, read_example

if TYPE_CHECKING:
    from transformers import BatchFeature, ProcessorMixin


class ChatCollator:
    """A `data_collator` for `Trainer` and TRL, which takes rows in any shape that `prepare` reads.

    Media stand in the messages, or in columns such as `images`. Set `remove_unused_columns=False` for the trainer.

    Args:
        max_length: Longer rows lose their last turns or the end of their text, and never part of a medium.
        media_folder: The folder that the rows' relative paths start from.
        processor_kwargs: For the processor's own call, such as a size for images.
        variables: The template's variables. The other options are those of `prepare`.
    """

    def __init__(
        self,
        processor: "ProcessorMixin",
        *,
        max_length: int | None = None,
        train_on: str = "assistant",
        pad_to_multiple_of: int | None = None,
        media_folder: str | os.PathLike[str] | None = None,
        processor_kwargs: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
        allow_dropped: bool | None = None,
        rearrange: bool | None = None,
        keep_history: bool = False,
        columns: Mapping[str, str] | None = None,
        roles: Mapping[str, str] | None = None,
        drop_columns: Iterable[str] = (),
    ) -> None:
        from chat_templating.processor import with_processor_mixin

        if not is_processor(processor):
            raise ChatTemplateError(
                f"ChatCollator takes a processor, not a {type(processor).__name__}. For text alone, use `prepare`."
            )
        check_train_on(train_on)
        self.processor = with_processor_mixin(processor)
        tokenizer = adapter_for(self.processor).tokenizer
        options = options_for(tokenizer, allow_dropped=allow_dropped, rearrange=rearrange, keep_history=keep_history)
        self._options = options.completing_replies()
        self._variables, self._mapping = dict(variables or {}), RowMapping(columns, roles, drop_columns)
        self._folder = None if media_folder is None else Path(media_folder)
        # Not every model counts positions from its mask, so rows start at the first position.
        shape = {"padding": True, "padding_side": "right", "pad_to_multiple_of": pad_to_multiple_of}
        shape |= {"truncation": max_length is not None, "max_length": max_length}
        self._call = CallOptions.of(
            shape | dict(processor_kwargs or {}), "pt", is_batch=True, return_labels=True, train_on=train_on
        )
        # A missing template or a misspelt variable is raised now, and not blamed on a row.
        codec_for(tokenizer).renderer(self._options, self._variables)

    def __call__(self, rows: Sequence[Any]) -> "BatchFeature":
        adapter, chats = adapter_for(self.processor), {}
        for index, row in enumerate(rows):
            try:
                if (chat := self._chat_of(adapter.tokenizer, row)) is not None:
                    chats[index] = chat
            except ChatTemplateError as error:
                raise type(error)(f"In conversation[{index}]: {error}") from error
        if not chats:
            raise ChatTemplateError("No row of this batch is to be trained on. Filter such rows out of the data set.")
        batch = inputs_of(adapter, list(chats.values()), self._call)
        for index, labels in zip(chats, batch["labels"], strict=True):
            if (labels == IGNORED_LABEL).all():
                raise ChatTemplateError(
                    f"In conversation[{index}]: there is nothing to learn: no reply, or only ones with weight 0."
                )
        return batch

    def _chat_of(self, tokenizer: Any, row: Any) -> BoundChat | None:
        """None for a row that is marked as not to be trained on."""
        if isinstance(row, Mapping) and not row:
            raise ChatTemplateError("The row is empty. Pass remove_unused_columns=False to the trainer.")
        if isinstance(row, Mapping) and "input_ids" in row:
            raise ChatTemplateError(
                'The row is tokenized already. With TRL, pass dataset_kwargs={"skip_prepare_dataset": True}.'
            )
        names = codec_for(tokenizer).template.profile.names
        example = read_example(row, self._mapping, keeps=names, learn_prompt=self._call.train_on == "all")
        if example is None:
            return None
        if example.rejected:
            raise ChatTemplateError("The row is a preference pair, and ChatCollator makes rows of one chat each.")
        tools = example.tools and (unlisted_tools(example.tools, example.messages) or None)
        variables = self._variables | example.variables
        profile = codec_for(tokenizer, None, tools).renderer(self._options, variables, tools, example.documents).profile
        learnable.check_turns(example.messages, profile)
        markup = MarkupReader(profile, lambda text: tokenizer.parse_response(text, prefix=""), set())
        messages = with_column_media(markup.read(example.messages), example.media, self._folder)
        if any(map(learnable.has_reasoning_to_learn, messages)):
            variables = with_thinking_on(variables, profile)
        inputs = Inputs(numbered(messages), self._options, variables, tools, example.documents)
        return bind_chat(tokenizer, None, inputs)
