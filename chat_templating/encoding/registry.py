"""Which codec serves a tokenizer now. The caches are kept here, so that tokenizers pickle and hash as they did."""

import warnings
import weakref
from copy import copy
from typing import TYPE_CHECKING, Any

from chat_templating.compat import BACKEND_KEY, SPECIAL_TOKENS_KEY
from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.encoder import Encoder
from chat_templating.encoding.overrides import classes_defining, encodes_its_own_way
from chat_templating.encoding.pipeline import state_of
from chat_templating.encoding.python_encoder import PythonEncoder
from chat_templating.encoding.rust_encoder import RustEncoder
from chat_templating.template.chat_template import compile_template
from chat_templating.template.selection import select_template

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_MAX_CODECS = 32


class _Vocabulary:
    """A tokenizer's encoder and codecs, with what is needed to see quickly that they still hold."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", previous: "_Vocabulary | None") -> None:
        self.held = vars(tokenizer).get(BACKEND_KEY)
        self.backend = backend = self.held if tokenizer.is_fast else None
        self.special_tokens = dict(vars(tokenizer)[SPECIAL_TOKENS_KEY])
        # A copy, so that a change in place is noticed.
        self.declared = copy(vars(tokenizer).get("chat_control_tokens"))
        steps = () if backend is None else (backend.normalizer, backend.pre_tokenizer, backend.post_processor)
        # A step that cannot be serialized may have changed, so it equals nothing.
        states = [None if step is None else state_of(step) or object() for step in steps]
        self.contents = (backend, tokenizer.added_tokens_decoder.copy(), states)
        self.encoder: Encoder
        self.codecs: dict[str, ChatCodec] = {}
        if previous is not None and previous.contents == self.contents:
            self.encoder = previous.encoder
            if (previous.special_tokens, previous.declared) == (self.special_tokens, self.declared):
                self.codecs = previous.codecs
        else:
            self.encoder = (
                PythonEncoder(tokenizer)
                if backend is None or encodes_its_own_way(type(tokenizer))
                else RustEncoder(backend)
            )
        self.next_id = max([len(tokenizer) - 1, *self.encoder.added.by_id]) + 1
        self.chooses_its_template = bool(classes_defining(type(tokenizer), "get_chat_template"))
        self.is_stale = False


_vocabularies: dict[int, _Vocabulary] = {}
_warned_of_default: weakref.WeakSet[type] = weakref.WeakSet()


def forget(tokenizer: "PreTrainedTokenizerBase") -> None:
    """Say that the vocabulary may have changed."""
    if vocabulary := _vocabularies.get(id(tokenizer)):
        vocabulary.is_stale = True


def templates_of(tokenizer: "PreTrainedTokenizerBase") -> str | dict[str, str] | None:
    """The checkpoint's templates, or else the default of the tokenizer's class."""
    return tokenizer.chat_template or getattr(tokenizer, "default_chat_template", None)


def source_for(tokenizer: "PreTrainedTokenizerBase", chat_template: str | None, tools: Any) -> str:
    templates = templates_of(tokenizer)
    source = select_template(templates, chat_template, tools)
    if chat_template is None and not tokenizer.chat_template and type(tokenizer) not in _warned_of_default:
        _warned_of_default.add(type(tokenizer))
        warnings.warn(
            f"This checkpoint has no chat template, so {type(tokenizer).__name__}.default_chat_template is used. "
            "If that is the model's format, save_pretrained() stores it with the checkpoint.",
            stacklevel=4,
        )
    return source


def _vocabulary_of(tokenizer: "PreTrainedTokenizerBase") -> _Vocabulary:
    known = _vocabularies.get(id(tokenizer))
    # A tokenizer's class has `__getattr__`, which slows every attribute.
    state = tokenizer.__dict__
    if (
        known is None
        or known.is_stale
        or known.special_tokens != state[SPECIAL_TOKENS_KEY]
        or known.declared != state.get("chat_control_tokens")
        or known.held is not state.get(BACKEND_KEY)
        or (known.backend is not None and known.backend.id_to_token(known.next_id) is not None)
    ):
        if known is None:
            weakref.finalize(tokenizer, _vocabularies.pop, id(tokenizer), None)
        known = _vocabularies[id(tokenizer)] = _Vocabulary(tokenizer, known)
    return known


def share_vocabulary(tokenizer: "PreTrainedTokenizerBase", view: "PreTrainedTokenizerBase") -> None:
    """Let a shallow copy of the tokenizer use its encoder and codecs as they are now."""
    if id(view) not in _vocabularies:
        weakref.finalize(view, _vocabularies.pop, id(view), None)
    _vocabularies[id(view)] = _vocabulary_of(tokenizer)


def encoder_for(tokenizer: "PreTrainedTokenizerBase") -> Encoder:
    return _vocabulary_of(tokenizer).encoder


def codec_for(tokenizer: "PreTrainedTokenizerBase", chat_template: str | None = None, tools: Any = None) -> ChatCodec:
    known = _vocabulary_of(tokenizer)
    source = tokenizer.chat_template
    if known.chooses_its_template:
        source = tokenizer.get_chat_template(chat_template, tools)
    elif chat_template is not None or type(source) is not str or not source:
        source = source_for(tokenizer, chat_template, tools)
    codec = known.codecs.get(source)
    if codec is None:
        if len(known.codecs) >= _MAX_CODECS:
            known.codecs.clear()
        codec = ChatCodec(compile_template(source), known.encoder, tokenizer.special_tokens_map, known.declared)
        known.codecs[source] = codec
    return codec
