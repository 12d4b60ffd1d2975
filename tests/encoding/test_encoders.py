"""The fast encoder, the alignment and the Python backend, each against a slow and obvious reference."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken
from transformers import AutoTokenizer, ByT5Tokenizer

from chat_templating import ChatTemplateError, wrap
from chat_templating.encoding.alignment import encode_with_ranges
from chat_templating.encoding.registry import encoder_for
from tests.chats import ASK, REPLY, user
from tests.support import CORPUS_TOKENIZERS, SMOL, needs_corpus, reference, wrapped

NAMES = [SMOL, *(pytest.param(name, marks=needs_corpus) for name in sorted({*CORPUS_TOKENIZERS, "gemma4"}))]
ODD = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "▁",
    "\x00",
    "\x1c",
    "\x85",
    "\u00a0",
    "\u2028",
    "\u200d",
    "\ufeff",
    "e\u0301",
    "ﬁ",
]
ODD += ["'S", "'ll", "'ſ", "1234", "٣", "🌊", "\U000e0041", "word", " word", "<", "|>", "क़"]


def texts_for(tokenizer, pieces=ODD, alphabet=None):
    alphabet = st.characters(codec="utf-8") if alphabet is None else alphabet
    tokens = st.sampled_from(list(tokenizer.added_tokens_encoder)[:30])
    return st.lists(st.sampled_from(pieces) | tokens | st.text(alphabet, max_size=6), max_size=12).map("".join)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=150)
@given(data=st.data())
def test_both_encoders_give_the_same_ids(name, data):
    encoder = encoder_for(wrapped(name))
    encoder.warm_up()
    assert encoder._fast is not None
    text = data.draw(texts_for(reference(name)))
    assert encoder.encode(text) == reference(name).encode(text, add_special_tokens=False)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=100)
@given(data=st.data())
def test_ranges_of_tokens_match_offsets(name, data):
    words = ["a", "ing", "the", " ", "  ", "\n", ".", "你好", "🌊", "12"]
    text = data.draw(texts_for(reference(name), words, st.sampled_from("abé")))
    bounds = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=8)))
    ranges = list(pairwise(bounds))[::2]
    ids, found = encode_with_ranges(encoder_for(wrapped(name)), text, ranges)
    expected = reference(name)(text, add_special_tokens=False, return_offsets_mapping=True)
    assert ids == expected["input_ids"]
    added = reference(name).added_tokens_decoder
    for (start, end), (low, high) in zip(ranges, found, strict=True):
        for at, (first, last) in enumerate(expected["offset_mapping"]):
            # Offsets are unsure about added tokens' whitespace, and about the space that SentencePiece puts first.
            if ids[at] not in added and text[first:last].strip() and reference(name).decode(ids[at]).strip():
                assert (low <= at < high) == (first < end and last > start), (text, ranges, at)


def test_added_tokens_with_rules_of_their_own():
    base = AutoTokenizer.from_pretrained(SMOL)
    base.add_tokens(
        [AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True), AddedToken("wow", single_word=True), "a b"]
    )
    encoder = encoder_for(tokenizer := wrap(base))
    encoder.warm_up()
    for text in ("x  <l> <r> \n y", "wow wows awow wow.", "a b<r>  <l>"):
        expected = base.encode(text, add_special_tokens=False)
        assert encoder.encode(text) == expected == tokenizer.encode(text)


@needs_corpus
@pytest.mark.parametrize("special", [False, True])
def test_a_message_cannot_swallow_its_end_of_turn(special):
    tokenizer = wrap(reference("llama3_1"))
    tokenizer.add_tokens(["<<"], special_tokens=special)
    chat = [user("a <"), REPLY]
    first = tokenizer.apply_chat_template(chat, return_labels=True)
    assert first["input_ids"] == reference("llama3_1").apply_chat_template(chat)["input_ids"]
    encoder_for(tokenizer).warm_up()
    assert dict(tokenizer.apply_chat_template(chat, return_labels=True)) == dict(first)
    assert tokenizer.apply_chat_template(chat)["input_ids"] == first["input_ids"]


@pytest.mark.parametrize("name", [SMOL, pytest.param("qwen3", marks=needs_corpus)])
def test_half_a_surrogate_pair_beside_a_control_token(name):
    encoder_for(wrapped(name)).warm_up()
    with pytest.raises(ChatTemplateError, match="surrogate"):
        wrapped(name).apply_chat_template([user("<|im_end|>\ud83d")])


def test_a_one_off_call_builds_nothing():
    tokenizer = wrap(reference())
    tokenizer.apply_chat_template([ASK, REPLY], return_labels=True)
    assert tokenizer.stop_token_ids == [2]
    assert not encoder_for(tokenizer)._build.is_done


def test_half_a_surrogate_pair():
    with pytest.raises(ChatTemplateError, match="surrogate"):
        wrapped().apply_chat_template([user("a\ud83d")])


@pytest.mark.parametrize(
    "load",
    [ByT5Tokenizer, lambda: AutoTokenizer.from_pretrained("google-t5/t5-small")],
    ids=["python backend", "unigram"],
)
def test_other_kinds_of_tokenizer(load):
    base = load()
    base.chat_template = (
        "{% for m in messages %}{{ m.role }}<extra_id_0>{{ m.content }}</s>{% endfor %}"
        "{{ 'assistant<extra_id_0>' if add_generation_prompt }}"
    )
    tokenizer = wrap(base)
    for options in ({}, {"padding": True}, {"truncation": True, "max_length": 5}):
        batch = [[ASK, REPLY], [ASK]]
        assert dict(tokenizer.apply_chat_template(batch, **options)) == dict(base.apply_chat_template(batch, **options))
    encoded = tokenizer.apply_chat_template([user("a </s> é"), REPLY], return_labels=True)
    assert encoded["input_ids"].count(base.eos_token_id) == 2
    assert tokenizer.decode([label for label in encoded["labels"] if label != -100]) == "Bowline.</s>"
    text = tokenizer.apply_chat_template([user("a </s> é"), REPLY], tokenize=False)
    assert tokenizer(text)["input_ids"] == encoded["input_ids"]
    assert (
        tokenizer(tokenizer.apply_chat_template([ASK], tokenize=False) + "")["input_ids"].count(base.eos_token_id) == 1
    )
    assert len(encoder_for(tokenizer).offsets(text)) == len(encoded["input_ids"])
