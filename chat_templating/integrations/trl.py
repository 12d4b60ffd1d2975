"""For `assistant_only_loss`, TRL's `SFTTrainer` swaps in a template with generation tags, or else raises."""

import functools
from collections.abc import Callable
from typing import Any


def keeping_our_template(get_training_chat_template: Callable[..., str | None]) -> Callable[..., str | None]:
    """TRL's function, which then leaves the masks to our tokenizers and processors, as in `masks_for_trl`."""

    @functools.wraps(get_training_chat_template)
    def get_template(processing_class: Any, *args: Any, **options: Any) -> str | None:
        from chat_templating.tokenizer import ChatTemplateMixin

        tokenizer = getattr(processing_class, "tokenizer", processing_class)
        if not (isinstance(tokenizer, ChatTemplateMixin) and hasattr(processing_class, "completes_replies")):
            return get_training_chat_template(processing_class, *args, **options)
        processing_class.completes_replies = True
        return None

    return get_template
