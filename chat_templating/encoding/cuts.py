"""Where a text can be cut so that its pieces encode as the whole does, found without reading the whole.

Such a place follows an *anchor*: an added token that is matched wherever its characters stand.
"""

import re
from collections.abc import Iterable

from chat_templating.encoding.added_tokens import AddedTokens, end_of_whitespace
from chat_templating.template.markers import any_of


class Cuts:
    def __init__(self, added: AddedTokens, mark: str) -> None:
        """`mark` is the escaper's. A token that it follows may be text, so that is no place to cut."""
        self.anchors = _anchors(added)
        anchor = rf"(?:{any_of(self.anchors)})(?=[^{mark}])"
        self._first = re.compile(anchor).search
        # `re` jumps to the end, and searches backwards from there.
        self._last = re.compile(rf"(?s:.*){anchor}").match
        self._longest = max(map(len, self.anchors), default=0)
        self._stripping = tuple(text for text in self.anchors if added.by_id[added.ids[text]].rstrip)

    def before(self, text: str, position: int, searched: int) -> int:
        """The last cut up to `position`. It lies later if its anchor takes the whitespace there.

        The search goes no further back than to `searched`, and gives 0 if it finds nothing.
        """
        found = self._last(text, searched - self._longest, position + 1)
        if found is None:
            return 0
        return self._after_whitespace(text, found.end()) if self._stripping else found.end()

    def after(self, text: str, position: int) -> int:
        """The first cut whose anchor starts at `position` or later, or else the end."""
        found = self._first(text, position)
        return len(text) if found is None else self._after_whitespace(text, found.end())

    def _after_whitespace(self, text: str, end: int) -> int:
        return end_of_whitespace(text, end) if text.endswith(self._stripping, 0, end) else end


def _anchors(added: AddedTokens) -> frozenset[str]:
    """`tokenizers` matches in two rounds, first the tokens that are not `normalized`, each from the left."""
    tokens = added.by_id.values()
    first_round = [token.content for token in tokens if not token.normalized]
    first_endings, all_endings = _endings(first_round), _endings(added.ids)
    first_beginnings = _beginnings(first_round)
    in_first_round = re.compile(any_of(first_round)).search if len(first_round) < len(tokens) else None
    enclosed = _enclosed(added)
    any_opens_with_space = any(text[0].isspace() for text in added.ids)
    any_single_word = any(token.single_word for token in tokens)

    def is_anchor(token_id: int) -> bool:
        token = added.by_id[token_id]
        text = token.content
        if token_id in added.uncertain or text in enclosed or text != text.strip():
            return False
        # The next token may start within the whitespace that this one takes, or look back at its last letter.
        if (token.rstrip and any_opens_with_space) or (any_single_word and not _is_punctuation(text[-1])):
            return False
        if not token.normalized:
            return first_endings.isdisjoint(_beginnings([text]))
        return (
            all_endings.isdisjoint(_beginnings([text]))
            and first_beginnings.isdisjoint(_endings([text]))
            and not (in_first_round and in_first_round(text))
        )

    return frozenset(text for text, token_id in added.ids.items() if is_anchor(token_id))


def _is_punctuation(character: str) -> bool:
    return character.isascii() and not character.isalnum() and character != "_"


def _beginnings(texts: Iterable[str]) -> set[str]:
    return {text[:length] for text in texts for length in range(1, len(text))}


def _endings(texts: Iterable[str]) -> set[str]:
    return {text[start:] for text in texts for start in range(1, len(text))}


def _enclosed(added: AddedTokens) -> set[str]:
    """The tokens that are part of a longer one."""
    initials = {text[0] for text in added.ids}
    tails = [ending for ending in _endings(added.ids) if ending[0] in initials]
    return added.ids.keys() & {*_beginnings(added.ids), *tails, *_beginnings(tails)}
