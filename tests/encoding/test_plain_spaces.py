"""A SentencePiece-style vocabulary with plain spaces gives the ids of `tokenizers`."""

from itertools import product
from random import Random

import pytest
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

from chat_templating.encoding.agreement import plan_for
from chat_templating.encoding.plain_spaces import with_plain_spaces
from chat_templating.encoding.rust_encoder import RustEncoder
from tests.support import needs_corpus, reference

MERGES = [("▁", "▁"), ("▁", "a"), ("a", "b"), ("▁▁", "▁▁"), ("▁a", "b"), ("b", "▁"), ("▁▁", "b"), ("a", "▁a")]
SPACES, FIRST_SPACE = normalizers.Replace(" ", "▁"), normalizers.Prepend("▁")
PIPELINES = {
    "prepend and replace": (normalizers.Sequence([FIRST_SPACE, SPACES]), None),
    "replace and prepend": (normalizers.Sequence([SPACES, FIRST_SPACE]), None),
    "replace and split": (SPACES, pre_tokenizers.Split(" ", "merged_with_previous")),
    "compose and replace": (normalizers.Sequence([normalizers.NFC(), SPACES]), None),
    **{
        f"metaspace {scheme}": (None, pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False))
        for scheme in ("first", "always", "never")
    },
}
PIECES = [" ", "▁", "a", "b", "\n", "<s>"]


def backend_of(normalizer, pre_tokenizer=None, entries=(), tokens=(), **options):
    entries = [*(f"<0x{byte:02X}>" for byte in range(256)), *"<>0x123456789ABCDEF▁ab", *map("".join, MERGES), *entries]
    backend = Tokenizer(
        models.BPE({entry: at for at, entry in enumerate(entries)}, MERGES, byte_fallback=True, **options)
    )
    backend.normalizer, backend.pre_tokenizer = normalizer, pre_tokenizer
    backend.add_tokens([AddedToken("<s>", special=True, normalized=False), *tokens])
    return backend


def gets_plain_spaces(backend):
    added, model = RustEncoder(backend).added, backend.model.__getstate__()
    return with_plain_spaces(plan_for(backend, added), added, model)[1] != model


def drawn(pieces, count=300):
    random = Random(0)
    return ["".join(random.choices(pieces, k=random.randint(1, 20))) for _ in range(count)]


def assert_same_ids(backend, texts):
    encoder = RustEncoder(backend)
    encoder.warm_up()
    for text in texts:
        assert encoder._fast.encode(text, False) == backend.encode(text, add_special_tokens=False).ids, text


@pytest.mark.parametrize("ignore_merges", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_spaces_and_typed_marks_give_the_same_ids(name, ignore_merges):
    backend = backend_of(*PIPELINES[name], entries=["▁ba"], ignore_merges=ignore_merges)
    assert gets_plain_spaces(backend)
    runs = [f"a{space * length}b" for space in (" ", "▁", " ▁") for length in (5, 16, 33, 1000)]
    assert_same_ids(backend, [*map("".join, product(PIECES, repeat=4)), *runs, *drawn([*PIECES, "\u00a0", "▂", "\t"])])


@pytest.mark.parametrize("flag", ["single_word", "lstrip", "rstrip", None])
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("content", ["<t>", "▁▁", "a b", "b▁"])
def test_added_tokens_are_found_alike(content, normalized, flag):
    token = AddedToken(content, normalized=normalized, **({flag: True} if flag else {}))
    backend = backend_of(SPACES, tokens=[token])
    assert gets_plain_spaces(backend) != (normalized and flag in ("lstrip", "rstrip"))
    assert_same_ids(backend, drawn([*PIECES, content]))


@pytest.mark.parametrize(
    ("normalizer", "entries"),
    [(SPACES, [" "]), (normalizers.Sequence([SPACES, normalizers.Prepend(" ")]), []), (FIRST_SPACE, [])],
    ids=["a space is an entry", "a space is written afterwards", "spaces are not marked"],
)
def test_marks_stay_where_a_space_means_something_else(normalizer, entries):
    backend = backend_of(normalizer, entries=entries)
    assert not gets_plain_spaces(backend)
    assert_same_ids(backend, drawn(PIECES))


@needs_corpus
@pytest.mark.parametrize("name", ["mistral", "zephyr", "phi3"])
def test_real_vocabularies_give_the_same_ids(name):
    backend = reference(name).backend_tokenizer
    assert gets_plain_spaces(backend)
    assert_same_ids(
        backend, drawn([*PIECES, "</s>", " " * 7, "▁" * 3, "knot", " the", "你好", "🌊", "\t", "\u00a0", "."])
    )
