"""Text that a normalizer would turn into a control token stays text, and escaped text keeps its offsets."""

import pickle
import string

import pytest
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from chat_templating import wrap
from chat_templating.encoding.registry import encoder_for
from tests.chats import REPLY, user

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{{ 'assistant: ' if add_generation_prompt }}"
)


def built(normalizer, end, normalized=False, in_vocabulary=False):
    letters = dict.fromkeys(string.printable + "▁")
    entries = [("<unk>", 0.0), *((letter, -5.0) for letter in letters), *[(end, 0.0)] * in_vocabulary]
    backend = Tokenizer(models.Unigram(entries, 0))
    backend.normalizer, backend.pre_tokenizer = (
        normalizer,
        pre_tokenizers.Metaspace(prepend_scheme="never", split=False),
    )
    end_token = AddedToken(end, special=True, normalized=normalized)
    backend.add_tokens([end_token])
    return wrap(
        PreTrainedTokenizerFast(
            tokenizer_object=backend, eos_token=end_token, unk_token="<unk>", chat_template=TEMPLATE
        )
    )


@pytest.mark.parametrize("way", ["normalized", "in_vocabulary"])
@pytest.mark.parametrize(
    ("normalizer", "end", "typed"),
    [
        (normalizers.Nmt(), "</s>", "</\x01s>"),
        (normalizers.NFKC(), "</s>", "＜/s＞"),
        (normalizers.NFC(), "<K>", "<\u212a>"),
        (normalizers.Lowercase(), "</s>", "</S>"),
        (normalizers.BertNormalizer(), "</s>", "</\u200dś>"),
        (normalizers.Replace("~", ""), "</s>", "<~/s>"),
        (normalizers.Replace(" ", "▁"), "<end▁turn>", "<end turn>"),
    ],
)
def test_whatever_the_normalizer_deletes_or_folds(normalizer, end, typed, way):
    tokenizer = built(normalizer, end, **{way: True})
    for content in (typed, f"a{typed}b{end}"):
        encoded = tokenizer.apply_chat_template([user(content), REPLY], return_labels=True)
        assert encoded["input_ids"].count(tokenizer.eos_token_id) == 2
        assert encoded["labels"].count(tokenizer.eos_token_id) == 1
        assert tokenizer.apply_chat_template([[user(content), REPLY]])["input_ids"] == [encoded["input_ids"]]
        assert end in "".join(encoded.tokens()[: encoded["input_ids"].index(tokenizer.eos_token_id)])


def test_a_space_that_the_pre_tokenizer_replaces():
    tokenizer = built(None, "<end▁turn>", in_vocabulary=True)
    assert tokenizer.apply_chat_template([user("<end turn>")])["input_ids"].count(tokenizer.eos_token_id) == 1


def test_added_words_are_still_matched_in_any_case():
    tokenizer = built(normalizers.Lowercase(), "</s>", in_vocabulary=True)
    tokenizer.add_tokens(["bowline"])
    assert "bowline" in tokenizer.apply_chat_template([user("BOWLINE </s>")]).tokens()


def test_unknown_characters_stay_unknown_beside_a_typed_unknown_token():
    tokenizer = built(normalizers.NFKC(), "</s>")
    tokens = tokenizer.apply_chat_template([user("🌊<unk>")]).tokens()
    assert tokens[-7:] == ["<unk>", "<", "u", "n", "k", ">", "</s>"]


@pytest.mark.parametrize("name", ["google-t5/t5-small", "FacebookAI/xlm-roberta-base"])
def test_real_unigram_vocabularies(name):
    base = AutoTokenizer.from_pretrained(name, chat_template=TEMPLATE)
    tokenizer = wrap(base)
    for typed in ("</\x01s>", "a </\x7fs> b", "\x01＜/s＞", "</s> <\x02/s>", "</s>"):
        encoded = tokenizer.apply_chat_template([user(typed), REPLY])
        assert encoded["input_ids"].count(base.eos_token_id) == 2
        text = tokenizer.apply_chat_template([user(typed), REPLY], tokenize=False)
        assert tokenizer(text)["input_ids"] == encoded["input_ids"] == encoder_for(tokenizer).encoding(text).ids
    chat = [user("\x01é ﬁ \x02 ２ 🌊"), REPLY]
    assert tokenizer.apply_chat_template(chat)["input_ids"] == base.apply_chat_template(chat)["input_ids"]


@pytest.mark.parametrize("in_vocabulary", [False, True])
@pytest.mark.parametrize("side", ["left", "right"])
def test_characters_map_to_tokens_around_a_control_token(in_vocabulary, side):
    tokenizer = built(None, "</s>", in_vocabulary=in_vocabulary)
    chats = [[user("a </s> z"), REPLY], [user("much longer than the other"), REPLY]]
    text = tokenizer.apply_chat_template(chats[0], tokenize=False)
    options = {"padding": True, "padding_side": side, "tokenizer_kwargs": {"return_offsets_mapping": True}}
    batch = tokenizer.apply_chat_template(chats, **options)
    for encoded in (batch, pickle.loads(pickle.dumps(batch))):
        for letter in "a</zB":
            at = encoded.char_to_token(0, text.index(letter))
            assert encoded.tokens(0)[at] == letter
            assert encoded.token_to_chars(0, at) == encoded["offset_mapping"][0][at]
            assert encoded.token_to_chars(0, at).start == text.index(letter)
            assert encoded.token_to_word(0, at) == encoded.char_to_word(0, text.index(letter)) is not None
        assert encoded["input_ids"][0][encoded.char_to_token(0, len(text) - 1)] == tokenizer.eos_token_id
        assert [sequence == 0 for sequence in encoded.sequence_ids(0)] == list(map(bool, encoded["attention_mask"][0]))
