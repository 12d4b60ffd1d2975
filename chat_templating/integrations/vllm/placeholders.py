"""Telling the media placeholders that vLLM writes into a message's text from those that a user typed."""

import re
import secrets
from collections.abc import Sequence

from vllm.renderers.chat_utils.chat_message import has_non_text_content

from chat_templating.messages import Json

_TEXT_KEYS = ("text", "refusal", "thinking")


class Placeholders:
    """For a template that takes content as one string. Each of us sees only stand-ins for what the other wrote.

    While vLLM joins the parts of a message, its texts are hidden, so whatever else the result holds is vLLM's.
    While we render, that is hidden in turn, so it is not escaped.
    """

    def __init__(self, messages: Sequence[Json]) -> None:
        # No client can guess it.
        self._prefix = f"x{secrets.token_hex(12)}n"
        self._stand_in = re.compile(rf"{self._prefix}(\d+)x")
        self._hidden: list[str] = []
        self._with_media = [at for at, message in enumerate(messages) if has_non_text_content([message])]
        self.messages_for_vllm = list(messages)
        for at in self._with_media:
            if isinstance(parts := messages[at].get("content"), list):
                self.messages_for_vllm[at] = {**messages[at], "content": [self._hide_text(part) for part in parts]}

    def for_rendering(self, conversation: Sequence[Json]) -> list[Json]:
        """vLLM's result, with the texts back and its placeholders hidden."""

        def swap(line: str) -> str:
            return self.reveal(line) if not line or self._stand_in.fullmatch(line) else self._hide(line)

        swapped = list(conversation)
        for at in self._with_media:
            lines = conversation[at]["content"].split("\n")
            swapped[at] = {**conversation[at], "content": "\n".join(map(swap, lines))}
        return swapped

    def revealed(self, conversation: Sequence[Json]) -> list[Json]:
        return [{**message, "content": self.reveal(message["content"])} for message in conversation]

    def reveal(self, text: str) -> str:
        return self._stand_in.sub(lambda found: self._hidden[int(found[1])], text)

    def _hide_text(self, part: str | Json) -> str | Json:
        if isinstance(part, str):
            return part and self._hide(part)
        texts = {key: part[key] for key in _TEXT_KEYS if isinstance(part.get(key), str) and part[key]}
        if part.get("type") == "tool_reference":
            texts = {"name": str(part.get("name"))}
        return part | {key: self._hide(text) for key, text in texts.items()}

    def _hide(self, text: str) -> str:
        self._hidden.append(text)
        return f"{self._prefix}{len(self._hidden) - 1}x"
