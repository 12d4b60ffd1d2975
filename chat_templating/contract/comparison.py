"""`diff`: two models, revisions or templates, compared by the tokens that they produce."""

from dataclasses import replace
from typing import Any

from chat_templating.contract.behaviour import REWORDED, compare_templates
from chat_templating.contract.loading import Opened, open_source, open_tokenizer
from chat_templating.contract.report import Difference, Report
from chat_templating.contract.subject import Subject
from chat_templating.storage.copies import DEFAULT
from chat_templating.storage.tokens import STAND_IN_TOKENS


def diff(a: Any, b: Any, tokenizer: Any = None) -> Report:
    """Each side is a tokenizer, a Hub id (`id@revision` for a revision), a folder, a file or a built-in format.

    A side without a vocabulary borrows the other's. `tokenizer` replaces the vocabulary of both.
    """
    sides = [open_source(a), open_source(b)]
    if tokenizer is not None:
        lender = open_tokenizer(tokenizer)
        first, second = (side.on_tokenizer_of(lender).subject for side in sides)
    else:
        first, second = _completed(sides[0], sides[1]), _completed(sides[1], sides[0])
    differences = compare_templates(first, second) + _stops(first, second)
    report = Report(f"A = {first.name}, B = {second.name}", differences, labels=("A", "B"))
    if report.ok and first.templates != second.templates:
        report.notes.append(REWORDED)
    if first.tokenizer is None:
        report.notes.append("Neither side has a vocabulary, so text was compared. For tokens, name a tokenizer.")
    report.notes += [sentence for side in sides for sentence in side.disagreements]
    return report


def _completed(side: Opened, other: Opened) -> Subject:
    """What a side lacks comes from the other. A GGUF file or a config has special tokens, but no vocabulary."""
    own = side.subject
    tokens = other.subject.special_tokens if own.special_tokens is STAND_IN_TOKENS else own.special_tokens
    return replace(
        own, special_tokens=tokens, tokenizer=other.subject.tokenizer if own.tokenizer is None else own.tokenizer
    )


def _stops(first: Subject, second: Subject) -> list[Difference]:
    """EOS ends generation even where no template writes it."""
    if first.tokenizer is None or DEFAULT not in first.templates.keys() & second.templates.keys():
        return []
    stops = [side.codec.stop_token_ids for side in (first, second)]
    if set(stops[0]) == set(stops[1]):
        return []
    return [Difference("stop_token_ids", str(stops[0]), str(stops[1]), "Generation stops on other tokens.")]
