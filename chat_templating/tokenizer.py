"""The mixin and the two ways to get a tokenizer that has it. Arguments come in here and go down; no logic does."""

import copy
import functools
import importlib
import os
from datetime import datetime
from typing import TYPE_CHECKING, Any

from transformers import AutoTokenizer, PreTrainedTokenizerBase

from chat_templating import formats, storage
from chat_templating.encoding import codec_for, forget, templates_of
from chat_templating.encoding.batching import OutputOptions
from chat_templating.encoding.codec import is_batch
from chat_templating.encoding.overrides import classes_defining
from chat_templating.encoding.padding import pad_training_columns, with_pad_token
from chat_templating.encoding.registry import source_for
from chat_templating.encoding.texts import encode_texts
from chat_templating.errors import ChatTemplateError, LoadError
from chat_templating.storage.copies import as_attribute, by_name
from chat_templating.template.options import RenderOptions, merged

if TYPE_CHECKING:
    from chat_templating.conversation import Conversation

# Tells type checkers that the mixin has a tokenizer's attributes.
_Base: Any = object


class ChatTemplateMixin(_Base):
    """Put it before a transformers tokenizer class: `class MyTokenizer(ChatTemplateMixin, LlamaTokenizer)`."""

    # Used, with one warning, when the checkpoint has no template.
    default_chat_template: str | dict[str, str] | None = None
    # The default of `apply_chat_template`'s argument, for trainers that make the call themselves.
    allow_dropped = False
    sanitize_control_tokens = True
    rearrange = True
    locked = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if PreTrainedTokenizerBase in cls.__mro__[: cls.__mro__.index(ChatTemplateMixin)]:
            raise ChatTemplateError(f"{cls.__name__} must list ChatTemplateMixin before its tokenizer class.")

    def apply_chat_template(
        self,
        conversation: Any,
        tools: Any = None,
        documents: Any = None,
        chat_template: str | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        tokenize: bool = True,
        sanitize_control_tokens: bool | None = None,
        padding: Any = False,
        truncation: Any = False,
        max_length: int | None = None,
        return_tensors: Any = None,
        return_dict: bool = True,
        return_assistant_tokens_mask: bool = False,
        tokenizer_kwargs: dict[str, Any] | None = None,
        return_labels: bool = False,
        train_on: str = "assistant",
        allow_dropped: bool | None = None,
        padding_side: str | None = None,
        chat_template_kwargs: dict[str, Any] | None = None,
        now: datetime | None = None,
        rearrange: bool | None = None,
        keep_history: bool = False,
        **kwargs: Any,
    ) -> Any:
        """transformers' method, giving the right result or a `ChatTemplateError`. The arguments that it adds:

        Args:
            return_labels: Add `labels`: the ids that are learned, and -100 elsewhere.
            train_on: What masks and labels cover: "assistant", "last" (the last reply) or "all".
            allow_dropped: Let the template leave input out.
            padding_side: "left" or "right". By default prompts pad left, and other batches as the tokenizer says.
            chat_template_kwargs: Template variables, as servers pass them.
            now: The time that `strftime_now` sees.
        """
        codec = codec_for(self, chat_template, tools)
        options = RenderOptions(
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            allow_dropped=self.allow_dropped if allow_dropped is None else allow_dropped,
            sanitize_control_tokens=sanitize_control_tokens is None or sanitize_control_tokens,
            rearrange=rearrange is None or rearrange,
            keep_history=keep_history,
            now=now,
        )
        variables = merged(chat_template_kwargs, kwargs) if chat_template_kwargs else kwargs
        renderer = codec.renderer(options, variables, tools, documents)
        learning = return_assistant_tokens_mask or return_labels
        if learning and not (tokenize and return_dict):
            raise ChatTemplateError(
                "return_assistant_tokens_mask and return_labels need tokenize=True and return_dict=True."
            )
        if not tokenize:
            return codec.texts(renderer, conversation)
        if (
            learning
            or padding
            or max_length
            or truncation
            or return_tensors
            or tokenizer_kwargs
            or padding_side
            or train_on != "assistant"
            or is_batch(conversation)
        ):
            output = OutputOptions(
                padding,
                truncation,
                max_length,
                padding_side,
                return_tensors,
                return_assistant_tokens_mask,
                return_labels,
            )
            result = codec.ids(self, renderer, conversation, output, train_on, tokenizer_kwargs)
        else:
            result = codec.plain_ids(self, renderer, conversation)
        return result if return_dict else result["input_ids"]

    def get_chat_template(self, chat_template: str | None = None, tools: Any = None) -> str:
        return source_for(self, chat_template, tools)

    @property
    def stop_token_ids(self) -> list[int]:
        """The ids that end an assistant turn in this template, and EOS. Pass them to `generate` as `eos_token_id`."""
        return list(codec_for(self).stop_token_ids)

    def start_chat(
        self, model: Any = None, system: str | None = None, tools: Any = None, **options: Any
    ) -> "Conversation":
        """A conversation that keeps its sampled ids. `options` are those of `Conversation`, and template variables."""
        from chat_templating.conversation import Conversation

        return Conversation(self, model, system, tools, **options)

    def parse_response(self, response: Any, schema: Any = None, *, prefix: Any = None, tools: Any = None) -> Any:
        """transformers' method. Without a `response_template`, one is derived from the chat template."""
        from chat_templating.conversation import parse_response

        return parse_response(self, super().parse_response, response, schema, prefix=prefix, tools=tools)

    def load_chat_template(self, source: str | os.PathLike[str], **options: Any) -> Any:
        """Take the template of a file, a built-in format, a folder, a GGUF file or a Hub repo."""
        return storage.load_chat_template(self, source, **options)

    def save_chat_template(self, folder: str | os.PathLike[str], **options: Any) -> Any:
        """Write the template to a tokenizer's folder, and change nothing else there."""
        return storage.save_chat_template(self, folder, **options)

    def push_chat_template(self, repo_id: str, create_pr: bool = False, **options: Any) -> Any:
        """Make one commit on the Hub that holds only the template."""
        return storage.push_chat_template(self, repo_id, create_pr=create_pr, **options)

    def use_format(self, name: str, model: Any = None) -> Any:
        """Set a built-in format, add its tokens, and fit `model` to them."""
        return formats.use_format(self, name, model)

    @classmethod
    def from_pretrained(cls, name_or_path: Any, *inputs: Any, allow_dropped: bool = False, **options: Any) -> Any:
        return _load(super().from_pretrained, name_or_path, inputs, allow_dropped, options)

    @classmethod
    def convert_to_native_format(cls, *args: Any, **options: Any) -> Any:
        """transformers loads a class differently if it has no `__init__` of its own, so load as the base class does."""
        base = _base_class(cls)
        loader: Any = base if getattr(cls, "model", None) is getattr(base, "model", None) else super()
        return loader.convert_to_native_format(*args, **options)

    def save_pretrained(self, *args: Any, **options: Any) -> Any:
        """Save under the base class's name where that is all there is to it, so that plain transformers loads it."""
        base = _base_class(type(self))
        own = {
            name for cls in type(self).__mro__ if _is_ours(cls) and cls is not ChatTemplateMixin for name in vars(cls)
        }
        if any(hasattr(base, name) and (name == "__init__" or not name.startswith("__")) for name in own):
            return super().save_pretrained(*args, **options)
        view = object.__new__(base)
        hooks = {"save_chat_templates": self.save_chat_templates, "_upload_modified_files": self._upload_modified_files}
        vars(view).update(vars(self), **hooks)
        return view.save_pretrained(*args, **options)

    def save_chat_templates(
        self, save_directory: Any, tokenizer_config: dict[str, Any], filename_prefix: str | None, save_jinja_files: bool
    ) -> Any:
        return storage.save_with_tokenizer(
            templates_of(self), save_directory, tokenizer_config, filename_prefix, save_jinja_files
        )

    def _upload_modified_files(self, *args: Any, **options: Any) -> Any:
        return storage.upload_with_tokenizer(self, super()._upload_modified_files, *args, **options)

    def pad(self, *args: Any, **options: Any) -> Any:
        """transformers' method. It also pads labels and masks, and EOS pads where there is no pad token."""
        return super(ChatTemplateMixin, with_pad_token(self)).pad(*args, **options)

    def _get_padding_truncation_strategies(self, padding: Any = False, *args: Any, **options: Any) -> Any:
        padded: Any = with_pad_token(self) if padding else self
        return super(ChatTemplateMixin, padded)._get_padding_truncation_strategies(padding, *args, **options)

    def _pad(self, encoded_inputs: Any, *args: Any, padding_side: str | None = None, **options: Any) -> Any:
        length = len(encoded_inputs[self.model_input_names[0]])
        row = super()._pad(encoded_inputs, *args, padding_side=padding_side, **options)
        pad_training_columns(row, length, len(row[self.model_input_names[0]]), padding_side or self.padding_side)
        return row

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> Any:
        padded: Any = with_pad_token(self) if options.get("padding_strategy", "do_not_pad") != "do_not_pad" else self
        return encode_texts(
            self, super(ChatTemplateMixin, padded)._encode_plus, text, {"text_pair": text_pair, **options}
        )

    def _add_tokens(self, *args: Any, **options: Any) -> int:
        added = super()._add_tokens(*args, **options)
        forget(self)
        return added

    @property
    def backend_tokenizer(self) -> Any:
        """Whoever holds the backend may change it."""
        forget(self)
        return super().backend_tokenizer


class AutoChatTokenizer:
    """`AutoTokenizer`, giving tokenizers that have the mixin."""

    @staticmethod
    def from_pretrained(name_or_path: Any, *inputs: Any, allow_dropped: bool = False, **options: Any) -> Any:
        return _load(AutoTokenizer.from_pretrained, name_or_path, inputs, allow_dropped, options)


def wrap(tokenizer: Any, allow_dropped: bool | None = None) -> Any:
    """A copy of a transformers tokenizer that has the mixin."""
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise ChatTemplateError(
            f"wrap takes a transformers tokenizer, not a {type(tokenizer).__name__}. "
            "For a name or a folder, use AutoChatTokenizer.from_pretrained."
        )
    wrapped = _add_mixin(copy.deepcopy(tokenizer), allow_dropped)
    # transformers keeps a file's byte-order mark, which would open every prompt.
    wrapped.chat_template = as_attribute(by_name(wrapped.chat_template, "chat_template"))
    return wrapped


def _load(load: Any, name_or_path: Any, inputs: tuple[Any, ...], allow_dropped: bool, options: dict[str, Any]) -> Any:
    try:
        tokenizer = load(storage.loadable(name_or_path), *inputs, **options)
    except Exception as error:  # For a damaged file, `tokenizers` raises the bare class.
        raise LoadError(f"No tokenizer could be loaded from {str(name_or_path)!r}: {error}") from error
    storage.after_load(_add_mixin(tokenizer, allow_dropped or None), name_or_path, **options)
    return tokenizer


def _add_mixin(tokenizer: Any, allow_dropped: bool | None) -> Any:
    if not isinstance(tokenizer, ChatTemplateMixin):
        base: type = type(tokenizer)
        tokenizer.__class__ = _with_mixin(base)
    if allow_dropped is not None:
        tokenizer.allow_dropped = allow_dropped
    return tokenizer


def _is_ours(cls: type) -> bool:
    return issubclass(cls, ChatTemplateMixin)


def _base_class(cls: type, skip: int = 0) -> Any:
    return next(base for base in cls.__mro__[skip:] if issubclass(base, PreTrainedTokenizerBase) and not _is_ours(base))


@functools.cache
def _with_mixin(base: type) -> type:
    # Pickle finds the class again by its qualified name, through `__getattr__` below. Dots would mean attributes.
    qualified = f"{base.__module__}:{base.__qualname__}".replace(".", "/")
    own = {"__module__": __name__, "__qualname__": qualified, "__doc__": base.__doc__}
    if hasattr(base, "default_chat_template"):
        own["default_chat_template"] = base.default_chat_template
    bases: tuple[type, ...] = (ChatTemplateMixin, base)
    if overriding := classes_defining(base, "apply_chat_template", "get_chat_template"):
        # The class's own methods come first, and reach ours through `super()`.
        bases = (base, _with_mixin(_base_class(overriding[-1], skip=1)))
    return type(base.__name__, bases, own)


def __getattr__(name: str) -> type:
    module, colon, qualified = name.replace("/", ".").partition(":")
    if not colon:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _with_mixin(functools.reduce(getattr, qualified.split("."), importlib.import_module(module)))
