"""Each quick way against `tokenizers` or the general way, on generated pipelines, vocabularies and added tokens."""

import functools
import sys
from itertools import product
from random import Random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from chat_templating.encoding.agreement import SCANNED_SPLITS
from chat_templating.encoding.alignment import encode_with_ranges
from chat_templating.encoding.encoder import Encoder
from chat_templating.encoding.rust_encoder import RustEncoder
from tests.encoding import pipelines

BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


@functools.cache
def generated():
    made = []
    for seed in range(120):
        backend = pipelines.tokenizer(random := Random(seed))
        made.append((backend, warm(backend), [pipelines.text(random, backend) for _ in range(30)]))
    return made


def warm(backend):
    encoder = RustEncoder(backend)
    encoder.warm_up()
    return encoder


def escaped(encoder, text):
    random = Random(text)
    starts = [at for at in range(len(text)) if encoder.added.pattern.match(text, at)]
    return encoder.escaper.escape(text, [at for at in starts if random.random() < 0.4])


def test_fastokens_gives_the_ids_of_tokenizers_wherever_it_is_used():
    compared = 0
    for backend, encoder, texts in generated():
        for text in texts:
            expected = backend.encode(text).ids
            assert encoder.encode(text) == expected
            if encoder._fast is not None and (ids := encoder._fast.encode(text, False)) is not None:
                assert ids == expected
                compared += 1
    assert compared > 2000


def test_escaped_text_encodes_alike_before_and_after_the_build():
    for _, encoder, texts in generated():
        for text in (escaped(encoder, text) for text in texts):
            assert encoder.encode(text) == encoder.encoding(text).ids


def test_one_call_on_segments_equals_a_call_for_each_run():
    trusted = [(encoder, texts) for _, encoder, texts in generated() if encoder._fast and encoder._can_trust_segments]
    assert len(trusted) > 20
    for encoder, texts in trusted:
        for text, continues in product((escaped(encoder, text) for text in texts), (False, True)):
            assert encoder._escaped_ids(text, continues) == Encoder._escaped_ids(encoder, text, continues)


def test_splitting_at_added_tokens_ourselves_changes_nothing():
    for backend, encoder, texts in generated():
        for text in texts:
            assert [token.id for token in encoder._split_tokens(text, (), False)] == backend.encode(text).ids


def test_splitting_only_the_marked_runs_equals_splitting_everything():
    for _, encoder, texts in generated():
        for text in (escaped(encoder, text) for text in texts):
            assert encoder.encode(text) == [token.id for token in encoder._marked_tokens(text, False)]


def test_no_added_token_holds_a_protected_character():
    for _, encoder, texts in generated():
        for text in (escaped(encoder, text) for text in texts):
            protected = encoder.escaper.escaped_places(text)
            for token in encoder.tokens(text):
                if token.id in encoder.added.special_ids:
                    assert not any(token.start <= place < token.end for place in protected), text


def test_every_cut_leaves_the_ids_as_they_are():
    for _, encoder, texts in generated():
        for text in [*texts, *(escaped(encoder, text) for text in texts)]:
            every_character = [(at, at + 1) for at in range(len(text))]
            assert encode_with_ranges(encoder, text, every_character)[0] == encoder.encode(text)


def test_a_normalized_token_that_takes_a_typed_space_leaves_the_prefix():
    backend = Tokenizer(models.BPE({letter: at for at, letter in enumerate("▁<>aetux")}, []))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.add_tokens([AddedToken("<t>", normalized=True), AddedToken("<u>", normalized=False, special=True)])
    encoder = RustEncoder(backend)
    typed = encoder.escaper.escape("<u>", [0])
    for pieces in product([" ", "a", "<t>", "<u>"], repeat=4):
        text = "".join(pieces)
        unknown_to_it = backend.encode(text + "<x>").ids
        expected = [*unknown_to_it[:-2], backend.token_to_id("u"), unknown_to_it[-1]]
        assert encoder.encode(text + typed) == expected, text


def revealing(*steps):
    """Each byte merges with a few others, unless a split lies between them."""
    alphabet = sorted(BYTES.alphabet())
    merges = [(near, byte) for near in "a1!'0" for byte in alphabet]
    backend = Tokenizer(
        models.BPE({token: at for at, token in enumerate(alphabet + list(map("".join, merges)))}, merges)
    )
    backend.pre_tokenizer = pre_tokenizers.Sequence([*steps, BYTES])
    return backend


def split(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


@pytest.mark.parametrize(
    ("pattern", "text", "is_fast"),
    [
        (r"\d{1,3}(?=(?:\d{3})*\b)", "heat to 1500⁰C", False),
        (r"\p{N}{1,2}+", "10101", False),
        (r"\s+|\p{L}+", "a\u180e!", True),
        (SCANNED_SPLITS[0][0], "a'ſa'Sa", True),
        (r"[0-9]*!|[0-9]", "0" * 70_000 + "!", True),
    ],
    ids=["word boundary", "repeated count", "vowel separator", "long s", "long match"],
)
def test_where_the_regex_engines_differ(pattern, text, is_fast):
    encoder = warm(backend := revealing(split(pattern)))
    assert (encoder._fast is not None) == is_fast
    assert encoder.encode(text) == backend.encode(text).ids


def test_an_earlier_text_that_began_alike_changes_nothing():
    encoder = warm(backend := revealing(split(r"[0-9]*!|[0-9]")))
    for text in ("0" * 5000 + "!", "0" * 5000 + "1!", "0" * 4900 + "a", "0" * 4900 + "!"):
        assert encoder.encode(text) == backend.encode(text).ids


@pytest.mark.parametrize(
    "step",
    [split(SCANNED_SPLITS[0][0]), split(r"\p{L}+|\p{N}+|[\p{P}\p{S}]+"), pre_tokenizers.Digits()],
    ids=["scanner", "PCRE2", "digits"],
)
def test_the_installed_libraries_know_the_same_characters(step):
    """New letters and digits come with each version of Unicode, mostly in its second plane."""
    encoder = warm(backend := revealing(step))
    text = "".join(f"a{character}!{character}" for character in map(chr, range(0x10000, 0x20000, 3)))
    for part in (text[at : at + 8000] for at in range(0, len(text), 8000)):
        assert encoder._fast.encode(part, False) == backend.encode(part).ids


def test_tokens_that_are_not_normalized_are_matched_first():
    backend = revealing()
    backend.add_tokens([AddedToken("<|end|>", special=True), AddedToken("<<", normalized=True)])
    encoder = warm(backend)
    assert encoder._fast.encode("<<|end|>", False) == [backend.token_to_id("<"), backend.token_to_id("<|end|>")]


def test_an_escape_leaves_the_overlapping_token_whole():
    backend = revealing()
    backend.add_special_tokens(["<|end|>", "<<"])
    encoder = warm(backend)
    ids = encoder.encode(encoder.escaper.escape("<<|end|>", [0]))
    assert ids == [backend.token_to_id("<"), backend.token_to_id("<|end|>")]


def test_an_added_letter_may_open_an_escaped_token():
    backend = revealing()
    backend.add_tokens([AddedToken("<|end|>", special=True), AddedToken("<", normalized=False)])
    encoder = warm(backend)
    assert encoder.encoding(encoder.escaper.escape("<|end|>", [0])).tokens == list("<|end|>")


def test_ranges_of_tokens_equal_those_of_offsets():
    """On ASCII, where each character of a byte-level token is one of the text, and no step drops or adds any."""
    backend = revealing(split(SCANNED_SPLITS[0][0]))
    backend.add_special_tokens(["<|a|>", "<<", "[end]"])
    encoder, random = warm(backend), Random(0)
    for _ in range(1000):
        text = escaped(encoder, "".join(random.choices(["<|a|>", "[end]", "[end]", *"<aa10! \n"], k=20)))
        bounds = sorted(random.sample([at for at in range(len(text)) if text[at] != encoder.escaper.mark], 6))
        ranges, offsets = list(zip(bounds[::2], bounds[1::2], strict=True)), encoder.offsets(text)
        expected = [
            (sum(last <= start for _, last in offsets), sum(first < end for first, _ in offsets))
            for start, end in ranges
        ]
        assert encode_with_ranges(encoder, text, ranges) == (encoder.encode(text), expected), (text, ranges)


def test_without_fastokens(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastokens", None)
    encoder = warm(backend := revealing())
    assert encoder._fast is None
    assert encoder.encode_many(["a!", "1"]) == [backend.encode("a!").ids, backend.encode("1").ids]
