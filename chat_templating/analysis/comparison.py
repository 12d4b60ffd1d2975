"""`diff`: two models, revisions or templates, compared by the tokens that they produce."""

from dataclasses import replace

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Difference, Report
from chat_templating.analysis.sources import (
    LoadedSource,
    NameOrTokenizer,
    load_templates,
    load_vocabulary,
    subfolders_for,
)
from chat_templating.analysis.template_comparison import REWORDED, compare_templates
from chat_templating.storage.tokens import STAND_IN_TOKENS
from chat_templating.template.selection import DEFAULT


def diff(
    a: NameOrTokenizer, b: NameOrTokenizer, tokenizer: "NameOrTokenizer | None" = None, *, subfolder: str | None = None
) -> Report:
    """Each side is a tokenizer, a Hub id (`id@revision` for a revision), a folder, a file or a built-in format.

    A side without a vocabulary borrows the other's. `tokenizer` replaces the vocabulary of both.
    `subfolder` is looked for in each of the three that is a folder or a Hub repo.
    """
    in_a, in_b, in_lender = subfolders_for([a, b, tokenizer], subfolder)
    sides = [load_templates(a, subfolder=in_a), load_templates(b, subfolder=in_b)]
    if tokenizer is not None:
        lender = load_vocabulary(tokenizer, in_lender)
        first, second = (side.on_tokenizer_of(lender).model_format for side in sides)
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


def _completed(side: LoadedSource, other: LoadedSource) -> ModelFormat:
    """What a side lacks comes from the other. A GGUF file or a config has special tokens, but no vocabulary."""
    own = side.model_format
    tokens = other.model_format.special_tokens if own.special_tokens is STAND_IN_TOKENS else own.special_tokens
    return replace(
        own, special_tokens=tokens, tokenizer=other.model_format.tokenizer if own.tokenizer is None else own.tokenizer
    )


def _stops(first: ModelFormat, second: ModelFormat) -> list[Difference]:
    """EOS ends generation even where no template writes it."""
    if first.tokenizer is None or DEFAULT not in first.templates.keys() & second.templates.keys():
        return []
    stops = [side.stop_token_ids for side in (first, second)]
    if set(stops[0]) == set(stops[1]):
        return []
    return [Difference("stop_token_ids", str(stops[0]), str(stops[1]), "Generation stops on other tokens.")]
