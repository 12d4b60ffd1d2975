"""The token ids on which generation stops."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from chat_templating.encoding.checkpoint_stops import checkpoint_stop_ids
from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.registry import codec_for, templates_of
from chat_templating.errors import ChatTemplateError
from chat_templating.template.profile.stops import stop_texts
from chat_templating.template.selection import named_templates

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_of_templates: WeakKeyDictionary[ChatCodec, list[int]] = WeakKeyDictionary()


def stop_token_ids(tok: "PreTrainedTokenizerBase", codec: ChatCodec) -> list[int]:
    """Each token after which the model yields: by its templates, as EOS, or by its checkpoint's own list.

    The end of an ordinary turn comes first. Only the first call for a template runs probes.
    """
    ids = [*template_stop_ids(codec)]
    templates = templates_of(tok)
    sources = [] if isinstance(templates, str) else named_templates(templates, "chat_template").values()
    if codec.template.source in sources:
        for source in sources:
            # No model generates from a template that does not compile.
            with suppress(ChatTemplateError):
                ids += template_stop_ids(codec_for(tok, source))
    return list(dict.fromkeys([*ids, *checkpoint_stop_ids(tok)]))


def template_stop_ids(codec: ChatCodec) -> list[int]:
    """The stops in any branch of one template, and EOS."""
    if codec not in _of_templates:
        texts = stop_texts(codec.template.program, codec.renderer().profile, codec.special_tokens, codec.control_tokens)
        _of_templates[codec] = _with_eos(codec, texts)
    return _of_templates[codec]


def usual_stop_ids(codec: ChatCodec) -> list[int]:
    """The stops of one template when none of its variables is set, and EOS."""
    return _with_eos(codec, codec.renderer().turn_format.stops)


def _with_eos(codec: ChatCodec, texts: Iterable[str]) -> list[int]:
    found = (_single_id(codec, text) for text in [*texts, codec.special_tokens.get("eos_token")] if text)
    return list(dict.fromkeys(token_id for token_id in found if token_id is not None))


def _single_id(codec: ChatCodec, text: str) -> int | None:
    """A marker may be an ordinary entry of the vocabulary. A word or a punctuation mark would stop any reply."""
    if text in codec.encoder.added.ids:
        return codec.encoder.added.ids[text]
    ids = codec.encoder.encode(text, continues=True)
    is_marker = len(text.strip()) > 1 and not text.strip().isalnum()
    return ids[0] if is_marker and len(ids) == 1 and codec.encoder.token(ids[0]) == text else None
