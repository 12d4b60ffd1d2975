"""Deriving a contract's terms from a tokenizer."""

from collections.abc import Sequence
from typing import Any

from chat_templating.contract import origin
from chat_templating.contract.roles import RolePatterns
from chat_templating.contract.schema import FORMAT_VERSION, Terms
from chat_templating.contract.subject import Subject
from chat_templating.errors import ChatTemplateError
from chat_templating.storage.copies import DEFAULT
from chat_templating.template.samples import FIXED_CHATS, QUESTION


def record(subject: Subject) -> Terms:
    tokenizer, conversations = subject.tokenizer, _conversations(subject)
    revision = origin.requested_revision(tokenizer)
    return Terms.model_validate(
        {
            "format_version": FORMAT_VERSION,
            "model_id": str(tokenizer.name_or_path) or None,
            **({"requested_revision": revision} if revision else {}),
            "tokenizer_revision": origin.revision_of(tokenizer),
            "roles": RolePatterns(subject).patterns,
            "special_tokens": {name: subject.special_tokens.get(f"{name}_token") for name in ("bos", "eos")},
            "control_tokens": control_tokens(subject, [conversation["text"] for conversation in conversations]),
            "stop_token_ids": subject.codec.stop_token_ids,
            "add_generation_prompt_on_inference": True,
            "add_generation_prompt_on_training": False,
            "generation_prompt_has_effect": generation_prompt_has_effect(subject),
            "continue_final_message": "prefill-only",
            "chat_template_source": template_source(tokenizer),
            "chat_template_text": subject.templates[DEFAULT],
            "named_templates": {name: source for name, source in subject.templates.items() if name != DEFAULT},
            "date": subject.date,
            "conversations": conversations,
            "libraries": origin.library_versions(),
        }
    )


def control_tokens(subject: Subject, texts: Sequence[str]) -> dict[str, int]:
    """Those that the conversations or the templates hold, and BOS and EOS."""
    named = [subject.special_tokens.get(name) or "" for name in ("bos_token", "eos_token")]
    return subject.control_tokens_in([*texts, *subject.templates.values(), *named])


def generation_prompt_has_effect(subject: Subject) -> bool:
    return subject.probe(QUESTION, prompt=True) != subject.probe(QUESTION)


def template_source(tokenizer: Any) -> str:
    return "tokenizer.chat_template" if tokenizer.chat_template else "tokenizer.default_chat_template"


def _conversations(subject: Subject) -> list[dict[str, Any]]:
    """The fixed conversations that the template renders whole."""
    rendered = [(chat, text) for chat in FIXED_CHATS if (text := subject.text(chat)) is not None]
    if not rendered:
        try:
            subject.trace(FIXED_CHATS[0])
        except ChatTemplateError as error:
            raise ChatTemplateError(f"The template of {subject.name} renders no plain conversation. {error}") from None
    return [
        {
            "name": chat.name,
            "messages": chat.messages,
            **({"tools": chat.tools} if chat.tools else {}),
            "add_generation_prompt": chat.add_generation_prompt,
            "text": text,
            "ids": ids,
        }
        for (chat, text), ids in zip(rendered, subject.encode([text for _, text in rendered]), strict=True)
    ]
