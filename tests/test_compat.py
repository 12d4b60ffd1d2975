"""Each private name of transformers that we use still is what we take it for.

What needs a model, `cache_argument` and `holds_only_keys_and_values`, is in conversation/test_kv_cache.py.
"""

import copy
import importlib.util
import inspect
import logging
import sys

import pytest
from transformers import BatchEncoding, BatchFeature, PreTrainedTokenizerBase, ProcessorMixin, TokenizersBackend

from chat_templating import compat
from tests.multimodal.processors import picture, plain_tiny
from tests.support import built_reference


@pytest.fixture
def tokenizer():
    return copy.deepcopy(built_reference())


@pytest.fixture
def hooked(tokenizer):
    """A tokenizer with `PrivateHooks` alone, which lists the hooks that transformers reaches."""

    class Hooked(compat.PrivateHooks, type(tokenizer)):
        def _view_for_padding(self):
            self.reached.append("view")
            return self

        def _around_encoding(self, encode, text, options):
            self.reached.append("encoding")
            return encode(text=text, **options)

        def _around_padding(self, pad, row, side):
            self.reached.append("padding")
            return pad()

        def _after_adding_tokens(self):
            self.reached.append("tokens")

    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.__class__, tokenizer.reached = Hooked, []
    return tokenizer


def test_chat_parsing_is_there_in_the_versions_that_have_it():
    parsing = compat.chat_parsing()
    assert (parsing is None) == (importlib.util.find_spec("transformers.utils.chat_parsing") is None)
    assert parsing is None or (callable(parsing.parse_response) and callable(parsing.ResponseParser))


def test_chat_parsing_is_none_where_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers.utils.chat_parsing", None)
    assert compat.chat_parsing() is None


@pytest.mark.parametrize("has_encodings", [False, True])
def test_a_batch_encoding_is_as_its_constructor_makes_it(tokenizer, has_encodings):
    encoded = tokenizer("a b")
    encodings = encoded.encodings if has_encodings else None
    made = compat.batch_encoding(encoded.data, encodings)
    assert type(made) is BatchEncoding
    assert vars(made) == vars(BatchEncoding(encoded.data, encodings))


def test_a_batch_feature_is_as_its_constructor_makes_it():
    data = {"input_ids": [[1, 2]]}
    made = compat.batch_feature(data)
    assert type(made) is BatchFeature
    assert vars(made) == vars(BatchFeature(data))


def test_a_long_sequence_is_warned_of_once(tokenizer, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    tokenizer.model_max_length = 2
    with caplog.at_level(logging.WARNING, "transformers"):
        compat.warn_if_too_long(tokenizer, [1, 2, 3], verbose=False)
        assert not caplog.text
        for _ in range(2):
            compat.warn_if_too_long(tokenizer, [1, 2, 3], verbose=True)
    # pytest may listen on both loggers, and so get one record twice.
    [record] = set(caplog.records)
    assert "(3 > 2)" in record.getMessage()


def test_named_tokens_are_changed_in_place_under_their_key(tokenizer):
    tokens = vars(tokenizer)[compat.SPECIAL_TOKENS_KEY]
    tokenizer.eos_token = "<other>"
    assert str(tokens["eos_token"]) == "<other>"


def test_the_backend_is_under_its_key(tokenizer):
    assert vars(tokenizer)[compat.BACKEND_KEY] is tokenizer.backend_tokenizer


def test_a_view_has_a_token_that_its_tokenizer_lacks(tokenizer):
    view = compat.with_special_token(tokenizer, "mask_token", tokenizer.eos_token)
    assert view.mask_token_id == tokenizer.eos_token_id
    assert tokenizer.mask_token is None


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (TokenizersBackend, compat.ENCODING_HOOKS),
        (TokenizersBackend, compat.SAVING_HOOKS),
        (ProcessorMixin, compat.PROCESSOR_SAVING_HOOKS),
    ],
)
def test_each_hook_is_a_method_of_transformers(owner, names):
    assert all(callable(getattr(owner, name)) for name in names)


@pytest.mark.parametrize(
    ("owner", "names"),
    [(PreTrainedTokenizerBase, compat.SAVING_HOOKS), (ProcessorMixin, compat.PROCESSOR_SAVING_HOOKS)],
)
def test_saving_goes_through_its_hooks(owner, names):
    assert set(names) <= set(inspect.unwrap(owner.save_pretrained).__code__.co_names)


def test_a_processor_reads_chats_through_its_hooks_in_the_versions_that_have_them():
    private = [name for name in vars(ProcessorMixin) if name.startswith("_") and "conversation" in name]
    assert set(private) <= set(compat.CHAT_READING_HOOKS)


def test_the_base_classes_are_in_their_modules():
    bases = (PreTrainedTokenizerBase, TokenizersBackend, ProcessorMixin)
    assert {base.__module__ for base in bases} == set(compat.BASE_MODULES)


@pytest.mark.parametrize(
    ("use", "reached"),
    [
        (lambda tokenizer: tokenizer("a"), ["encoding"]),
        (lambda tokenizer: tokenizer(["a", "a b"], padding=True), ["view", "view", "encoding"]),
        (lambda tokenizer: tokenizer.pad({"input_ids": [[1], [1, 2]]}), ["view", "padding", "padding"]),
        (lambda tokenizer: tokenizer.add_tokens(["<new>"]), ["tokens"]),
    ],
    ids=["call", "padded call", "pad", "add_tokens"],
)
def test_public_methods_reach_our_hooks_and_give_the_same(hooked, use, reached):
    plain = copy.deepcopy(built_reference())
    plain.pad_token = plain.eos_token
    assert use(hooked) == use(plain)
    assert hooked.reached == reached


@pytest.mark.parametrize("hooks", [compat.PrivateHooks, compat.PrivateProcessorHooks])
def test_an_upload_goes_through_our_hook_to_the_base_class(hooks):
    class Base:
        def _upload_modified_files(self, folder, *, token):
            return folder, token

    class Hooked(hooks, Base):
        def _around_upload(self, upload, *args, **options):
            return "around", upload(*args, **options)

    assert Hooked()._upload_modified_files("folder", token="t") == ("around", ("folder", "t"))


def test_attributes_that_name_a_processors_parts():
    names = ["tokenizer_class", "image_processor_class", "chat_template", "__class__"]
    assert list(filter(compat.names_a_part, names)) == ["tokenizer_class", "image_processor_class"]


def test_a_processors_options_include_those_of_its_parts():
    processor = plain_tiny()
    names = compat.processor_option_names(processor, [processor.image_processor])
    assert {"padding", "do_resize", "images_kwargs", "images"} <= names
    assert "enable_thinking" not in names


def test_a_processor_says_where_it_expanded_a_placeholder_in_the_versions_that_can():
    expand = compat.expanding_method(plain_tiny())
    if expand is None:
        assert not any("replacement" in name for name in vars(ProcessorMixin))
        return
    texts, [[offsets]] = expand(["a <image>"], ["<image><image>"])
    assert texts == ["a <image><image>"]
    assert (tuple(offsets["span"]), offsets["replacement"]) == ((2, 9), "<image><image>")


def test_this_versions_name_for_the_cache_is_a_known_one():
    pytest.importorskip("torch")
    assert compat.cache_argument() in compat.CACHE_ARGUMENTS


def test_which_types_of_model_load_for_text_alone():
    assert compat.has_causal_model("llama")
    assert not compat.has_causal_model("idefics3")


def test_a_response_template_is_found_wherever_this_version_keeps_it(tokenizer):
    template = {"start_anchor": "<a>", "fields": {"content": {}}}
    loaded = TokenizersBackend(tokenizer_object=tokenizer.backend_tokenizer, response_template=template)
    assert compat.response_template_of(loaded) == template
    assert compat.response_template_of(tokenizer) is None


def test_the_methods_for_responses_are_there_wherever_their_parser_is(tokenizer):
    assert compat.response_method(object(), "parse_response") is None
    for name in ("parse_response", "get_response_parser") if compat.chat_parsing() else ():
        assert compat.response_method(tokenizer, name) == getattr(tokenizer, name)


def test_keywords_join_the_groups_that_take_them():
    assert compat.in_groups({"return_tensors": "pt", "text_kwargs": {}}) == {"return_tensors": "pt"}
    keywords = {"return_tensors": "np", "images_kwargs": {"do_normalize": False}}
    grouped = compat.in_groups(keywords)
    assert "return_tensors" not in grouped and grouped["images_kwargs"] is not keywords["images_kwargs"]
    result = plain_tiny()(text="<image>", images=[picture()], **grouped)
    assert result["input_ids"].shape == (1, 4) and result["pixel_values"].min() >= 0


def test_a_sound_is_loaded_unless_transformers_lacks_its_decoder(tmp_path):
    import soundfile
    from transformers.audio_utils import load_audio

    soundfile.write(path := str(tmp_path / "sound.wav"), [0.5] * 80, 8000)
    samples = compat.load_sound(path, 16_000)
    if samples is None:
        with pytest.raises(ImportError):
            load_audio(path)
    else:
        assert samples.shape == (160,)
