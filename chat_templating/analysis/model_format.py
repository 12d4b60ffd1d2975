"""What is recorded, compared or audited: a model's templates, with its tokenizer where there is one."""

import datetime
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import ChatCodec, codec_for, templates_of
from chat_templating.encoding.registry import encoder_for
from chat_templating.encoding.stops import stop_token_ids
from chat_templating.errors import ChatTemplateError, LimitError
from chat_templating.messages import Json
from chat_templating.storage.holders import is_processor
from chat_templating.template import ChatTemplate, Rendering, TurnFormat
from chat_templating.template.chat_template import compile_template
from chat_templating.template.renderer import Renderer
from chat_templating.template.samples import PINNED_DATE, SampleChat
from chat_templating.template.selection import DEFAULT, Templates, named_templates, select_template

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, ProcessorMixin


@dataclass(frozen=True)
class ModelFormat:
    """It shows the templates themselves: unless asked, no chat is rearranged and no control token is escaped."""

    name: str
    templates: Templates
    special_tokens: dict[str, str]
    tokenizer: "PreTrainedTokenizerBase | None" = None
    date: datetime.date = PINNED_DATE
    # Of a multimodal model. `tokenizer` then has the processor's templates.
    processor: "ProcessorMixin | None" = None

    @classmethod
    def of(cls, tokenizer: "PreTrainedTokenizerBase", name: str | None = None) -> "ModelFormat":
        """Of a tokenizer, or of a processor."""
        if is_processor(tokenizer):
            from chat_templating.multimodal.adapter import adapter_for
            from chat_templating.processor import with_processor_mixin

            processor = with_processor_mixin(tokenizer)
            return replace(cls.of(adapter_for(processor).tokenizer, name), processor=processor)
        if not hasattr(tokenizer, "special_tokens_map"):
            raise ChatTemplateError(
                f"Expected a tokenizer, as from AutoChatTokenizer.from_pretrained, not a {type(tokenizer).__name__}."
            )
        templates = named_templates(templates_of(tokenizer), "chat_template")
        name = name or os.fspath(tokenizer.name_or_path) or "the tokenizer"
        return cls(name, templates, dict(tokenizer.special_tokens_map), tokenizer)

    def with_template(self, source: str) -> "ModelFormat":
        return replace(self, templates={DEFAULT: source})

    def template_for(self, tools: list[Json] | None = None) -> ChatTemplate:
        return compile_template(select_template(self.templates, None, tools))

    def require_valid_templates(self, where: Callable[[str], str]) -> None:
        """Raise for the first template that does not compile. `where` gives the place of the one with a name."""
        for name, source in self.templates.items():
            try:
                compile_template(source)
            except ChatTemplateError as error:
                raise type(error)(f"{where(name)}: {error}") from None

    def name_of_template(self, name: str) -> str:
        return self.name if name == DEFAULT else f"{self.name}, template {name!r}"

    @cached_property
    def fault(self) -> str | None:
        """Why there is no template to run, if so."""
        try:
            self.require_valid_templates(self.name_of_template)
            self.renderer()
        except ChatTemplateError as error:
            return str(error) if self.templates else "The tokenizer has no chat template."
        return None

    @cached_property
    def codec(self) -> ChatCodec:
        return codec_for(self.tokenizer, self.template_for().source)

    @cached_property
    def stop_token_ids(self) -> list[int]:
        return stop_token_ids(self.tokenizer, self.codec)

    def renderer(self, tools: list[Json] | None = None) -> Renderer:
        """The default template's, under default options."""
        if self.tokenizer is None:
            return self.template_for().renderer(tools, **self.special_tokens)
        return self.codec.renderer(tools=tools)

    @cached_property
    def turn_format(self) -> TurnFormat:
        return self.renderer().turn_format

    def trace(self, chat: SampleChat, *, allow_dropped: bool = False, rearrange: bool = False) -> Rendering:
        template = self.template_for(chat.tools)
        return template.trace(
            **self._inputs(chat), allow_dropped=allow_dropped, rearrange=rearrange, sanitize_control_tokens=False
        )

    def text(self, chat: SampleChat, *, allow_dropped: bool = False) -> str | None:
        """None where the template refuses the chat, fails on it or drops part of it."""
        options = {"allow_dropped": allow_dropped, "rearrange": False, "sanitize_control_tokens": False}
        return _unless_refused(self.template_for(chat.tools).render, self._inputs(chat) | options)

    def raw_text(self, chat: SampleChat) -> str | None:
        """What a renderer that does not adapt messages gives, such as plain transformers."""
        return _unless_refused(self.template_for(chat.tools).render_raw, self._inputs(chat))

    def probe(self, *messages: Json, prompt: bool = False) -> str:
        """Whatever the template writes for these messages, which is nothing if it refuses them."""
        return self.text(SampleChat("", list(messages), prompt), allow_dropped=True) or ""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """By the tokenizer's own backend: a few short texts do not repay the second that the fast encoder needs."""
        encoder = encoder_for(self.tokenizer)
        return [encoder.encode(text) if (found := encoder.encoding(text)) is None else found.ids for text in texts]

    def is_one_token(self, text: str) -> bool:
        encoder = encoder_for(self.tokenizer)
        return text in encoder.added.ids or len(encoder.encode(text, continues=True)) == 1

    def control_tokens_in(self, texts: Sequence[str]) -> dict[str, int]:
        """Vocabularies reserve thousands of control tokens, of which a format uses a few."""
        written = "\0".join(texts)
        tokens: dict[str, int] = {}
        for source in self.templates.values():
            tokens |= codec_for(self.tokenizer, source).control_tokens
        return dict(sorted((item for item in tokens.items() if item[0] in written), key=lambda item: item[1]))

    @property
    def noon(self) -> datetime.datetime:
        return datetime.datetime.combine(self.date, datetime.time(12))

    def _inputs(self, chat: SampleChat) -> dict[str, Any]:
        return self.special_tokens | chat.arguments() | {"now": self.noon}


def _unless_refused(render: Callable[..., str], arguments: dict[str, Any]) -> str | None:
    try:
        return render(**arguments)
    except LimitError:
        raise
    except ChatTemplateError:
        return None
