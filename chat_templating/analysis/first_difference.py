"""Comparing two renderings of one conversation: the first token that differs, and the likely cause."""

from collections.abc import Iterable
from dataclasses import dataclass

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Difference
from chat_templating.analysis.spelling import spell
from chat_templating.analysis.visible import visible
from chat_templating.conversation.sequences import common_length
from chat_templating.template.markers import Units

_CONTEXT = 5
_REFUSED = "(refused, or part of it left out)"


@dataclass(frozen=True)
class RenderedChat:
    """`text` is None where the template refuses. `control_tokens` are given where the ids are a contract's."""

    model_format: ModelFormat
    text: str | None
    ids: list[int] | None = None
    control_tokens: dict[str, int] | None = None

    def controls(self) -> dict[str, int]:
        if self.control_tokens is None:
            return self.model_format.control_tokens_in([self.text or ""])
        return {token: token_id for token, token_id in self.control_tokens.items() if token in (self.text or "")}

    def around(self, position: int) -> str:
        """The token at `position` in brackets with its id, between its neighbours."""
        ids = (self.ids or [])[max(position - _CONTEXT, 0) : position + _CONTEXT + 1]
        texts = spell(self.model_format.tokenizer, ids)
        if self.control_tokens is not None:
            # The vocabulary of a contract's ids is gone, and today's may spell them as something else.
            texts = {
                i: text if text and text.strip(" \ufffd") in (self.text or "") else f"‹{i}›"
                for i, text in texts.items()
            }
            texts |= {token_id: token for token, token_id in self.control_tokens.items()}
        at = min(position, _CONTEXT)
        return _bracketed([texts[i] for i in ids], at, f" #{ids[at]}" if at < len(ids) else "")


def compare_rendered(key: str, pairs: Iterable[tuple[str, RenderedChat, RenderedChat]]) -> list[Difference]:
    """One difference for all the conversations that part ways at the same token for the same reason."""
    alike: dict[tuple[str, ...], Difference] = {}
    for name, expected, found in pairs:
        if (expected.text, expected.ids) != (found.text, found.ids):
            difference = _describe(key, expected, found)
            tokens = (side.partition("⟦")[2].partition("⟧")[0] for side in (difference.expected, difference.found))
            alike.setdefault((difference.cause, *tokens), difference).conversations.append(name)
    return list(alike.values())


def _describe(key: str, expected: RenderedChat, found: RenderedChat) -> Difference:
    if expected.text is None or found.text is None:
        shown = [_REFUSED if side.text is None else "(rendered)" for side in (expected, found)]
        return Difference(key, shown[0], shown[1], "Only one of the two templates accepts this conversation.")
    cause = _text_cause(expected, found) if expected.text != found.text else _id_cause(expected, found)
    if expected.ids is not None and found.ids is not None and expected.ids != found.ids:
        position = common_length(expected.ids, found.ids)
        return Difference(key, expected.around(position), found.around(position), cause, position)
    return text_difference(key, expected.text, found.text, cause)


def text_difference(key: str, expected: str, found: str, cause: str) -> Difference:
    """Where there are no ids, or they are equal, the first marker, word or space that differs."""
    first, second = Units(()).split(expected), Units(()).split(found)
    position = common_length(first, second)
    start = max(position - 2 * _CONTEXT, 0)
    shown = [_bracketed(units[start : position + 2 * _CONTEXT], position - start) for units in (first, second)]
    return Difference(key, shown[0], shown[1], cause)


def _bracketed(texts: list[str], at: int, suffix: str = "") -> str:
    token = visible(texts[at]) + suffix if at < len(texts) else "end of text"
    return f"{visible(''.join(texts[:at]))}⟦{token}⟧{visible(''.join(texts[at + 1 :]))}"


def _text_cause(expected: RenderedChat, found: RenderedChat) -> str:
    before, now = expected.text or "", found.text or ""
    for name in ("eos", "bos"):
        old, new = (side.model_format.special_tokens.get(f"{name}_token") or "" for side in (expected, found))
        swapped = (before.replace(old, new), now) if old else (before, now.replace(new, ""))
        if common_length(*swapped) > common_length(before, now) or swapped[0] == swapped[1]:
            return f"Another {name.upper()} token: {new or 'none'} instead of {old or 'none'}."
    if "".join(before.split()) == "".join(now.split()):
        return "The template writes other whitespace."
    if expected.model_format.templates == found.model_format.templates:
        return "The same template gives other text: another special token or library version, or an edited contract."
    return "The template writes other text."


def _id_cause(expected: RenderedChat, found: RenderedChat) -> str:
    before, now = expected.controls(), found.controls()
    if gained := [token for token in now if token not in before]:
        return f"The text is the same, but a marker became a single token: {', '.join(gained)}."
    if lost := [token for token in before if token not in now]:
        return f"The text is the same, but a marker is no longer a single token: {', '.join(lost)}."
    if moved := [token for token in before if before[token] != now[token]]:
        return f"The text is the same, but the vocabulary has other ids for {', '.join(moved)}."
    return (
        "The text is the same, but it is split differently: another vocabulary, tokenizer setting or library version."
    )
