"""`check`: auditing a template by running it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from chat_templating.contract.audit import inputs, tokens, turns
from chat_templating.contract.audit.findings import SEVERITIES, Audit, Example, Finding
from chat_templating.contract.loading import open_source, open_tokenizer
from chat_templating.contract.subject import Subject
from chat_templating.storage.checkpoint import Checkpoint

__all__ = ["Audit", "Finding", "check"]

_RULES = (
    inputs.system_messages,
    inputs.optional_fields,
    tokens.beginning_of_sequence,
    tokens.split_markers,
    turns.generation_prompt,
    turns.dangling_header,
    turns.rewritten_history,
    turns.leaked_indentation,
)
_NO_VOCABULARY = "Not checked without a vocabulary (--tokenizer): a missing BOS, split markers, the stop tokens."


def check(source: Any, revision: str | None = None, tokenizer: Any = None) -> Audit:
    """Audit each template of a tokenizer, Hub id, folder, GGUF file, template file or built-in format.

    With `tokenizer`, the templates are audited as if they were stored with that model.
    """
    opened = open_source(source, revision)
    if tokenizer is not None:
        opened = opened.on_tokenizer_of(open_tokenizer(tokenizer))
    subject = opened.subject
    alone = {name: subject.with_template(text) for name, text in subject.templates.items()}
    findings = [_disagreement(sentence, next(iter(alone.values()))) for sentence in opened.disagreements]
    for name, one in alone.items():
        findings += [replace(finding, template=name) for finding in _findings(one, opened.checkpoint)]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Audit(subject.name, findings, [_NO_VOCABULARY] * (subject.tokenizer is None))


def _findings(subject: Subject, checkpoint: Checkpoint | None) -> Iterator[Finding]:
    if fatal := inputs.essentials(subject):
        # The other rules read the text of plain chats.
        yield fatal
        return
    for rule in _RULES:
        yield from rule(subject)
    yield from tokens.end_of_turn(subject, checkpoint)


def _disagreement(sentence: str, subject: Subject) -> Finding:
    cost = "The prompt depends on which program loads the model."
    fix = "Store the right one in every place with `chat-templating set` or `push`."
    return Finding("copies-disagree", "error", sentence, Example.of(subject, turns.PROMPT), cost, fix)
