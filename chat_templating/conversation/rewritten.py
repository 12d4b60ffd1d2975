"""Prompts that follow the template, even where it rewrites earlier turns. Only their changed end is encoded again."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from chat_templating.conversation.alignment import Aligner, Patch, patched
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.sequences import common_length
from chat_templating.conversation.stopping import ReplyIds
from chat_templating.encoding.truncation import truncate_prompt
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json, Message
from chat_templating.replies.ids import decoded

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(slots=True)
class EncodedPrompt:
    text: str = ""
    # What `apply_chat_template` gives for the text, and the places where sampled ids spell it differently.
    canonical: list[int] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    # How many ids follow the last patch, if there is one.
    after_patches: int | None = None
    # What the model wrote after it.
    reply: ReplyIds | None = None
    shown: Sequence[Json | Message] | None = None

    def ids(self) -> list[int]:
        return patched(self.canonical, self.patches)

    def __len__(self) -> int:
        return len(self.canonical) + sum(len(patch.ids) - (patch.end - patch.start) for patch in self.patches)

    def beyond(self, logged: list[int]) -> tuple[int, list[int]]:
        ids = self.ids()
        shared = common_length(logged, ids)
        return shared, ids[shared:]


class RewrittenHistory:
    """Each prompt is built from the last one that was kept, which building it does not change."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", renderer: ConversationRenderer, aligner: Aligner) -> None:
        self._tokenizer, self._renderer, self._aligner = tokenizer, renderer, aligner
        codec = renderer.codec
        self._encoder = codec.encoder
        # An unknown character gets the id of <unk> too, with no such text in the prompt.
        unreliable = {tokenizer.unk_token_id, *codec.encoder.added.uncertain}
        self._cut_points = {token: text for text, token in codec.control_tokens.items() if token not in unreliable}
        self._kept = EncodedPrompt()
        self.after_patches: int | None = None

    def prompt(self, messages: list[Json], limit: int | None) -> EncodedPrompt:
        text, shown = self._renderer.prompt(messages)
        prompt = self._encode(text, shown)
        lenient, room = self._renderer.lenient, limit
        while limit is not None and room is not None and len(prompt) > limit:
            kept = truncate_prompt(lenient.read(shown), self._length_of, room)
            prompt = self._encode(lenient.text(kept), kept)
            # Sampled ids can take more tokens than their text does.
            room = min(room - 1, limit - (len(prompt) - len(prompt.canonical)))
        return prompt

    def prompt_of_last_reply(self, messages: list[Json], reply: ReplyIds, limit: int | None) -> EncodedPrompt:
        if limit is not None and limit < 1:
            raise ChatTemplateError(f"The context is full: the reply that is to go on has {len(reply.ids)} tokens.")
        return self.prompt(messages[:-1], limit)

    def check_unchanged(self, messages: list[Json]) -> None:
        """Any edit takes effect in the next prompt."""

    def keep(self, prompt: EncodedPrompt) -> None:
        self._kept = prompt

    def add_reply(self, prompt: EncodedPrompt, reply: ReplyIds, messages: list[Json]) -> None:
        self._kept, self.after_patches = replace(prompt, reply=reply), prompt.after_patches

    def restore(self, prompt: list[int], reply: ReplyIds, messages: list[Json], after_patches: int | None) -> None:
        """With no text to go by, the next prompt is encoded whole, and compared with these ids from their start."""
        self.add_reply(EncodedPrompt(canonical=prompt, after_patches=after_patches), reply, messages)

    def _length_of(self, messages: list[Message]) -> int:
        return len(self._encoder.encode(self._renderer.lenient.text(messages)))

    def _encode(self, text: str, messages: Sequence[Json | Message]) -> EncodedPrompt:
        last = self._kept
        position, count = self._unchanged(text)
        tail = self._encoder.encode(text[position:])
        if count and tail[0] != last.canonical[count]:
            count, tail = 0, self._encoder.encode(text)
        canonical = last.canonical[:count]
        canonical += tail
        patches = self._patches(canonical, count, messages) if last.patches or last.reply else []
        return EncodedPrompt(
            text, canonical, patches, len(canonical) - patches[-1].end if patches else None, shown=messages
        )

    def _patches(self, canonical: list[int], unchanged: int, messages: Sequence[Json | Message]) -> list[Patch]:
        """Carry the sampled ids over to a new prompt, whose first `unchanged` canonical ids are the last one's."""
        last = self._kept
        settled = bisect_right(last.patches, unchanged, key=lambda patch: patch.end)
        moved = last.patches[settled:]
        start = min(unchanged, moved[0].start) if moved else unchanged
        old = patched(last.canonical, moved, start)
        patches_end = 0 if last.after_patches is None else len(old) - last.after_patches
        old += last.reply.ids if last.reply else []
        found, old_used, new_used = self._aligner.at_start(old, canonical[start:], start)
        if old_used < len(old) and (old_used < patches_end or (last.reply and self._is_odd(last.reply))):
            # The template rewrote something. The search ends with the last reply, since a user may quote it.
            start += new_used
            found += self._aligner.anywhere(old[old_used:], canonical[start : self._replies_end(messages)], start)
        return last.patches[:settled] + found

    def _replies_end(self, messages: Sequence[Json | Message]) -> int:
        """How many canonical ids the prompt has up to the end of its last reply."""
        rendering = self._renderer.lenient.trace(messages)
        turns = self._renderer.lenient.turns(rendering)
        return len(self._encoder.encode(rendering.text[: turns[-1].end])) if turns else 0

    def _is_odd(self, reply: ReplyIds) -> bool:
        """Whether the model spelled its text in other tokens than the encoder would."""
        text = decoded(self._tokenizer, reply.body)
        return all(reply.body != self._encoder.encode(text, continues=continues) for continues in (True, False))

    def _unchanged(self, text: str) -> tuple[int, int]:
        """The place of the last control token that `text` shares with the last prompt, in characters and in ids.

        Nothing before a control token depends on what comes after it, so the ids up to there can stay.
        """
        old, ids = self._kept.text, self._kept.canonical
        shared = len(old) if text.startswith(old) else common_length(old, text)
        position = len(old)
        for count in range(len(ids) - 1, 0, -1):
            if token := self._cut_points.get(ids[count]):
                position = old.rfind(token, 0, position)
                if position < 0:
                    break
                if position + len(token) <= shared:
                    return position, count
        return 0, 0
