"""`check`: auditing a template by running it."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.analysis.audit import inputs, media, tokens, turns
from chat_templating.analysis.audit.findings import SEVERITIES, Audit, Example, Finding
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.sources import NameOrTokenizer, load_templates, load_vocabulary, subfolders_for
from chat_templating.storage.checkpoint import Checkpoint

__all__ = ["Audit", "Finding", "check"]

_RULES = (
    inputs.system_messages,
    inputs.optional_fields,
    media.placeholders,
    tokens.beginning_of_sequence,
    tokens.split_markers,
    turns.generation_prompt,
    turns.dangling_header,
    turns.rewritten_history,
    turns.leaked_indentation,
)
_NO_VOCABULARY = "Not checked without a vocabulary (--tokenizer): a missing BOS, split markers, the stop tokens."


def check(
    source: NameOrTokenizer,
    revision: str | None = None,
    tokenizer: "NameOrTokenizer | None" = None,
    *,
    subfolder: str | None = None,
) -> Audit:
    """Audit each template of a tokenizer, Hub id, folder, GGUF file, template file or built-in format.

    With `tokenizer`, the templates are audited as if they were stored with that model.
    `subfolder` is looked for in each of the two that is a folder or a Hub repo.
    """
    in_source, in_lender = subfolders_for([source, tokenizer], subfolder)
    loaded = load_templates(source, revision, in_source)
    if tokenizer is not None:
        loaded = loaded.on_tokenizer_of(load_vocabulary(tokenizer, in_lender))
    model_format = loaded.model_format
    alone = {name: model_format.with_template(text) for name, text in model_format.templates.items()}
    findings = [_disagreement(sentence, next(iter(alone.values()))) for sentence in loaded.disagreements]
    for name, one in alone.items():
        findings += [replace(finding, template=name) for finding in _findings(one, loaded.checkpoint)]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    needs = {name: phrases for name, one in alone.items() if (phrases := inputs.rearrangements(one))}
    return Audit(model_format.name, findings, [_NO_VOCABULARY] if model_format.tokenizer is None else [], needs)


def _findings(model_format: ModelFormat, checkpoint: Checkpoint | None) -> Iterator[Finding]:
    if fatal := inputs.essentials(model_format):
        # The other rules read the text of plain chats.
        yield fatal
        return
    for rule in _RULES:
        yield from rule(model_format)
    yield from tokens.end_of_turn(model_format, checkpoint)


def _disagreement(sentence: str, model_format: ModelFormat) -> Finding:
    cost = "The prompt depends on which program loads the model."
    fix = "Store the right one in every place with `chat-templating set` or `push`."
    return Finding("copies-disagree", "error", sentence, Example.of(model_format, turns.PROMPT), cost, fix)
