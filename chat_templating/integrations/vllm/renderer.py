"""vLLM's renderer, with our templates and encoder. vLLM still reads the request, loads media and checks lengths."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vllm.config import VllmConfig
from vllm.exceptions import VLLMValidationError
from vllm.inputs import TextPrompt, TokensPrompt
from vllm.renderers import hf
from vllm.renderers.chat_utils import parse_chat_messages, parse_chat_messages_async
from vllm.renderers.chat_utils.chat_message import has_non_text_content
from vllm.renderers.params import ChatParams, TokenizeParams
from vllm.renderers.types import ChatTemplateConfig
from vllm.utils.async_utils import make_async

from chat_templating.encoding.registry import encoder_for
from chat_templating.integrations.vllm.placeholders import Placeholders
from chat_templating.integrations.vllm.prompting import render_text
from chat_templating.integrations.vllm.tokenizer import chat_tokenizer_behind
from chat_templating.messages import Json

# Up to these sizes the work takes about a millisecond, which is less than passing it to a thread and back.
_MAX_INLINE_MESSAGES = 200
_MAX_INLINE_CHARACTERS = 100_000


class _Parsed(NamedTuple):
    """What vLLM makes of a request's messages."""

    conversation: list[Json]
    media: Json | None
    media_ids: Json | None


class ChatRenderer(hf.HfRenderer):
    def __init__(self, config: VllmConfig, tokenizer: Any) -> None:
        super().__init__(config, tokenizer)
        self._render_in_thread = make_async(self._render, executor=self._executor)
        self._tokenize_in_thread = make_async(self._tokenize_text_prompt, executor=self._executor)
        self._tokenize_text_prompt_async = self._tokenize_where_quickest
        if self.tokenizer is not None:
            self._ours = chat_tokenizer_behind(self.tokenizer)
            self._own_templates = self._ours.chat_template
            self._warm_up()

    def set_chat_template_config(self, config: ChatTemplateConfig | None) -> None:
        """The parsers work with the same tokenizer, and so learn of `--chat-template`."""
        super().set_chat_template_config(config)
        if self.tokenizer is not None:
            self._ours.chat_template = self._own_templates
            if self.chat_template_config.chat_template is not None:
                chosen = self.resolve_chat_template()
                is_named = isinstance(self._own_templates, dict)
                self._ours.chat_template = (
                    self._own_templates | {"default": chosen, "tool_use": chosen} if is_named else chosen
                )
            self._warm_up()

    def _warm_up(self) -> None:
        if self._ours.chat_template:
            self._ours.warm_up()
        else:
            encoder_for(self._ours).warm_up()

    def render_messages(self, messages: list[Json], params: ChatParams) -> tuple[list[Json], TextPrompt]:
        arguments, placeholders = self._parsing_arguments(messages, params)
        return self._render(_Parsed(*parse_chat_messages(**arguments)), params, placeholders)

    async def render_messages_async(self, messages: list[Json], params: ChatParams) -> tuple[list[Json], TextPrompt]:
        arguments, placeholders = self._parsing_arguments(messages, params)
        parsed = _Parsed(*await parse_chat_messages_async(**arguments))
        has_clients_template = self.chat_template_config.trust_request_chat_template
        if _is_short(parsed.conversation) and not has_clients_template:
            return self._render(parsed, params, placeholders)
        return await self._render_with_timeout(self._render_in_thread(parsed, params, placeholders))

    def _parsing_arguments(
        self, messages: list[Json], params: ChatParams
    ) -> tuple[dict[str, Any], Placeholders | None]:
        content_format, placeholders = self._resolve_content_format(params), None
        if content_format == "string" and self.model_config.is_multimodal_model:
            messages = [_with_listed_parts(message) for message in messages]
            if has_non_text_content(messages):
                placeholders = Placeholders(messages)
                messages = placeholders.messages_for_vllm
        arguments = {
            "messages": messages,
            "model_config": self.model_config,
            "content_format": content_format,
            "media_io_kwargs": params.media_io_kwargs,
            "mm_processor_kwargs": params.mm_processor_kwargs,
        }
        return arguments, placeholders

    def _render(
        self, parsed: _Parsed, params: ChatParams, placeholders: Placeholders | None
    ) -> tuple[list[Json], TextPrompt]:
        conversation, media, media_ids = parsed
        if media and "prompt_embeds" in media:
            raise VLLMValidationError(
                "With chat_templating's tokenizer, a chat cannot hold prompt_embeds parts. Use /v1/completions.",
                parameter="messages",
            )
        if placeholders is None:
            text = render_text(self._ours, self.model_config, conversation, params)
        else:
            text = render_text(self._ours, self.model_config, placeholders.for_rendering(conversation), params)
            text, conversation = placeholders.reveal(text), placeholders.revealed(conversation)
        if self.use_unified_vision_chunk and media is not None and media_ids is not None:
            media_ids = hf.rebuild_mm_uuids_from_mm_data(media_ids, media)
            placeholder = getattr(self.model_config.hf_config, "video_placeholder", None)
            text = hf.replace_vision_chunk_video_placeholder(text, media, placeholder)
        prompt = TextPrompt(prompt=text)
        if media is not None:
            prompt["multi_modal_data"] = media
        if media_ids is not None:
            prompt["multi_modal_uuids"] = media_ids
        return conversation, prompt

    async def _tokenize_where_quickest(self, prompt: TextPrompt, params: TokenizeParams) -> tuple[TokensPrompt, bool]:
        is_short = len(prompt["prompt"]) <= _MAX_INLINE_CHARACTERS
        if is_short and self._needs_only_ids(prompt, params) and encoder_for(self._ours).is_fast:
            return self._tokenize_text_prompt(prompt, params)
        return await self._tokenize_in_thread(prompt, params)

    def _tokenize_prompt(self, prompt: TextPrompt, params: TokenizeParams) -> TokensPrompt:
        if not self._needs_only_ids(prompt, params):
            return super()._tokenize_prompt(prompt, params)
        ids = encoder_for(self._ours).encode(prompt["prompt"])
        if params.max_input_tokens is not None:
            # vLLM reports an overflow by one token as "at least" that many.
            del ids[params.max_input_tokens + 1 :]
        return TokensPrompt(prompt_token_ids=ids, **prompt)

    def _needs_only_ids(self, prompt: TextPrompt, params: TokenizeParams) -> bool:
        """True of a chat, unless the request has more wishes."""
        is_plain = not params.add_special_tokens and params.truncate_prompt_tokens is None
        return is_plain and self.tokenizer is not None and not self._wants_offsets(prompt, params)


def _with_listed_parts(message: Json) -> Json:
    """pydantic leaves an iterator where the request had a list."""
    content = message.get("content")
    return {**message, "content": list(content)} if isinstance(content, Iterator) else message


def _is_short(conversation: Sequence[Json]) -> bool:
    if len(conversation) > _MAX_INLINE_MESSAGES:
        return False
    size = 0
    for message in conversation:
        content = message["content"]
        size += len(content) if isinstance(content, str) else sum(len(part.get("text") or "") for part in content)
    return size <= _MAX_INLINE_CHARACTERS
