"""One template on one tokenizer: messages to ids and masks."""

from collections.abc import Sequence
from typing import Any

from chat_templating.encoding.alignment import labelled_row
from chat_templating.encoding.batching import Row
from chat_templating.encoding.encoder import Encoder
from chat_templating.encoding.truncation import truncate_prompt
from chat_templating.messages import Message
from chat_templating.template.chat_template import ChatTemplate
from chat_templating.template.renderer import Renderer
from chat_templating.template.renderer_cache import RendererCache
from chat_templating.template.spans import Rendering


class ChatCodec:
    def __init__(
        self, template: ChatTemplate, encoder: Encoder, special_tokens: dict[str, str], declared: Sequence[str] | None
    ) -> None:
        """`declared` is the tokenizer's `chat_control_tokens`."""
        self.template, self.encoder, self.special_tokens = template, encoder, special_tokens
        added = {token.content: token.special for token in encoder.added.by_id.values()}
        control = template.control_tokens(added, special_tokens, declared)
        self.control_tokens = {token: encoder.added.ids[token] for token in control}
        unnormalized = [token.content for token in encoder.added.by_id.values() if not token.normalized]
        renderers = RendererCache(template, special_tokens, control, encoder.escaper, declared, unnormalized)
        self.renderer, self.bind = renderers.renderer, renderers.bind

    def row(self, renderer: Renderer, conversation: Any, train_on: str | None) -> Row:
        """One chat's ids, and with `train_on` those that are learned."""
        if train_on is None:
            text = renderer.text(conversation)
            return Row(text, self.encoder.encode(text))
        return labelled_row(self.encoder, *renderer.text_and_learned(conversation, train_on))

    def row_of(self, renderer: Renderer, rendering: Rendering, train_on: str) -> Row:
        return labelled_row(self.encoder, rendering.text, renderer.learned(rendering, train_on))

    def truncated_prompt(
        self, renderer: Renderer, conversation: Any, limit: int, side: str, train_on: str | None
    ) -> Row:
        """For a chat that has passed the checks whole. Shortening a text may leave only what the template strips."""
        lenient = renderer.allowing_drops()

        def length_of(kept: list[Message]) -> int:
            return len(self.row(lenient, kept, None).ids)

        kept = truncate_prompt(
            renderer.read(conversation), length_of, limit, keep_end=side == "left", prefill=bool(renderer.prefill)
        )
        return self.row(lenient, kept, train_on)
