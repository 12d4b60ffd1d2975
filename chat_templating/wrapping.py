"""`wrap`, for a tokenizer or a processor. Only a processor makes it import what processors need, which is slow."""

from typing import TYPE_CHECKING, Any

from transformers import PreTrainedTokenizerBase

from chat_templating.errors import ChatTemplateError
from chat_templating.tokenizer import wrap_tokenizer

if TYPE_CHECKING:
    from chat_templating.multimodal.sources import MediaSetting


def wrap(
    tokenizer: Any,
    allow_dropped: bool | None = None,
    *,
    sanitize_control_tokens: bool | None = None,
    rearrange: bool | None = None,
    locked: bool | None = None,
    media_sources: "MediaSetting" = None,
) -> Any:
    """A copy of a transformers tokenizer or processor that has the mixin.

    Args:
        allow_dropped: The default of `apply_chat_template`'s argument, as are the next two.
        sanitize_control_tokens: False lets control tokens in messages act as tokens.
        rearrange: False leaves the turns as they are.
        locked: For a server. A call cannot switch a check off or set a special token, and its variables are escaped.
        media_sources: Where a processor may read media from: "data", or a `MediaSources`.
    """
    settings: dict[str, Any] = {"allow_dropped": allow_dropped, "sanitize_control_tokens": sanitize_control_tokens}
    settings |= {"rearrange": rearrange, "locked": locked}
    if isinstance(tokenizer, PreTrainedTokenizerBase):
        return wrap_tokenizer(tokenizer, settings)
    if not hasattr(tokenizer, "apply_chat_template"):
        raise ChatTemplateError(
            f"wrap takes a transformers tokenizer or processor, not a {type(tokenizer).__name__}. "
            "For a name or a folder, use AutoChatTokenizer.from_pretrained or AutoChatProcessor.from_pretrained."
        )
    from chat_templating.processor import wrap_processor

    return wrap_processor(tokenizer, settings, media_sources)
