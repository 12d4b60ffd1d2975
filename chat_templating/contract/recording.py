"""Deriving a contract's terms from a tokenizer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.role_patterns import RolePatterns
from chat_templating.contract import origin
from chat_templating.contract.schema import FORMAT_VERSION, Terms
from chat_templating.errors import ChatTemplateError
from chat_templating.template.samples import FIXED_CHATS, QUESTION
from chat_templating.template.selection import DEFAULT

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def record(tokenizer: "PreTrainedTokenizerBase") -> Terms:
    model_format = ModelFormat.of(tokenizer)
    conversations, processor, tokenizer = _conversations(model_format), model_format.processor, model_format.tokenizer
    media = {}
    if processor is not None:
        from chat_templating.contract.media import record_media

        media = {"media": record_media(model_format)}
    return Terms.model_validate(
        {
            "format_version": FORMAT_VERSION,
            "model_id": str(tokenizer.name_or_path) or None,
            **origin.place_in_repo(tokenizer),
            "tokenizer_revision": origin.revision_of(tokenizer),
            "roles": RolePatterns(model_format).patterns,
            "special_tokens": {name: model_format.special_tokens.get(f"{name}_token") for name in ("bos", "eos")},
            "control_tokens": control_tokens(model_format, [conversation["text"] for conversation in conversations]),
            "stop_token_ids": model_format.stop_token_ids,
            "add_generation_prompt_on_inference": True,
            "add_generation_prompt_on_training": False,
            "generation_prompt_has_effect": generation_prompt_has_effect(model_format),
            "continue_final_message": "prefill-only",
            "chat_template_source": template_source(tokenizer),
            "chat_template_text": model_format.templates[DEFAULT],
            "named_templates": {name: source for name, source in model_format.templates.items() if name != DEFAULT},
            "date": model_format.date,
            "conversations": conversations,
            **media,
            "libraries": origin.library_versions(),
        }
    )


def control_tokens(model_format: ModelFormat, texts: Sequence[str]) -> dict[str, int]:
    """Those that the conversations or the templates hold, and BOS and EOS."""
    named = [model_format.special_tokens.get(name) or "" for name in ("bos_token", "eos_token")]
    return model_format.control_tokens_in([*texts, *model_format.templates.values(), *named])


def generation_prompt_has_effect(model_format: ModelFormat) -> bool:
    return model_format.probe(QUESTION, prompt=True) != model_format.probe(QUESTION)


def template_source(tokenizer: "PreTrainedTokenizerBase") -> str:
    return "tokenizer.chat_template" if tokenizer.chat_template else "tokenizer.default_chat_template"


def _conversations(model_format: ModelFormat) -> list[dict[str, Any]]:
    """The fixed conversations that the template renders whole."""
    rendered = [(chat, text) for chat in FIXED_CHATS if (text := model_format.text(chat)) is not None]
    if not rendered:
        try:
            model_format.trace(FIXED_CHATS[0])
        except ChatTemplateError as error:
            raise ChatTemplateError(
                f"The template of {model_format.name} renders no plain conversation. {error}"
            ) from None
    return [
        {
            "name": chat.name,
            "messages": chat.messages,
            **({"tools": chat.tools} if chat.tools else {}),
            "add_generation_prompt": chat.add_generation_prompt,
            "text": text,
            "ids": ids,
        }
        for (chat, text), ids in zip(rendered, model_format.encode([text for _, text in rendered]), strict=True)
    ]
