"""Sparing a SentencePiece-style vocabulary its first step, which writes each space as "▁".

With spaces in the vocabulary instead, the ids are the same, and fastokens takes up to a third less time: it has no copy
of the text to make, and it finds the ends of words, which it cannot tell from the first byte of a "▁".
"""

from dataclasses import replace

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.encoding.agreement import Plan, spaces_to
from chat_templating.encoding.pipeline import Step

_MARK = "▁"
_MARKS_TO_SPACES: Step = {"type": "Replace", "pattern": {"String": _MARK}, "content": " "}


def with_plain_spaces(plan: Plan, added: AddedTokens, serialized_model: bytes) -> tuple[Plan, bytes]:
    """The plan and the model with a space for each mark, or as they are where that could change an id."""
    marks_spaces = spaces_to(_MARK)
    if plan.pre_tokenizers or marks_spaces not in plan.normalizers:
        return plan, serialized_model
    # These would find white space where they saw none before.
    strips = any(token.normalized and (token.lstrip or token.rstrip) for token in added.by_id.values())
    writes_spaces = any(" " in (step.get("prepend"), step.get("content")) for step in plan.normalizers)
    if strips or writes_spaces or b" " in serialized_model or f'"{_MARK}":'.encode() not in serialized_model:
        return plan, serialized_model
    normalizers = [_MARKS_TO_SPACES if step == marks_spaces else _respelled(step) for step in plan.normalizers]
    return replace(plan, normalizers=normalizers), serialized_model.replace(_MARK.encode(), b" ")


def _respelled(step: Step) -> Step:
    return {
        key: _respelled(value) if isinstance(value, dict) else value.replace(_MARK, " ") for key, value in step.items()
    }
