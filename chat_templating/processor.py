"""The processor's mixin and the ways to get a processor that has it. Arguments come in here and go down."""

import copy
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from transformers import AutoProcessor, PreTrainedTokenizerBase, ProcessorMixin

from chat_templating import compat, storage
from chat_templating.encoding.binding import bind_batch, bind_chat, for_each_chat
from chat_templating.encoding.checkpoint_stops import read_checkpoint_stops
from chat_templating.encoding.settings import SETTINGS, configure, for_learning, options_for
from chat_templating.errors import ChatTemplateError, LoadError, UnsupportedProcessorError
from chat_templating.messages import is_batch
from chat_templating.multimodal.adapter import adapter_for
from chat_templating.multimodal.arguments import CallOptions, split_keywords
from chat_templating.multimodal.results import inputs_of, usual_inputs
from chat_templating.multimodal.sources import MediaSetting, read_setting
from chat_templating.multimodal.support import check_class
from chat_templating.storage.copies import as_attribute, by_name
from chat_templating.subclassing import Subclasses
from chat_templating.template.inputs import Inputs
from chat_templating.template.masks import check_train_on
from chat_templating.template.options import merged
from chat_templating.tokenizer import add_mixin, exported_response_template, finish_loading

if TYPE_CHECKING:
    from chat_templating.multimodal.conversation import MediaConversation
    from chat_templating.replies import ReplyStream

# Tells type checkers that the mixin has a processor's attributes.
_Base: Any = compat.PrivateProcessorHooks


def _tokenizers_setting(name: str) -> property:
    return property(
        lambda processor: getattr(processor.tokenizer, name),
        lambda processor, value: configure(processor.tokenizer, {name: value}),
        doc="The tokenizer's setting of this name, which holds for the processor too.",
    )


class ChatProcessorMixin(_Base):
    """Put it before a transformers processor class: `class MyProcessor(ChatProcessorMixin, LlavaProcessor)`.

    The processor's tokenizer gains `ChatTemplateMixin`.
    """

    # Where media may come from: "data", or a `MediaSources`. By default anywhere, or only data if `locked`.
    media_sources: MediaSetting = None
    # How much memory decoded images and preprocessed media may take. 0 switches the cache off.
    media_cache_bytes = 512 << 20

    allow_dropped = _tokenizers_setting("allow_dropped")
    sanitize_control_tokens = _tokenizers_setting("sanitize_control_tokens")
    rearrange = _tokenizers_setting("rearrange")
    locked = _tokenizers_setting("locked")
    completes_replies = _tokenizers_setting("completes_replies")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if ProcessorMixin in cls.__mro__[: cls.__mro__.index(ChatProcessorMixin)]:
            raise ChatTemplateError(f"{cls.__name__} must list ChatProcessorMixin before its processor class.")
        check_class(cls, ChatProcessorMixin)

    def __setattr__(self, name: str, value: Any) -> None:
        # transformers learns a processor's parts from the signature of `__init__`, so the mixin cannot have one.
        if name == "tokenizer" and isinstance(value, PreTrainedTokenizerBase):
            value = add_mixin(storage.with_jinja_backend(value))
        super().__setattr__(name, read_setting(value) if name == "media_sources" else value)

    def apply_chat_template(
        self,
        conversation: Any,
        chat_template: str | None = None,
        tools: Any = None,
        documents: Any = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        return_assistant_tokens_mask: bool = False,
        tokenize: bool = False,
        return_tensors: Any = "auto",
        return_dict: bool = False,
        load_audio_from_video: bool = False,
        processor_kwargs: dict[str, Any] | None = None,
        sanitize_control_tokens: bool | None = None,
        *,
        return_labels: bool = False,
        train_on: str = "assistant",
        allow_dropped: bool | None = None,
        chat_template_kwargs: dict[str, Any] | None = None,
        now: datetime | None = None,
        rearrange: bool | None = None,
        keep_history: bool = False,
        **kwargs: Any,
    ) -> Any:
        """transformers' method, giving the right result or a `ChatTemplateError`. Only `tokenize=True` opens media.

        The arguments that it adds are those of `ChatTemplateMixin.apply_chat_template`. Other keywords go to the
        processor if it knows them, as `padding` and `max_length` do, and are else the template's variables.
        """
        adapter = adapter_for(self)
        tokenizer = adapter.tokenizer
        options = options_for(
            tokenizer,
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
            options = for_learning(tokenizer, options, returns_dict=tokenize and return_dict)
        if train_on != "assistant":
            check_train_on(train_on)
        if kwargs or processor_kwargs:
            kwargs, processor_kwargs = split_keywords(adapter, chat_template, kwargs, processor_kwargs)
        variables = merged(chat_template_kwargs, kwargs) if chat_template_kwargs else kwargs
        inputs, batched = Inputs(conversation, options, variables, tools, documents), is_batch(conversation)
        if batched:
            chats = bind_batch(tokenizer, chat_template, inputs)
        else:
            chats = [bind_chat(tokenizer, chat_template, inputs)]
        if not tokenize:
            # Not a `PromptText`, to which no BOS would be added: some processors add the one that their template lacks.
            if batched:
                return for_each_chat(lambda chat: chat.renderer.text(chat.conversation), chats)
            return chats[0].renderer.text(chats[0].conversation)
        is_usual = not (batched or learning or processor_kwargs)
        result = usual_inputs(adapter, chats[0], return_tensors) if is_usual else None
        if result is None:
            call = CallOptions.of(
                processor_kwargs or {},
                return_tensors=return_tensors,
                return_assistant_tokens_mask=return_assistant_tokens_mask,
                return_labels=return_labels,
                train_on=train_on,
                load_audio_from_video=load_audio_from_video,
                is_batch=batched,
            )
            result = inputs_of(adapter, chats, call)
        return result if return_dict else result["input_ids"]

    def warm_up(self) -> None:
        """Do the tokenizer's and the template's lazy steps now, so that no request stalls later."""
        adapter_for(self).tokenizer.warm_up()

    def get_chat_template(self, chat_template: str | None = None, tools: Any = None) -> str:
        """The Jinja source that a call with these arguments would use."""
        return adapter_for(self).tokenizer.get_chat_template(chat_template, tools)

    @property
    def stop_token_ids(self) -> list[int]:
        """Each id after which the model yields, by its templates, EOS and its checkpoint. For `eos_token_id`."""
        return adapter_for(self).tokenizer.stop_token_ids

    def parse_response(self, response: Any, schema: Any = None, *, prefix: Any = None, tools: Any = None) -> Any:
        """transformers' method. Without a `response_template`, the reply's format is derived from the chat template."""
        return adapter_for(self).tokenizer.parse_response(response, schema, prefix=prefix, tools=tools)

    def stream_reply(self, prompt: Any, tools: Any = None, stop: Any = None, **options: Any) -> "ReplyStream":
        """A parser for the reply to `prompt`, whose `feed(ids or text)` and `finish()` give OpenAI's deltas."""
        return adapter_for(self).tokenizer.stream_reply(prompt, tools, stop, **options)

    def start_chat(
        self, model: Any = None, system: str | None = None, tools: Any = None, **options: Any
    ) -> "MediaConversation":
        """A conversation whose messages may hold media. `options` are those of `Conversation`, and variables."""
        from chat_templating.multimodal.conversation import MediaConversation

        return MediaConversation(self, model, system, tools, **options)

    def resume_chat(self, state: Mapping[str, Any], model: Any = None) -> "MediaConversation":
        """The conversation whose `state()` this is."""
        from chat_templating.multimodal.conversation import resume_chat

        return resume_chat(self, state, model)

    def load_chat_template(self, source: str | os.PathLike[str], **options: Any) -> Any:
        """Take the template of a file, a built-in format, a folder, a GGUF file or a Hub repo."""
        return storage.load_chat_template(self, source, **options)

    def save_chat_template(
        self, folder: str | os.PathLike[str], *, response_template: bool = False, **options: Any
    ) -> Any:
        """Write the template to a processor's folder, into every copy there, and change nothing else."""
        exported = exported_response_template(adapter_for(self).tokenizer, response_template)
        return storage.save_chat_template(self, folder, response_template=exported, **options)

    def push_chat_template(
        self, repo_id: str, create_pr: bool = False, *, response_template: bool = False, **options: Any
    ) -> Any:
        """Make one commit on the Hub that holds only the template, and with `response_template` the replies' format."""
        exported = exported_response_template(adapter_for(self).tokenizer, response_template)
        return storage.push_chat_template(self, repo_id, create_pr=create_pr, response_template=exported, **options)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *inputs: Any, **options: Any) -> Any:
        """transformers' method. It also takes the settings that `wrap` does."""
        return load_processor_with(super().from_pretrained, pretrained_model_name_or_path, inputs, options)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **options: Any) -> Any:
        """Save a folder that plain transformers loads, in which every copy of the template is the processor's."""
        storage.drop_stale_response_template(self)
        saver: Any = _SUBCLASSES.as_base(self, compat.PROCESSOR_SAVING_HOOKS) or super()
        files = saver.save_pretrained(os.fspath(save_directory), *args, **options)
        storage.after_processor_save(self, save_directory)
        return files

    def _around_upload(self, upload: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return storage.upload_with_processor(self, upload, *args, **options)


class AutoChatProcessor:
    """`AutoProcessor`, giving processors that have the mixin, and our tokenizer for a checkpoint that has only text."""

    @staticmethod
    def from_pretrained(pretrained_model_name_or_path: Any, *inputs: Any, **options: Any) -> Any:
        """Takes `AutoProcessor`'s arguments, and the settings that `wrap` does."""
        return load_processor_with(AutoProcessor.from_pretrained, pretrained_model_name_or_path, inputs, options)


def wrap_processor(processor: Any, settings: dict[str, Any], media_sources: MediaSetting) -> Any:
    """`wrap`, for a processor."""
    wrapped = add_processor_mixin(copy.deepcopy(processor))
    _configure(wrapped, settings, media_sources)
    # transformers keeps a file's byte-order mark, which would open every prompt.
    wrapped.chat_template = as_attribute(by_name(wrapped.chat_template, "chat_template"))
    read_checkpoint_stops(wrapped.tokenizer)
    return wrapped


def with_processor_mixin(processor: Any) -> Any:
    """The processor itself if it has the mixin, and else a copy that has."""
    return processor if isinstance(processor, ChatProcessorMixin) else wrap_processor(processor, {}, None)


def add_processor_mixin(processor: Any) -> Any:
    """In place. A class that cannot be served raises `UnsupportedProcessorError`, and the processor stays as it was."""
    tokenizer = getattr(processor, "tokenizer", None)
    if not (isinstance(processor, ProcessorMixin) and isinstance(tokenizer, PreTrainedTokenizerBase)):
        raise UnsupportedProcessorError(f"A {type(processor).__name__} is no processor with a tokenizer for chats.")
    _SUBCLASSES.add_mixin(processor).tokenizer = tokenizer
    return processor


def load_processor_with(
    load: Callable[..., Any], name_or_path: Any, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """`load` is a `from_pretrained` of transformers, which may give a processor or a tokenizer."""
    settings = {name: options.pop(name, None) for name in SETTINGS}
    media_sources = read_setting(options.pop("media_sources", None))
    try:
        loaded = storage.load_with(load, name_or_path, *inputs, **options)
    except Exception as error:  # For a damaged file, `tokenizers` raises the bare class.
        raise LoadError(f"No processor could be loaded from {str(name_or_path)!r}: {error}") from error
    if isinstance(loaded, PreTrainedTokenizerBase):
        return finish_loading(loaded, name_or_path, settings, options)
    return finish_loading_processor(loaded, name_or_path, settings, options, media_sources)


def finish_loading_processor(
    loaded: Any,
    name_or_path: Any,
    settings: dict[str, Any],
    options: dict[str, Any],
    media_sources: MediaSetting = None,
) -> Any:
    """Give the mixin to a processor that transformers has just loaded with these `options`."""
    # A checkpoint's own files cannot switch the protection off.
    add_processor_mixin(loaded).sanitize_control_tokens = True
    _configure(loaded, settings, media_sources)
    storage.after_load(loaded, name_or_path, **options)
    read_checkpoint_stops(loaded.tokenizer, options)
    return loaded


def _configure(processor: Any, settings: dict[str, Any], media_sources: MediaSetting) -> None:
    configure(processor.tokenizer, settings)
    if media_sources is not None:
        processor.media_sources = media_sources


_SUBCLASSES = Subclasses(ChatProcessorMixin, ProcessorMixin, ("apply_chat_template",))
__getattr__ = _SUBCLASSES.by_name
