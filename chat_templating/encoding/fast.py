"""fastokens, for the pipelines and texts on which it gives the ids of `tokenizers`."""

from itertools import starmap
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.encoding.agreement import Plan, merges_alike, plan_for, serialized
from chat_templating.encoding.cuts import Cuts
from chat_templating.encoding.plain_spaces import with_plain_spaces

if TYPE_CHECKING:
    import fastokens

# A text, and whether added tokens are matched in it.
Segment = tuple[str, bool]

_SEGMENT_CACHE_BYTES = 4 << 20
# fastokens fills a table on its first text, and lets other threads run meanwhile if that has 32 KiB.
_FIRST_TEXT = "word " * 7000


class FastEncoder:
    def __init__(self, tokenizer: "fastokens.Tokenizer", plan: Plan, added: AddedTokens, cuts: Cuts) -> None:
        self._tokenizer, self._plan, self._added, self._cuts = tokenizer, plan, added, cuts

    def encode(self, text: str, continues: bool, with_added: bool = True) -> list[int] | None:
        """None for a text that is left to `tokenizers`."""
        plan = self._plan
        # No doubtful character is ASCII.
        if (plan.longest_stretch or not text.isascii()) and not self._agrees_on(text, with_added):
            return None
        if plan.first_space and not continues and text[:1] not in ("", " ", plan.first_space):
            opening = self._added.pattern.match(text) if with_added else None
            if opening is None:
                text = " " + text
            elif not self._is_surely_matched(opening[0]):
                return None
        try:
            return (self._tokenizer.encode(text) if with_added else self._tokenizer.encode_ordinary(text)).ids
        except ValueError:
            # It refuses bytes that the vocabulary lacks, which `tokenizers` skips, and halves of surrogate pairs.
            return None

    def encode_segments(self, segments: list[Segment], continues: bool) -> list[int] | None:
        """The ids of each in turn, as if an added token stood between them."""
        if (self._plan.first_space and not continues) or not all(starmap(self._agrees_on, segments)):
            return None
        try:
            return self._tokenizer.encode_segments(segments).ids
        except ValueError:
            return None

    def _agrees_on(self, text: str, with_added: bool) -> bool:
        for character in self._plan.doubtful_characters:
            if character in text:
                return False
        longest = self._plan.longest_stretch
        return longest is None or self._has_short_stretches(text, longest, with_added)

    def _is_surely_matched(self, opening: str) -> bool:
        token = self._added.by_id[self._added.ids[opening]]
        return opening in self._cuts.anchors or not (token.normalized or token.single_word)

    def _has_short_stretches(self, text: str, longest: int, with_added: bool) -> bool:
        position = 0
        while len(text) - position > longest:
            cut = self._cuts.before(text, position + longest, position) if with_added else position
            if cut <= position:
                return False
            position = cut
        return True


def build_fast_encoder(backend: Tokenizer, added: AddedTokens, cuts: Cuts) -> FastEncoder | None:
    """None where fastokens is not installed, or might not give the ids of `backend`."""
    try:
        import fastokens
    except ImportError:
        return None
    plan = plan_for(backend, added)
    if plan is None:
        return None
    model = backend.model.__getstate__()
    if not merges_alike(backend, plan, model):
        return None
    plan, model = with_plain_spaces(plan, added, model)
    try:
        tokenizer = fastokens.Tokenizer.from_json_str(serialized(plan, added, model))
        tokenizer.encode_ordinary(_FIRST_TEXT)
    except ValueError:  # Such as for a vocabulary with gaps among its ids.
        return None
    # System prompts, tools and history recur.
    tokenizer.enable_segment_cache(_SEGMENT_CACHE_BYTES)
    return FastEncoder(tokenizer, plan, added, cuts)
