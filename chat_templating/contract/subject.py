"""What is recorded, compared or audited: templates, with a tokenizer where there is one."""

import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from chat_templating.encoding import ChatCodec, codec_for, templates_of
from chat_templating.encoding.registry import encoder_for
from chat_templating.errors import ChatTemplateError, LimitError
from chat_templating.storage.copies import DEFAULT, exactly_by_name
from chat_templating.template import ChatTemplate, Rendering, TurnFormat
from chat_templating.template.chat_template import compile_template
from chat_templating.template.samples import PINNED_DATE, Chat, Message
from chat_templating.template.selection import select_template


@dataclass(frozen=True)
class Subject:
    name: str
    templates: dict[str, str]
    special_tokens: dict[str, str]
    tokenizer: Any = None
    date: datetime.date = PINNED_DATE

    @classmethod
    def of(cls, tokenizer: Any, name: str | None = None) -> "Subject":
        if not hasattr(tokenizer, "special_tokens_map"):
            raise ChatTemplateError(
                f"Expected a tokenizer, as from AutoChatTokenizer.from_pretrained, not a {type(tokenizer).__name__}."
            )
        templates = exactly_by_name(templates_of(tokenizer), "chat_template")
        name = name or os.fspath(tokenizer.name_or_path) or "the tokenizer"
        return cls(name, templates, dict(tokenizer.special_tokens_map), tokenizer)

    def with_template(self, source: str) -> "Subject":
        return replace(self, templates={DEFAULT: source})

    def template_for(self, tools: Any = None) -> ChatTemplate:
        return compile_template(select_template(self.templates, None, tools))

    @cached_property
    def codec(self) -> ChatCodec:
        return codec_for(self.tokenizer, self.template_for().source)

    @cached_property
    def fault(self) -> str | None:
        """Why there is no template to run, if so."""
        try:
            for source in [select_template(self.templates, None, None), *self.templates.values()]:
                codec_for(self.tokenizer, source)
        except ChatTemplateError as error:
            return str(error) if self.templates else "The tokenizer has no chat template."
        return None

    @cached_property
    def turn_format(self) -> TurnFormat:
        if self.tokenizer is None:
            return self.template_for().turn_format(**self.special_tokens)
        return self.codec.renderer().turn_format

    def trace(self, chat: Chat, allow_dropped: bool = False) -> Rendering:
        options = self._options(chat) | {"allow_dropped": allow_dropped}
        return self.template_for(chat.tools).trace(chat.messages, **options)

    def text(self, chat: Chat, allow_dropped: bool = False) -> str | None:
        """None where the template refuses the chat, fails on it or drops part of it."""
        options = self._options(chat) | {"allow_dropped": allow_dropped}
        return _attempt(self.template_for(chat.tools).render, chat.messages, **options)

    def raw_text(self, chat: Chat) -> str | None:
        """What a renderer that does not adapt messages gives, such as plain transformers."""
        return _attempt(self.template_for(chat.tools).render_raw, messages=chat.messages, **self._options(chat))

    def probe(self, *messages: Message, prompt: bool = False) -> str:
        """Whatever the template writes for these messages, which is nothing if it refuses them."""
        return self.text(Chat("", list(messages), prompt), allow_dropped=True) or ""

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

    def _options(self, chat: Chat) -> dict[str, Any]:
        return {
            **self.special_tokens,
            **chat.variables,
            "tools": chat.tools,
            "documents": chat.documents,
            "add_generation_prompt": chat.add_generation_prompt,
            "now": datetime.datetime.combine(self.date, datetime.time(12)),
        }


def _attempt(render: Any, /, *arguments: Any, **options: Any) -> str | None:
    try:
        return render(*arguments, **options)
    except LimitError:
        raise
    except ChatTemplateError:
        return None
