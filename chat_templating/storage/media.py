"""Finding the media that a checkpoint's template writes and its replacement would not."""

from collections.abc import Iterable
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import MEDIA
from chat_templating.template.selection import DEFAULT, Templates


def lost_media(present: Iterable[Templates], new: Templates, special_tokens: dict[str, str]) -> list[str]:
    """The kinds of part, such as "image", that one of the `present` copies takes and `new` does not."""
    # A named template that goes away leaves its work to the default one.
    pairs = {(source, new.get(name, new.get(DEFAULT))) for copy in present for name, source in copy.items()}
    return [
        medium
        for medium in MEDIA
        if any(
            before != after and _writes(before, medium, special_tokens) and not _writes(after, medium, special_tokens)
            for before, after in pairs
        )
    ]


def _writes(source: str | None, medium: str, special_tokens: dict[str, Any]) -> bool:
    """Rendering refuses a part that the template has no place for."""
    from chat_templating.template.chat_template import compile_template

    if source is None:
        return False
    # As transformers spells it, and as OpenAI does.
    parts = [{"type": medium}, {"type": f"{medium}_url", f"{medium}_url": {"url": "data:,"}}]
    for part in parts:
        messages = [{"role": "user", "content": [part, {"type": "text", "text": "What is this?"}]}]
        try:
            compile_template(source).render(messages, add_generation_prompt=True, rearrange=False, **special_tokens)
        except ChatTemplateError:
            continue
        return True
    return False
