"""A tokenizer's own defaults for a call's options, and what a locked one refuses."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError
from chat_templating.template.options import DEFAULT_OPTIONS, RenderOptions

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# The settings that loading and `wrap` take.
SETTINGS = ("allow_dropped", "sanitize_control_tokens", "rearrange", "locked")
# transformers has an attribute of that name, whose default is False, so ours is kept under another.
SANITIZES = "_sanitizes_control_tokens"
_PROMPT_OPTIONS = RenderOptions(add_generation_prompt=True)


def options_for(
    tokenizer: "PreTrainedTokenizerBase",
    *,
    add_generation_prompt: bool = False,
    continue_final_message: bool | str = False,
    allow_dropped: bool | None = None,
    sanitize_control_tokens: bool | None = None,
    rearrange: bool | None = None,
    keep_history: bool = False,
    now: datetime | None = None,
) -> RenderOptions:
    """The options of one call. Those that are None are the tokenizer's."""
    drops, sanitizes = getattr(tokenizer, "allow_dropped", False), getattr(tokenizer, SANITIZES, True)
    locked = getattr(tokenizer, "locked", False)
    if allow_dropped is not None:
        allow_dropped = _as_flag("allow_dropped", allow_dropped)
        if locked and allow_dropped and not drops:
            raise _locked("allow_dropped=True")
        drops = allow_dropped
    if sanitize_control_tokens is not None:
        sanitize_control_tokens = _as_flag("sanitize_control_tokens", sanitize_control_tokens)
        if locked and sanitizes and not sanitize_control_tokens:
            raise _locked("sanitize_control_tokens=False")
        sanitizes = sanitize_control_tokens
    rearranges = getattr(tokenizer, "rearrange", True) if rearrange is None else _as_flag("rearrange", rearrange)
    is_usual = sanitizes and rearranges and not (drops or locked or keep_history) and now is None
    if is_usual and continue_final_message is False and type(add_generation_prompt) is bool:
        # Making the options takes a tenth as long as rendering a short chat.
        return _PROMPT_OPTIONS if add_generation_prompt else DEFAULT_OPTIONS
    return RenderOptions(
        add_generation_prompt=add_generation_prompt,
        continue_final_message=continue_final_message,
        allow_dropped=drops,
        sanitize_control_tokens=sanitizes,
        rearrange=rearranges,
        locked=locked,
        keep_history=keep_history and _as_flag("keep_history", keep_history),
        now=now,
    )


def for_learning(tokenizer: "PreTrainedTokenizerBase", options: RenderOptions, returns_dict: bool) -> RenderOptions:
    """The options of a call that asks for masks or labels."""
    if not returns_dict:
        raise ChatTemplateError(
            "return_assistant_tokens_mask and return_labels need tokenize=True and return_dict=True."
        )
    return options.completing_replies() if tokenizer.completes_replies else options


def configure(tokenizer: "PreTrainedTokenizerBase", settings: dict[str, Any]) -> None:
    """Set those of `SETTINGS` that are given and not None."""
    for name, value in settings.items():
        if value is not None:
            setattr(tokenizer, name, _as_flag(name, value))


def _as_flag(name: str, value: Any) -> bool:
    """As text, "false" would count as true."""
    if isinstance(value, (str, list, dict)) or value not in (True, False):
        raise ChatTemplateError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _locked(argument: str) -> ChatTemplateError:
    return ChatTemplateError(f"This tokenizer is locked, so a call cannot switch a check off with {argument}.")
