"""fastokens, for the tokenizers on which it gives the same ids as `tokenizers`."""

from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from chat_templating.encoding.added_tokens import AddedTokens

# A pipeline that fastokens reads differently shows it on one of these.
_SAMPLES = (
    "Hello, world! It's 2025: 1234567 + 3.5e-7 isn't CamelCase's   fault.\n\n\tdef f(x):\r\n  return x  ",
    " leading space",
    "\nÉ e\u0301 ﬁ Ａ ½ İ ß 你好，世界 こんにちは 안녕 नमस्ते مرحبا 🌊👩\u200d🔬 \u00a0\u2003▁x",
)
_SAMPLED_TOKENS = 64
_SEGMENT_CACHE_BYTES = 4 << 20


class FastEncoder:
    def __init__(self, tokenizer: Any, added: AddedTokens, first_space: str) -> None:
        """`first_space` is Metaspace's mark where it goes before the first piece, which fastokens cannot do."""
        self._tokenizer, self._added, self._first_space = tokenizer, added, first_space

    def encode(self, text: str, continues: bool, with_added: bool) -> list[int]:
        if self._first_space and not continues:
            starts_with_token = with_added and self._added.pattern.match(text)
            if not starts_with_token and text[:1] not in ("", " ", self._first_space):
                text = " " + text
        return (self._tokenizer.encode(text) if with_added else self._tokenizer.encode_ordinary(text)).ids


def build_fast_encoder(backend: Tokenizer, added: AddedTokens, reference: Tokenizer) -> FastEncoder | None:
    """None where fastokens is not installed, or would not give the ids of `reference`. Changes `backend`."""
    try:
        import fastokens
    except ImportError:
        return None
    if not isinstance(backend.model, models.BPE) or backend.model.dropout:
        return None
    backend.post_processor = None
    first_space = _replace_metaspace(backend, added)
    try:
        tokenizer = fastokens.Tokenizer.from_json_str(backend.to_str())
    except Exception:  # Both libraries raise the bare class for a step that they cannot write or read.
        return None
    # System prompts, tools and history recur.
    tokenizer.enable_segment_cache(_SEGMENT_CACHE_BYTES)
    encoder = FastEncoder(tokenizer, added, first_space)
    return encoder if all(_agrees(encoder, reference, sample) for sample in _samples(added)) else None


def _replace_metaspace(backend: Tokenizer, added: AddedTokens) -> str:
    """Put the same step in the older form that fastokens reads. Returns the mark if the first piece needs one."""
    step = backend.pre_tokenizer
    if not isinstance(step, pre_tokenizers.Metaspace) or step.split or step.prepend_scheme == "always":
        return ""
    # A normalizer would change how these tokens are matched.
    spaced = any(token.normalized and {" ", step.replacement} & set(token.content) for token in added.by_id.values())
    stripping = any(token.normalized and (token.lstrip or token.rstrip) for token in added.by_id.values())
    if backend.normalizer is not None or spaced or stripping or any(text[0] == " " for text in added.ids):
        return ""
    backend.normalizer, backend.pre_tokenizer = normalizers.Replace(" ", step.replacement), None
    return step.replacement if step.prepend_scheme == "first" else ""


def _samples(added: AddedTokens) -> list[str]:
    # Tokens with rules of their own come first.
    tokens = sorted(added.by_id.values(), key=lambda t: (t.single_word, t.lstrip, t.normalized, t.rstrip), reverse=True)
    around = [f"{text}a {text} b\n{text}\n c{text}{text}" for text in map(str, tokens[:_SAMPLED_TOKENS])]
    return [*_SAMPLES, *around]


def _agrees(encoder: FastEncoder, reference: Tokenizer, text: str) -> bool:
    try:
        return encoder.encode(text, False, True) == reference.encode(text, add_special_tokens=False).ids
    except ValueError:
        # It refuses rather than errs, and such a text then goes to `tokenizers`.
        return True
