"""Prompts that follow the template, even where it rewrites earlier turns. Only their changed end is encoded again."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import Any

from chat_templating.conversation.alignment import Aligner, Patch, patched
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.sequences import common_length
from chat_templating.conversation.stopping import Reply
from chat_templating.encoding.truncation import truncate_prompt
from chat_templating.template.profile.probes import Message


@dataclass(slots=True)
class EncodedPrompt:
    text: str = ""
    # What `apply_chat_template` gives for the text, and the places where sampled ids spell it differently.
    canonical: list[int] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    # What the model wrote after it.
    reply: Reply | None = None

    def ids(self) -> list[int]:
        return patched(self.canonical, self.patches)

    def __len__(self) -> int:
        return len(self.canonical) + sum(len(patch.ids) - (patch.end - patch.start) for patch in self.patches)


class RewrittenHistory:
    """Each prompt is built from the last one that was kept, which building it does not change."""

    def __init__(self, tokenizer: Any, renderer: ConversationRenderer) -> None:
        self._renderer = renderer
        codec = renderer.codec
        self._encoder = codec.encoder
        # An unknown character gets the id of <unk> too, with no such text in the prompt.
        unreliable = {tokenizer.unk_token_id, *codec.encoder.added.uncertain}
        self._cut_points = {token: text for text, token in codec.control_tokens.items() if token not in unreliable}
        self._aligner = Aligner(tokenizer, set(codec.control_tokens.values()))
        self.kept = EncodedPrompt()

    def prompt(self, messages: list[Message], limit: int | None) -> EncodedPrompt:
        prompt = self._encode(self._renderer.prompt(messages), messages)
        room = limit
        while limit is not None and room is not None and len(prompt) > limit:
            kept = truncate_prompt(self._renderer.adapted(messages), self._length_of, room)
            prompt = self._encode(self._renderer.unchecked_prompt(kept), kept)
            # Sampled ids can take more tokens than their text does.
            room = min(room - 1, limit - (len(prompt) - len(prompt.canonical)))
        return prompt

    def keep(self, prompt: EncodedPrompt) -> None:
        self.kept = prompt

    def add_reply(self, prompt: EncodedPrompt, reply: Reply, messages: list[Message]) -> None:
        self.kept = replace(prompt, reply=reply)

    def _length_of(self, messages: list[Message]) -> int:
        text = self._renderer.unchecked_prompt(messages)
        return len(self._encoder.encode(text))

    def _encode(self, text: str, messages: list[Message]) -> EncodedPrompt:
        last = self.kept
        position, count = self._unchanged(text)
        tail = self._encoder.encode(text[position:])
        if count and tail[0] != last.canonical[count]:
            count, tail = 0, self._encoder.encode(text)
        canonical = last.canonical[:count]
        canonical += tail
        return EncodedPrompt(
            text, canonical, self._patches(canonical, count, messages) if last.patches or last.reply else []
        )

    def _patches(self, canonical: list[int], unchanged: int, messages: list[Message]) -> list[Patch]:
        """Carry the sampled ids over to a new prompt, whose first `unchanged` canonical ids are the last one's."""
        last = self.kept
        settled = bisect_right(last.patches, unchanged, key=lambda patch: patch.end)
        moved = last.patches[settled:]
        start = min(unchanged, moved[0].start) if moved else unchanged
        old = patched(last.canonical, moved, start) + (last.reply.ids if last.reply else [])
        found, old_used, new_used = self._aligner.at_start(old, canonical[start:], start)
        if old_used < len(old) and (moved or (last.reply and self._is_odd(last.reply))):
            # The template rewrote something. The search ends with the last reply, since a user may quote it.
            start += new_used
            found += self._aligner.anywhere(old[old_used:], canonical[start : self._replies_end(messages)], start)
        return last.patches[:settled] + found

    def _replies_end(self, messages: list[Message]) -> int:
        """How many canonical ids the prompt has up to the end of its last reply."""
        rendering, turn = self._renderer.last_turn(messages)
        return len(self._encoder.encode(rendering.text[: turn[1]])) if turn else 0

    def _is_odd(self, reply: Reply) -> bool:
        """Whether the model spelled its text in other tokens than the encoder would."""
        return all(reply.body != self._encoder.encode(reply.text, continues=continues) for continues in (True, False))

    def _unchanged(self, text: str) -> tuple[int, int]:
        """The place of the last control token that `text` shares with the last prompt, in characters and in ids.

        Nothing before a control token depends on what comes after it, so the ids up to there can stay.
        """
        old, ids = self.kept.text, self.kept.canonical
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
