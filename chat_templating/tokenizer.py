"""The mixin and the ways to get a tokenizer that has it. Arguments come in here and go down."""

import copy
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from transformers import AutoTokenizer, PreTrainedTokenizerBase

from chat_templating import compat, formats, storage
from chat_templating.encoding import codec_for, forget, templates_of
from chat_templating.encoding.batching import OutputOptions
from chat_templating.encoding.binding import BoundChat, bind_batch, bind_chat, for_each_chat
from chat_templating.encoding.checkpoint_stops import read_checkpoint_stops, with_checkpoint_stops
from chat_templating.encoding.padding import pad_training_columns, with_pad_token
from chat_templating.encoding.registry import source_for
from chat_templating.encoding.results import ids_of, single_ids, text_of, usual_ids
from chat_templating.encoding.settings import SANITIZES, SETTINGS, configure, for_learning, options_for
from chat_templating.encoding.stops import stop_token_ids
from chat_templating.encoding.texts import encode_texts
from chat_templating.encoding.warming import warm_up
from chat_templating.errors import ChatTemplateError, LoadError
from chat_templating.messages import is_batch
from chat_templating.storage.copies import as_attribute, by_name
from chat_templating.subclassing import Subclasses
from chat_templating.template.inputs import Inputs
from chat_templating.template.options import merged

if TYPE_CHECKING:
    from chat_templating.conversation import Conversation
    from chat_templating.replies import ReplyStream

# Tells type checkers that the mixin has a tokenizer's attributes.
_Base: Any = compat.PrivateHooks


class ChatTemplateMixin(_Base):
    """Put it before a transformers tokenizer class: `class MyTokenizer(ChatTemplateMixin, LlamaTokenizer)`."""

    # Used, with one warning, when the checkpoint has no template.
    default_chat_template: str | dict[str, str] | None = None
    # The defaults of `apply_chat_template`'s arguments, for trainers and servers that make the call themselves.
    allow_dropped = False
    rearrange = True
    # A call cannot switch a check off or set a special token, and its variables are escaped like a user's text.
    locked = False
    # For masks and labels, the last reply gets the reasoning and the stop token that the template leaves out.
    completes_replies = False
    _sanitizes_control_tokens = True

    def __init__(self, *args: Any, **options: Any) -> None:
        sanitizes = options.pop("sanitize_control_tokens", None)
        super().__init__(*args, **options)
        self.sanitize_control_tokens = sanitizes is None or sanitizes

    @property
    def sanitize_control_tokens(self) -> bool:
        """The default of `apply_chat_template`'s argument. Unlike in transformers, it is True."""
        return getattr(self, SANITIZES)

    @sanitize_control_tokens.setter
    def sanitize_control_tokens(self, value: bool) -> None:
        setattr(self, SANITIZES, value)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if PreTrainedTokenizerBase in cls.__mro__[: cls.__mro__.index(ChatTemplateMixin)]:
            raise ChatTemplateError(f"{cls.__name__} must list ChatTemplateMixin before its tokenizer class.")
        if storage.is_mistral_common(cls):
            raise ChatTemplateError(
                f"{cls.__name__} derives from MistralCommonBackend, which has no chat template. "
                "Derive from TokenizersBackend instead."
            )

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
        """transformers' method, giving the right result or a `ChatTemplateError`.

        `conversation` is a list of messages or a whole request in any dialect, or a batch of those. Other keywords are
        the template's variables, and `system`, unless the template reads it, is the system message.

        Args:
            return_labels: Add `labels`: the ids that are learned, and -100 elsewhere.
            train_on: What masks and labels cover: "assistant", "last" (the last reply) or "all".
            allow_dropped: Let the template leave input out.
            padding_side: "left" or "right". By default prompts pad left, and other batches as the tokenizer says.
            chat_template_kwargs: Template variables, as servers pass them.
            now: The time that `strftime_now` sees.
            rearrange: False leaves the turns as they are, even where the template cannot take them so.
            keep_history: Write each reply as it was generated, even where the template strips earlier reasoning.
        """
        options = options_for(
            self,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            allow_dropped=allow_dropped,
            sanitize_control_tokens=sanitize_control_tokens,
            rearrange=rearrange,
            keep_history=keep_history,
            now=now,
        )
        learning = return_assistant_tokens_mask or return_labels
        if learning:
            options = for_learning(self, options, returns_dict=tokenize and return_dict)
        variables = merged(chat_template_kwargs, kwargs) if chat_template_kwargs else kwargs
        batched = is_batch(conversation)
        if batched or type(conversation) is not list or "system" in variables:
            inputs = Inputs(conversation, options, variables, tools, documents)
            if batched:
                chats = bind_batch(self, chat_template, inputs)
            else:
                codec, renderer, conversation = bind_chat(self, chat_template, inputs)
        else:
            # Most calls come this way, which builds nothing that it does not need.
            codec = codec_for(self, chat_template, tools)
            renderer = codec.renderer(options, variables, tools, documents)
        if not tokenize:
            return for_each_chat(text_of, chats) if batched else renderer.text_type(renderer.text(conversation))
        if batched or padding or max_length or truncation or padding_side or tokenizer_kwargs:
            output = OutputOptions(
                padding=padding,
                truncation=truncation,
                max_length=max_length,
                padding_side=padding_side,
                return_tensors=return_tensors,
                return_assistant_tokens_mask=return_assistant_tokens_mask,
                return_labels=return_labels,
            )
            chats = chats if batched else [BoundChat(codec, renderer, conversation)]
            result = ids_of(self, chats, output, is_batch=batched, train_on=train_on, tokenizer_kwargs=tokenizer_kwargs)
        elif learning or train_on != "assistant":
            output = OutputOptions(
                return_tensors=return_tensors,
                return_assistant_tokens_mask=return_assistant_tokens_mask,
                return_labels=return_labels,
            )
            result = single_ids(self, codec, renderer, conversation, output, train_on)
        else:
            result = usual_ids(self, codec, renderer, conversation, return_tensors)
        return result if return_dict else result["input_ids"]

    def warm_up(self) -> None:
        """Do every lazy step now, such as building the fast encoder, so that no request stalls later."""
        from chat_templating import replies

        warm_up(self)
        replies.warm_up(self)

    def get_chat_template(self, chat_template: str | None = None, tools: Any = None) -> str:
        """The Jinja source that a call with these arguments would use."""
        return source_for(self, chat_template, tools)

    @property
    def stop_token_ids(self) -> list[int]:
        """Each id after which the model yields, by its templates, EOS and its checkpoint. For `eos_token_id`."""
        return stop_token_ids(self, codec_for(self))

    def start_chat(
        self, model: Any = None, system: str | None = None, tools: Any = None, **options: Any
    ) -> "Conversation":
        """A conversation that keeps its sampled ids. `options` are those of `Conversation`, and template variables."""
        from chat_templating.conversation import Conversation

        return Conversation(self, model, system, tools, **options)

    def resume_chat(self, state: Mapping[str, Any], model: Any = None) -> "Conversation":
        """The conversation whose `state()` this is."""
        from chat_templating.conversation import resume_chat

        return resume_chat(self, state, model)

    def parse_response(self, response: Any, schema: Any = None, *, prefix: Any = None, tools: Any = None) -> Any:
        """transformers' method. Without a `response_template`, the reply's format is derived from the chat template."""
        from chat_templating.replies import parse_response

        storage.drop_stale_response_template(self)
        return parse_response(
            self, compat.response_method(super(), "parse_response"), response, schema, prefix=prefix, tools=tools
        )

    def stream_reply(self, prompt: Any, tools: Any = None, stop: Any = None, **options: Any) -> "ReplyStream":
        """A parser for the reply to `prompt`, whose `feed(ids or text)` and `finish()` give OpenAI's deltas."""
        from chat_templating.replies import stream_reply

        storage.drop_stale_response_template(self)
        return stream_reply(self, prompt, tools, stop, **options)

    def get_response_parser(self, *args: Any, **options: Any) -> Any:
        """transformers' method. Without a `response_template`, the reply's format is derived from the chat template."""
        from chat_templating.replies import response_parser

        storage.drop_stale_response_template(self)
        return response_parser(self, compat.response_method(super(), "get_response_parser"), *args, **options)

    def load_chat_template(self, source: str | os.PathLike[str], **options: Any) -> Any:
        """Take the template of a file, a built-in format, a folder, a GGUF file or a Hub repo."""
        return storage.load_chat_template(self, source, **options)

    def save_chat_template(
        self, folder: str | os.PathLike[str], *, response_template: bool = False, **options: Any
    ) -> Any:
        """Write the template to a tokenizer's folder, and change nothing else there.

        With `response_template`, also store the derived format of replies, which servers and trainers read.
        """
        return storage.save_chat_template(
            self, folder, response_template=exported_response_template(self, response_template), **options
        )

    def push_chat_template(
        self, repo_id: str, create_pr: bool = False, *, response_template: bool = False, **options: Any
    ) -> Any:
        """Make one commit on the Hub that holds only the template, and with `response_template` the replies' format."""
        exported = exported_response_template(self, response_template)
        return storage.push_chat_template(self, repo_id, create_pr=create_pr, response_template=exported, **options)

    def use_format(self, name: str, model: Any = None) -> None:
        """Set a built-in format, add its tokens, and fit `model` to them."""
        formats.use_format(self, name, model)
        storage.drop_stale_response_template(self)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *inputs: Any, **options: Any) -> Any:
        """transformers' method. It also takes the settings that `wrap` does."""
        return _load(super().from_pretrained, pretrained_model_name_or_path, inputs, options)

    @classmethod
    def convert_to_native_format(cls, *args: Any, **options: Any) -> Any:
        """transformers loads a class differently if it has no `__init__` of its own, so load as the base class does."""
        base = _SUBCLASSES.base_of(cls)
        loader: Any = base if getattr(cls, "model", None) is getattr(base, "model", None) else super()
        return loader.convert_to_native_format(*args, **options)

    def save_pretrained(self, *args: Any, **options: Any) -> Any:
        """Save under the base class's name where that is all there is to it, so that plain transformers loads it."""
        storage.drop_stale_response_template(self)
        view = _SUBCLASSES.as_base(self, compat.SAVING_HOOKS)
        saver: Any = super() if view is None else view
        return saver.save_pretrained(*args, **options)

    def save_chat_templates(
        self, save_directory: Any, tokenizer_config: dict[str, Any], filename_prefix: str | None, save_jinja_files: bool
    ) -> Any:
        tokenizer_config = with_checkpoint_stops(self, tokenizer_config)
        return storage.save_with_tokenizer(
            templates_of(self), save_directory, tokenizer_config, filename_prefix, save_jinja_files
        )

    def pad(self, *args: Any, **options: Any) -> Any:
        """transformers' method. It also pads labels and masks, and EOS pads where there is no pad token."""
        return super(ChatTemplateMixin, with_pad_token(self)).pad(*args, **options)

    def _view_for_padding(self) -> Any:
        return with_pad_token(self)

    def _around_padding(self, pad: Callable[[], Any], row: Any, side: str | None) -> Any:
        length = len(row[self.model_input_names[0]])
        padded = pad()
        pad_training_columns(padded, length, len(padded[self.model_input_names[0]]), side or self.padding_side)
        return padded

    def _around_encoding(self, encode: Callable[..., Any], text: Any, options: dict[str, Any]) -> Any:
        return encode_texts(self, encode, text, options)

    def _around_upload(self, upload: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return storage.upload_with_tokenizer(self, upload, *args, **options)

    def _after_adding_tokens(self) -> None:
        forget(self)

    @property
    def backend_tokenizer(self) -> Any:
        """Whoever holds the backend may change it."""
        forget(self)
        return super().backend_tokenizer


class AutoChatTokenizer:
    """`AutoTokenizer`, giving tokenizers that have the mixin."""

    @staticmethod
    def from_pretrained(pretrained_model_name_or_path: Any, *inputs: Any, **options: Any) -> Any:
        """Takes `AutoTokenizer`'s arguments, and the settings that `wrap` does."""
        return _load(AutoTokenizer.from_pretrained, pretrained_model_name_or_path, inputs, options)


def wrap_tokenizer(tokenizer: PreTrainedTokenizerBase, settings: dict[str, Any]) -> Any:
    """`wrap`, for a tokenizer."""
    wrapped = add_mixin(copy.deepcopy(storage.with_jinja_backend(tokenizer)))
    configure(wrapped, settings)
    # transformers keeps a file's byte-order mark, which would open every prompt.
    wrapped.chat_template = as_attribute(by_name(wrapped.chat_template, "chat_template"))
    read_checkpoint_stops(wrapped)
    return wrapped


def _load(load: Callable[..., Any], name_or_path: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    settings = {name: options.pop(name, None) for name in SETTINGS}
    try:
        tokenizer = storage.load_with(load, name_or_path, *inputs, **options)
    except Exception as error:  # For a damaged file, `tokenizers` raises the bare class.
        raise LoadError(f"No tokenizer could be loaded from {str(name_or_path)!r}: {error}") from error
    return finish_loading(tokenizer, name_or_path, settings, options)


def finish_loading(tokenizer: Any, name_or_path: Any, settings: dict[str, Any], options: dict[str, Any]) -> Any:
    """Give the mixin to a tokenizer that transformers has just loaded with these `options`."""
    # A checkpoint's own files cannot switch the protection off.
    add_mixin(tokenizer).sanitize_control_tokens = True
    configure(tokenizer, settings)
    storage.after_load(tokenizer, name_or_path, **options)
    read_checkpoint_stops(tokenizer, options)
    return tokenizer


def exported_response_template(tokenizer: Any, is_wanted: bool) -> dict[str, Any] | None:
    if not is_wanted:
        return None
    from chat_templating.replies import export_response_template

    return export_response_template(tokenizer)


_SUBCLASSES = Subclasses(ChatTemplateMixin, PreTrainedTokenizerBase, ("apply_chat_template", "get_chat_template"))
add_mixin = _SUBCLASSES.add_mixin
__getattr__ = _SUBCLASSES.by_name
