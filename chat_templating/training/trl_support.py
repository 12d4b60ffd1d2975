"""Letting TRL's `assistant_only_loss` use a template that has no generation tags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chat_templating.errors import ChatTemplateError

# Jinja drops a comment together with the line break after it, so the template renders as before.
_NOTICE = "{# This tokenizer finds the assistant's tokens without {% generation %} tags. #}\n"


@contextmanager
def masks_for_trl(tok: Any) -> Iterator[None]:
    """Construct `SFTTrainer` in this block to use `assistant_only_loss=True` with the template as it is.

    The trainer's constructor searches the template's text for a generation tag. Without one it raises, or swaps in a
    patched copy of a template that it knows. In this block the template starts with a comment that names the tag, so
    TRL goes on to ask the tokenizer for masks. The comment is gone afterwards, and so is never saved.

    In the block a chat's last reply also gets the reasoning and the stop token that its template leaves out.
    `tok` is a tokenizer or a processor.
    """
    if not hasattr(tok, "completes_replies"):
        raise ChatTemplateError(
            "A plain tokenizer or processor gives empty masks on such a template. Use `wrap(tokenizer)`."
        )
    original = tok.chat_template
    if isinstance(original, dict):
        announced: Any = {name: _NOTICE + source for name, source in original.items()}
    else:
        announced = _NOTICE + tok.get_chat_template()
    completed_before = tok.completes_replies
    tok.chat_template, tok.completes_replies = announced, True
    try:
        yield
    finally:
        tok.completes_replies = completed_before
        # The trainer's `chat_template_path` option sets another template, which must stay.
        if tok.chat_template is announced:
            tok.chat_template = original
