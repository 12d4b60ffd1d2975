"""A tokenizer that renders Jinja templates, in place of transformers' `MistralCommonBackend`.

transformers picks that class when mistral-common is installed and the checkpoint has a `tekken.json`. It builds its
prompts in Python code, so there is no template to trace, and it has no offsets and no added tokens.
"""

import re
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.checkpoint import TOKENIZER_FILE, Checkpoint
from chat_templating.storage.copies import KEY, readable_copies
from chat_templating.storage.sources import Source, hub_options_in, locate

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_MODULE = "transformers.tokenization_mistral_common"
_TEKKEN_FILE = "tekken.json"
# mistral-common fixes these in code, so a checkpoint that is made for it states them nowhere.
_BUILT_IN_SETTINGS = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "pad_token": "<pad>",
    "unk_token": "<unk>",
    "add_bos_token": True,
    "padding_side": "left",
}
# Split patterns differ in how they treat letter case, digits, quotes and line ends.
_SAMPLE = "'The' iPhone's CamelCase, 12345 km to 東京/\n/\n\n  déjà"
_ONLY_FOR_AUTO = ("config", "use_fast", "tokenizer_type", "code_revision", "mistral_format")
_KEPT_BY_WRAP = ("padding_side", "truncation_side", "model_max_length", "clean_up_tokenization_spaces")
_IN_HUB_CACHE = re.compile(r"(?P<cache_dir>.*)/models--(?P<repo>[^/]+)/snapshots/(?P<commit>[0-9a-f]{40})")
_WAY_OUT = "To let mistral-common build the prompts, use transformers' AutoTokenizer, without this package."


def is_mistral_common(tokenizer_class: type) -> bool:
    """Whether the class is, or derives from, `MistralCommonBackend`. Asking does not import mistral-common."""
    return any(base.__module__ == _MODULE for base in tokenizer_class.__mro__)


def has_raised(error: BaseException) -> bool:
    """Whether a load failed inside `MistralCommonBackend`, which takes few options and ignores `subfolder`."""
    return any(frame.f_globals.get("__name__") == _MODULE for frame, _ in traceback.walk_tb(error.__traceback__))


def with_jinja_backend(tokenizer: "PreTrainedTokenizerBase") -> "PreTrainedTokenizerBase":
    """The tokenizer itself or, for a `MistralCommonBackend`, one loaded from the checkpoint that it came from."""
    if not is_mistral_common(type(tokenizer)):
        return tokenizer
    folder = Path(tokenizer.tokenizer.instruct_tokenizer.tokenizer.file_path).parent
    options = {name: getattr(tokenizer, name) for name in _KEPT_BY_WRAP}
    if cached := _IN_HUB_CACHE.fullmatch(folder.as_posix()):
        # mistral-common has downloaded only its own file.
        options |= {"revision": cached["commit"], "cache_dir": cached["cache_dir"]}
        return load_instead(cached["repo"].replace("--", "/"), options)
    return load_instead(folder, options)


def load_instead(name_or_path: Source, options: dict[str, Any]) -> "PreTrainedTokenizerBase":
    """The checkpoint's own `tokenizer.json` and template, and for either that it lacks, one made from `tekken.json`."""
    from transformers import TokenizersBackend

    if own := next((name for name in ("mistral_format", "mode") if options.get(name)), None):
        raise ChatTemplateError(f"`{own}` is an option of MistralCommonBackend, which has no template. {_WAY_OUT}")
    options = {name: value for name, value in options.items() if name not in _ONLY_FOR_AUTO}
    checkpoint = locate(name_or_path, options.get("revision"), **hub_options_in(options))
    if not isinstance(checkpoint, Checkpoint):
        raise ChatTemplateError(f"{name_or_path} is not a model's folder or a Hub repo.")
    if {TOKENIZER_FILE, _TEKKEN_FILE}.isdisjoint(checkpoint.files()):
        raise ChatTemplateError(f"{checkpoint.name} has no {TOKENIZER_FILE} and no {_TEKKEN_FILE}. {_WAY_OUT}")
    if KEY not in options and not readable_copies(checkpoint):
        options[KEY] = _generated_template(checkpoint)
    if _TEKKEN_FILE not in checkpoint.files():
        return TokenizersBackend.from_pretrained(name_or_path, **options)
    # transformers would warn of a wrong split pattern, which is put right here.
    options = {"fix_mistral_regex": False} | options
    if TOKENIZER_FILE not in checkpoint.files():
        return _converted(name_or_path, checkpoint, options)
    tokenizer = TokenizersBackend.from_pretrained(name_or_path, **options)
    _split_as_tekken_does(tokenizer, checkpoint.json(_TEKKEN_FILE)["config"])
    return tokenizer


def _converted(name_or_path: Source, checkpoint: Checkpoint, options: dict[str, Any]) -> "PreTrainedTokenizerBase":
    """Made from `tekken.json` by transformers, whose older versions fail at that or give other ids."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    from transformers import TokenizersBackend

    path = checkpoint.path(_TEKKEN_FILE)
    original = Tekkenizer.from_file(path)
    refusal = ChatTemplateError(
        f"{checkpoint.name} has no {TOKENIZER_FILE}, and this version of transformers cannot make an exact one from "
        f"{_TEKKEN_FILE}. Upgrade transformers. {_WAY_OUT}"
    )
    try:
        tokenizer = TokenizersBackend.from_pretrained(
            name_or_path, vocab_file=str(path), **_BUILT_IN_SETTINGS | options
        )
    except KeyError as error:
        raise refusal from error
    ids = tokenizer.encode(_SAMPLE, add_special_tokens=False)
    if tokenizer.vocab_size != original.n_words or ids != original.encode(_SAMPLE, bos=False, eos=False):
        raise refusal
    return tokenizer


def _split_as_tekken_does(tokenizer: "PreTrainedTokenizerBase", tekken_config: dict[str, Any]) -> None:
    """Some published `tokenizer.json` files were converted with another model's pattern, and give other ids."""
    from tokenizers import Regex, pre_tokenizers

    steps = tokenizer.backend_tokenizer.pre_tokenizer
    is_same_vocabulary = tokenizer.vocab_size == tekken_config["default_vocab_size"]
    if is_same_vocabulary and isinstance(steps, pre_tokenizers.Sequence) and isinstance(steps[0], pre_tokenizers.Split):
        steps[0] = pre_tokenizers.Split(Regex(tekken_config["pattern"]), behavior="isolated")


def _generated_template(checkpoint: Checkpoint) -> str:
    """mistral-common can write its own format as a Jinja template."""
    problem = f"{checkpoint.name} has no Jinja chat template"
    remedy = f"Pass one as chat_template=, or store one with `chat-templating set`. {_WAY_OUT}"
    if _TEKKEN_FILE not in checkpoint.files():
        raise ChatTemplateError(f"{problem}. {remedy}")
    try:
        from mistral_common.integrations.chat_templates.chat_templates import convert_tokenizer_to_chat_template

        return convert_tokenizer_to_chat_template(checkpoint.path(_TEKKEN_FILE))
    except (ImportError, ValueError) as error:
        raise ChatTemplateError(f"{problem}, and this mistral-common cannot write one: {error}. {remedy}") from error
