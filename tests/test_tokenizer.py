"""The mixin as a drop-in."""

import copy
import gc
import inspect
import json
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import jinja2
import pytest
from transformers import AutoTokenizer, BatchEncoding, GPT2Tokenizer, LlamaTokenizer, pipeline

from chat_templating import AutoChatTokenizer, ChatTemplateError, ChatTemplateMixin, Conversation, analysis, wrap
from chat_templating.encoding import codec_for
from chat_templating.template.options import ARGUMENTS
from tests.chats import AGAIN, ASK, DOCUMENT, FINAL, REPLY, TIDE, user
from tests.support import BUILT, built, built_reference, model, needs_corpus, reference, tokenizer_source, wrapped
from tests.template.sources import PLAIN, WITH_TOOLS

BATCH = [[ASK, REPLY], [ASK, REPLY, AGAIN, FINAL]]


class OwnTokenizer(ChatTemplateMixin, GPT2Tokenizer):
    default_chat_template = PLAIN


def tide(port: str, days: int = 1):
    """Tides for a port.

    Args:
        port: The port.
        days: How many days.
    """


def comparable(value):
    if isinstance(value, BatchEncoding):
        return [(name, comparable(column)) for name, column in value.items()]
    return (type(value), value.dtype, value.tolist()) if hasattr(value, "dtype") else value


@pytest.mark.parametrize("conversation", [BATCH[1], BATCH, tuple(BATCH[0])], ids=["chat", "batch", "tuple"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tokenize": False},
        {"return_dict": False},
        {"add_generation_prompt": True},
        {"continue_final_message": True},
        {"padding": True, "return_tensors": "pt"},
        {"padding": "longest", "return_tensors": "np", "return_dict": False},
        {"padding": "max_length", "max_length": 64},
        {"max_length": 5},
        {"truncation": True, "max_length": 40, "padding": True},
        {"padding": True, "tokenizer_kwargs": {"pad_to_multiple_of": 16, "padding_side": "left"}},
        {"tokenizer_kwargs": {"return_attention_mask": False, "return_token_type_ids": True, "return_length": True}},
        {"padding": True, "tokenizer_kwargs": {"return_offsets_mapping": True, "return_special_tokens_mask": True}},
        {"truncation": True, "max_length": 16, "tokenizer_kwargs": {"return_overflowing_tokens": True, "stride": 2}},
        {"chat_template": WITH_TOOLS, "tools": [TIDE, tide]},
        {"chat_template": PLAIN + "{{ documents[0].text }}{{ mood }}", "documents": [DOCUMENT], "mood": [1, (2,)]},
    ],
    ids=str,
)
def test_every_argument_as_in_transformers(conversation, options):
    ours, theirs = (load().apply_chat_template(conversation, **options) for load in (wrapped, reference))
    assert comparable(ours) == comparable(theirs)


def test_the_result_answers_what_transformers_does():
    ours, theirs = (load().apply_chat_template(BATCH, padding=True) for load in (wrapped, reference))
    assert type(ours) is BatchEncoding
    assert (ours.tokens(1), ours.char_to_token(0, 20), ours.word_ids(0)) == (
        theirs.tokens(1),
        theirs.char_to_token(0, 20),
        theirs.word_ids(0),
    )
    assert pickle.loads(pickle.dumps(ours)).tokens(0) == theirs.tokens(0)


def test_prompts_pad_left_and_eos_pads_where_nothing_else_does():
    tokenizer = wrap(built_reference())
    tokenizer.pad_token = None
    batch = tokenizer.apply_chat_template([[user("a")], [ASK]], add_generation_prompt=True, padding=True)
    assert (batch["input_ids"][0][0], batch["attention_mask"][0][0]) == (tokenizer.eos_token_id, 0)
    rows = [{"input_ids": [5], "labels": [5], "assistant_masks": [1]}, {"input_ids": [6, 7], "labels": [-100, 7]}]
    rows[1]["assistant_masks"] = [0, 1]
    padded = tokenizer.pad(rows, padding_side="left", return_tensors="pt")
    assert (padded["labels"].tolist(), padded["assistant_masks"].tolist()) == ([[-100, 5], [-100, 7]], [[0, 1], [0, 1]])
    assert tokenizer.pad_token is None


def test_named_templates():
    tokenizer = wrap(built_reference())
    tokenizer.chat_template = {"default": "D" + PLAIN, "tool_use": "T" + WITH_TOOLS}
    choices = ({}, {"tools": []}, {"tools": [TIDE]}, {"chat_template": "tool_use"})
    assert [tokenizer.apply_chat_template([ASK], tokenize=False, **choice)[0] for choice in choices] == list("DDTT")


def test_a_path_is_never_opened_as_a_template(tmp_path):
    (tmp_path / "a.jinja").write_text(PLAIN)
    with pytest.raises(ChatTemplateError, match="neither Jinja source nor the name"):
        built().apply_chat_template([ASK], chat_template=str(tmp_path / "a.jinja"))


def test_now_and_template_kwargs():
    source = PLAIN + "{{ strftime_now('%Y') }}{{ a }}{{ b }}"
    options = {"now": datetime(1999, 1, 1), "chat_template_kwargs": {"a": 1, "b": 2}, "b": 3}
    assert built().apply_chat_template([ASK], chat_template=source, tokenize=False, **options).endswith("199913")


def test_allow_dropped_as_a_default():
    for tokenizer in (
        wrap(built_reference(), allow_dropped=True),
        AutoChatTokenizer.from_pretrained(tokenizer_source(BUILT), allow_dropped=True),
    ):
        assert tokenizer.apply_chat_template([ASK], [TIDE]) == built_reference().apply_chat_template([ASK])
        with pytest.raises(ChatTemplateError, match=r"In conversation\[0\].*\n  tools"):
            tokenizer.apply_chat_template([[ASK]], [TIDE], allow_dropped=False)


def test_errors_are_value_and_template_errors_and_pickle():
    with pytest.raises(jinja2.TemplateError) as error:
        built().apply_chat_template([])
    assert isinstance(error.value, ValueError)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_wrap_copies_and_keeps_the_class():
    tokenizer = wrap(built_reference())
    assert isinstance(tokenizer, type(built_reference())) and isinstance(tokenizer, ChatTemplateMixin)
    assert type(tokenizer).__name__ == type(built_reference()).__name__
    assert not isinstance(built_reference(), ChatTemplateMixin)
    assert type(wrap(tokenizer)) is type(copy.deepcopy(tokenizer)) is type(tokenizer)


def test_it_unpickles_in_a_new_process():
    built().apply_chat_template([ASK])
    script = f"import pickle, sys; print(pickle.load(sys.stdin.buffer).apply_chat_template([{ASK}])['input_ids'])"
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(built()), capture_output=True, check=True)
    assert json.loads(done.stdout) == built_reference().apply_chat_template([ASK])["input_ids"]


def test_caches_do_not_keep_it_alive():
    tokenizer = wrap(built_reference())
    tokenizer.apply_chat_template([ASK])
    alive = weakref.ref(tokenizer)
    del tokenizer
    gc.collect()
    assert alive() is None


def test_changes_are_noticed():
    ours, theirs = wrap(built_reference()), copy.deepcopy(built_reference())
    changes = [
        lambda t: t.add_tokens(["knot."]),
        lambda t: t.add_tokens(["ame"]),
        lambda t: t.backend_tokenizer.add_tokens(["a k"]),
        lambda t: setattr(t, "chat_template", PLAIN + "{{ eos_token }}"),
        lambda t: setattr(t, "eos_token", "<|endoftext|>"),
        lambda t: t.add_special_tokens({"eos_token": "</end>"}),
    ]
    for change in changes:
        codec_for(ours).encoder.warm_up()
        before = ours.apply_chat_template([ASK])["input_ids"]
        change(ours)
        change(theirs)
        assert before != ours.apply_chat_template([ASK])["input_ids"] == theirs.apply_chat_template([ASK])["input_ids"]


def test_threads_with_different_settings():
    tokenizer = wrap(built_reference())
    settings = [
        {"padding": "max_length", "max_length": 20 + 9 * index, "truncation": index % 2 == 0} for index in range(8)
    ]
    expected = [dict(built_reference().apply_chat_template(BATCH, **setting)) for setting in settings]

    one_at_a_time = threading.Lock()

    def agrees(index):
        # This leaves its settings on the backend, which older `tokenizers` lets only one thread do.
        with one_at_a_time:
            tokenizer("some text", **settings[index])
        return all(dict(tokenizer.apply_chat_template(BATCH, **settings[index])) == expected[index] for _ in range(100))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(8)))


def test_datasets_map_in_two_processes():
    from datasets import Dataset
    from datasets.fingerprint import Hasher

    tokenizer = wrap(built_reference())
    fingerprint = Hasher.hash(tokenizer)
    # Enough calls that the fast encoder is being built when the workers fork.
    for _ in range(5):
        tokenizer.apply_chat_template([ASK])
    assert Hasher.hash(tokenizer) == fingerprint
    chats = [[user(f"Question {index}")] for index in range(60)]
    mapped = Dataset.from_dict({"chat": chats}).map(lambda row: tokenizer.apply_chat_template(row["chat"]), num_proc=2)
    assert list(mapped["input_ids"]) == built_reference().apply_chat_template(chats)["input_ids"]


def test_generate_and_pipeline():
    tokenizer, question = wrapped(), [user("What is the capital of France?")]
    inputs = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt")
    output = model().generate(**inputs, eos_token_id=tokenizer.stop_token_ids, max_new_tokens=20)
    answer = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    generated = pipeline("text-generation", model(), tokenizer=tokenizer)(question, max_new_tokens=20, do_sample=False)
    assert "Paris" in answer
    assert generated[0]["generated_text"][-1]["content"] == answer


@needs_corpus
@pytest.mark.parametrize(("name", "stops"), [("phi3", ["<|end|>", "<|endoftext|>"]), ("mistral", ["</s>"])])
def test_a_subclass_gives_its_base_classs_ids(name, stops):
    class Subclass(ChatTemplateMixin, LlamaTokenizer):
        pass

    ours, theirs = (cls.from_pretrained(tokenizer_source(name)) for cls in (Subclass, LlamaTokenizer))
    assert dict(ours.apply_chat_template(BATCH)) == dict(theirs.apply_chat_template(BATCH))
    assert ours.convert_ids_to_tokens(ours.stop_token_ids) == stops


def test_the_mixin_must_come_first():
    with pytest.raises(ChatTemplateError, match="before its tokenizer class"):
        type("Backwards", (GPT2Tokenizer, ChatTemplateMixin), {})


def test_no_template_says_how_to_get_one():
    with pytest.raises(ChatTemplateError, match="use_format"):
        AutoChatTokenizer.from_pretrained("distilbert/distilgpt2").apply_chat_template([ASK])


def test_a_class_default_warns_once_and_is_saved(tmp_path, recwarn):
    tokenizer = OwnTokenizer.from_pretrained("distilbert/distilgpt2")
    texts = {tokenizer.apply_chat_template([ASK], tokenize=False) for _ in range(2)}
    assert texts == {"<user>Name a knot.</end>"}
    assert len([warning for warning in recwarn if "default_chat_template" in str(warning.message)]) == 1
    tokenizer.save_pretrained(tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    assert (type(loaded), loaded.chat_template) == (GPT2Tokenizer, PLAIN)
    assert OwnTokenizer.from_pretrained(tokenizer_source(BUILT)).get_chat_template() == built_reference().chat_template


def test_save_writes_both_copies(tmp_path):
    built().save_pretrained(tmp_path)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert config["chat_template"] == (tmp_path / "chat_template.jinja").read_text() == built_reference().chat_template
    assert config["tokenizer_class"] == type(built_reference()).__name__
    assert AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(BATCH) == built().apply_chat_template(BATCH)


def test_save_to_the_config_alone(tmp_path):
    built().save_pretrained(tmp_path)
    built().save_pretrained(tmp_path, save_jinja_files=False)
    assert not (tmp_path / "chat_template.jinja").exists()
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template == built_reference().chat_template


def test_a_folder_with_no_tokenizer(tmp_path):
    with pytest.raises(ChatTemplateError, match="No tokenizer could be loaded"):
        AutoChatTokenizer.from_pretrained(tmp_path / "missing")


class ShoutingTokenizer(GPT2Tokenizer):
    def apply_chat_template(self, conversation, **options):
        return super().apply_chat_template(conversation[-1:], **options)

    def get_chat_template(self, chat_template=None, tools=None):
        return "own " + super().get_chat_template(chat_template, tools)

    def _encode_plus(self, text, *args, **options):
        return super()._encode_plus(text.upper(), *args, **options)


def test_a_classs_own_methods_still_run(tmp_path):
    base = ShoutingTokenizer.from_pretrained(tokenizer_source(BUILT))
    tokenizer = pickle.loads(pickle.dumps(wrap(base)))
    assert dict(tokenizer.apply_chat_template([ASK, AGAIN])) == dict(base.apply_chat_template([ASK, AGAIN]))
    with pytest.raises(ChatTemplateError, match="tools"):
        tokenizer.apply_chat_template([ASK], tools=[TIDE])
    tokenizer.save_pretrained(tmp_path)
    assert json.loads((tmp_path / "tokenizer_config.json").read_text())["chat_template"] == base.chat_template


@pytest.mark.parametrize(
    "options",
    [
        {"chat_template_kwargs": "x"},
        {"chat_template_kwargs": {1: 2}},
        {"tokenizer_kwargs": "x"},
        {"continue_final_message": ["content"]},
        {"padding_side": "up"},
        {"padding": "widest"},
        {"train_on": "lats"},
        {"truncation": True, "max_length": -1},
        {"return_tensors": "tf"},
        {"now": "today"},
    ],
    ids=str,
)
def test_bad_arguments(options):
    with pytest.raises(ChatTemplateError):
        built().apply_chat_template([ASK], **options)


def test_every_argument_is_known_to_the_spelling_check():
    assert set(inspect.signature(built().apply_chat_template).parameters) - {"kwargs"} <= set(ARGUMENTS)


def test_wrap_drops_a_byte_order_mark():
    base = copy.deepcopy(built_reference())
    base.chat_template = "\ufeff" + PLAIN
    assert wrap(base).apply_chat_template([ASK], tokenize=False) == "<user>Name a knot.</end>"


def test_a_tokenizer_without_the_mixin_can_be_inspected_and_hold_a_conversation():
    plain = copy.deepcopy(built_reference())
    plain.chat_template = PLAIN
    expected = plain.apply_chat_template([ASK], add_generation_prompt=True)["input_ids"]
    assert [token.id for token in analysis.inspect(plain, [ASK], add_generation_prompt=True).tokens] == expected
    chat = Conversation(plain)
    chat.add(ASK)
    assert chat.prompt_ids() == expected
