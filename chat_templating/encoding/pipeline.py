"""What a `tokenizers` backend does to a text before its model sees it, as the steps of `tokenizer.json`."""

import json
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from tokenizers import Tokenizer
from tokenizers.normalizers import Normalizer
from tokenizers.pre_tokenizers import PreTokenizer
from tokenizers.processors import PostProcessor

from chat_templating.encoding.added_tokens import AddedTokens

Step = dict[str, Any]


def steps_of(stage: Normalizer | PreTokenizer | None) -> list[Step]:
    """In order, with sequences unpacked."""
    if stage is None:
        return []
    state = state_of(stage)
    return [{"type": "Custom"}] if state is None else list(_unpacked(json.loads(state)))


def state_of(stage: Normalizer | PreTokenizer | PostProcessor) -> bytes | None:
    """As JSON. None for a step that is written in Python."""
    try:
        return stage.__getstate__()
    except Exception:  # `tokenizers` raises the bare class.
        return None


def _unpacked(step: Step) -> Iterator[Step]:
    if step["type"] != "Sequence":
        yield step
        return
    for inner in step.get("normalizers") or step.get("pretokenizers") or ():
        yield from _unpacked(inner)


def lookalike_screen(backend: Tokenizer, added: AddedTokens) -> Callable[[str], bool] | None:
    """A test for texts in which these steps might make a marker of other characters. None if they never can.

    A marker can come of changed text if it is matched after normalizing, or is also an entry of the model.
    """
    exposed = "".join(
        token.content
        for token in map(added.by_id.__getitem__, added.marker_ids)
        if token.normalized or backend.model.token_to_id(token.content) is not None
    )
    if not exposed:
        return None
    normalizers = steps_of(backend.normalizer)
    for step in [*normalizers, *steps_of(backend.pre_tokenizer)]:
        match step:
            case (
                {"type": "Replace", "content": written}
                | {"type": "Prepend", "prepend": written}
                | {"type": "Metaspace", "replacement": written}
            ):
                if not written or not set(written).isdisjoint(exposed):
                    return _any_text
            case {"type": "NFC"}:
                pass
            case _ if step in normalizers:
                return _any_text
    return _is_not_composed if {"type": "NFC"} in normalizers else None


def _any_text(text: str) -> bool:
    return True


def _is_not_composed(text: str) -> bool:
    return not unicodedata.is_normalized("NFC", text)
