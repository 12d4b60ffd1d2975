"""A prompt's tokens, each with its text, where it came from and whether it is learned."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING

from chat_templating.analysis.spelling import spell
from chat_templating.analysis.visible import visible
from chat_templating.encoding import ChatCodec
from chat_templating.replies.ids import decoded
from chat_templating.template import Origin, Rendering
from chat_templating.template.spans import Range

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# A token can end one character and start the next, so more than a character's four bytes may hang together.
_MAX_SHARING = 16


@dataclass(frozen=True, slots=True)
class Token:
    """`source` is the place in the caller's input, such as "messages[2].content", or None for the template's own text.

    `message` is the position in the caller's list, and `role` the standard role of that message.
    Tokens that share a character each have it as their `text`, and `part` is then "1/3", "2/3" and so on.
    `medium` is "image", "audio" or "video" for each of the tokens that stand for one.
    """

    id: int
    text: str
    message: int | None
    role: str | None
    source: str | None
    control: bool
    learned: bool
    part: str | None = None
    medium: str | None = None

    @property
    def shown(self) -> str:
        """The text with its whitespace and invisible characters spelt out."""
        if self.medium and self.text.startswith(f"[{self.medium}:"):
            return self.text
        return visible(self.text) + (f"({self.part})" if self.part else "")


def blocks(tokens: Iterable[Token]) -> Iterator[tuple[int, Token]]:
    """Each token with its position, where one stands for the whole run of a medium."""
    position = 0
    for (medium, _), group in groupby(tokens, key=lambda token: (token.medium, token.source)):
        run = list(group)
        if medium is None:
            yield from enumerate(run, position)
        else:
            yield position, replace(run[0], text=f"[{medium}: {len(run):,} tokens]", control=True, part=None)
        position += len(run)


def tokens_of_rendering(
    tok: "PreTrainedTokenizerBase", codec: ChatCodec, rendering: Rendering, ids: list[int], learned: Collection[int]
) -> Iterator[Token]:
    """`learned` holds positions in `ids`."""
    texts, control_ids = spell(tok, ids), set(codec.control_tokens.values())
    offsets, unescaped = codec.encoder.offsets(rendering.text), codec.encoder.escaper.unescape(rendering.text)
    partial = {token_id for token_id, text in texts.items() if _is_partial(text)}
    sharing = Counter(end for token_id, (_, end) in zip(ids, offsets, strict=True) if token_id in partial)
    seen: Counter[int] = Counter()
    origins = _origins(rendering, offsets)
    for position, (token_id, (start, end), origin) in enumerate(zip(ids, offsets, origins, strict=True)):
        text, part = texts[token_id], None
        if token_id in partial:
            seen[end] += 1
            text = unescaped.text[unescaped.position_of(start) : unescaped.position_of(end)]
            part = f"{seen[end]}/{sharing[end]}" if sharing[end] > 1 else None
        message, role, source = (origin.message, origin.role, origin.path) if origin else (None, None, None)
        yield Token(token_id, text, message, role, source, token_id in control_ids, position in learned, part)


def tokens_of_row(
    tok: "PreTrainedTokenizerBase", ids: list[int], control_ids: Collection[int], learned: Collection[int]
) -> Iterator[Token]:
    """Ids alone do not tell where they came from."""
    texts, start = spell(tok, ids), 0
    while start < len(ids):
        group = _sharing_a_character(tok, ids[start : start + _MAX_SHARING], texts)
        text = texts[group[0]] if len(group) == 1 else decoded(tok, group)
        for at, token_id in enumerate(group):
            part = f"{at + 1}/{len(group)}" if len(group) > 1 else None
            yield Token(token_id, text, None, None, None, token_id in control_ids, start + at in learned, part)
        start += len(group)


def _sharing_a_character(tok: "PreTrainedTokenizerBase", ids: list[int], texts: dict[int, str]) -> list[int]:
    """The fewest first ids that spell whole characters, or the first alone if none do."""
    if _is_partial(texts[ids[0]]):
        for count in range(2, len(ids) + 1):
            if not _is_partial(decoded(tok, ids[:count])):
                return ids[:count]
    return ids[:1]


def _is_partial(text: str) -> bool:
    """A token that holds only some bytes of a character decodes to the replacement character, or to nothing."""
    return not text or "\ufffd" in text


def _origins(rendering: Rendering, offsets: list[Range]) -> Iterator[Origin | None]:
    """For each token, the first input that it overlaps."""
    spans, at = [span for span in rendering.spans if span.end > span.start], 0
    for start, end in offsets:
        while at < len(spans) and spans[at].end <= start:
            at += 1
        # Some tokenizers report a space as a token of no width, at the space's end.
        if start == end and at and spans[at - 1].end == start:
            yield spans[at - 1].origin
        else:
            yield spans[at].origin if at < len(spans) and spans[at].start < end else None
