"""Holding a tokenizer against a contract's terms."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.contract import origin, recording
from chat_templating.contract.behaviour import REWORDED, compare_templates
from chat_templating.contract.report import Difference, Report
from chat_templating.contract.roles import RolePatterns
from chat_templating.contract.samples import Sample, compare_samples
from chat_templating.contract.schema import Terms
from chat_templating.contract.subject import Subject
from chat_templating.contract.visible import shown
from chat_templating.errors import ChatTemplateError, InvalidTemplateError, LimitError
from chat_templating.storage.copies import DEFAULT
from chat_templating.template.chat_template import compile_template
from chat_templating.template.samples import Chat


def verify_terms(terms: Terms, subject: Subject) -> Report:
    subject = replace(subject, date=terms.date or subject.date)
    if subject.fault:
        return Report(subject.name, [Difference("chat_template_text", "a template", "none that works", subject.fault)])
    agreed = replace(subject, templates=_agreed_templates(terms, subject))
    report = Report(subject.name)
    report.differences += _conversations(terms, agreed, subject)
    if agreed.templates != subject.templates and not report.differences:
        report.differences += compare_templates(agreed, subject)
    # A changed conversation shows the fault best, and the patterns would only repeat it.
    rules = [_tokens] if report.differences else [_tokens, _roles, _generation_prompt]
    report.differences += [difference for rule in rules for difference in rule(terms, subject)]
    if agreed.templates != subject.templates and report.ok:
        report.notes.append(REWORDED)
    report.notes += _notes(terms, subject)
    return report


def _agreed_templates(terms: Terms, subject: Subject) -> dict[str, str]:
    """Where a typed contract is silent, the tokenizer's own stand in."""
    named = {name: source for name, source in subject.templates.items() if name != DEFAULT}
    templates = dict(named if terms.named_templates is None else terms.named_templates)
    default = subject.templates.get(DEFAULT) if terms.chat_template_text is None else terms.chat_template_text
    templates = {DEFAULT: default or ""} | templates
    for name, source in templates.items():
        try:
            if source != subject.templates.get(name):
                compile_template(source)
        except (InvalidTemplateError, LimitError) as error:
            key = "chat_template_text" if name == DEFAULT else f"named_templates.{name}"
            raise ChatTemplateError(f"The contract's model_contract.{key} cannot be used. {error}") from None
    return templates


def _conversations(terms: Terms, agreed: Subject, subject: Subject) -> list[Difference]:
    recorded = terms.conversations or []
    tokens = {f"{name}_token": token for name, token in terms.special_tokens if token is not None}
    then = replace(agreed, special_tokens=tokens)
    texts = [subject.text(Chat(c.name, c.messages, c.add_generation_prompt, c.tools, c.documents)) for c in recorded]
    pairs = (
        (entry.name, Sample(then, entry.text, entry.ids, terms.control_tokens or {}), Sample(subject, text, ids))
        for entry, text, ids in zip(recorded, texts, subject.encode([text or "" for text in texts]), strict=True)
    )
    return compare_samples("conversations", pairs)


def _tokens(terms: Terms, subject: Subject) -> Iterator[Difference]:
    for name, expected in terms.special_tokens:
        if (expected or None) != (found := subject.special_tokens.get(f"{name}_token") or None):
            cause = f"The tokenizer has another {name.upper()} token."
            yield Difference(f"special_tokens.{name}", shown(expected), shown(found), cause)
    if terms.stop_token_ids is not None and set(terms.stop_token_ids) != set(subject.codec.stop_token_ids):
        cause = "EOS or the end of turn changed, so generation stops on other tokens."
        yield Difference("stop_token_ids", str(terms.stop_token_ids), str(subject.codec.stop_token_ids), cause)
    if terms.control_tokens is not None:
        yield from _control_tokens(terms, terms.control_tokens, subject)


def _control_tokens(terms: Terms, recorded: dict[str, int], subject: Subject) -> Iterator[Difference]:
    """A marker may matter though no fixed conversation holds it, as those of reasoning do."""
    agreed_texts = [entry.text for entry in terms.conversations or ()]
    agreed_texts += [terms.chat_template_text or "", *(terms.named_templates or {}).values()]
    added = subject.codec.encoder.added.ids
    now = subject.control_tokens_in(agreed_texts) | {token: added[token] for token in recorded if token in added}
    if changed := [token for token in recorded | now if recorded.get(token) != now.get(token)]:
        sides = [", ".join(f"{shown(t)} = {ids.get(t, 'plain text')}" for t in changed) for ids in (recorded, now)]
        cause = "A marker became a token, stopped being one, or has another id."
        yield Difference("control_tokens", sides[0], sides[1], cause)


def _roles(terms: Terms, subject: Subject) -> Iterator[Difference]:
    roles = RolePatterns(subject)
    for role, pattern in terms.roles:
        if not roles.holds(role, pattern):
            cause = f"The template writes {role} messages in another way."
            cause += " YAML reads \\n as a newline only in double quotes." if "\\n" in (pattern or "") else ""
            yield Difference(f"roles.{role}", shown(pattern), shown(roles.patterns[role]), cause)


def _generation_prompt(terms: Terms, subject: Subject) -> Iterator[Difference]:
    has_effect = recording.generation_prompt_has_effect(subject)
    if terms.generation_prompt_has_effect not in (None, has_effect):
        cause = "The template treats add_generation_prompt differently."
        yield Difference("generation_prompt_has_effect", shown(not has_effect), shown(has_effect), cause)
    if has_effect and not terms.add_generation_prompt_on_inference:
        cause = "Without the generation prompt, the model may go on with the user's turn."
        yield Difference("add_generation_prompt_on_inference", "false", "true is needed", cause)
    if has_effect and terms.add_generation_prompt_on_training:
        cause = "With the generation prompt, each training row ends in a header that has no reply."
        yield Difference("add_generation_prompt_on_training", "true", "false is needed", cause)


def _notes(terms: Terms, subject: Subject) -> Iterator[str]:
    revision = origin.revision_of(subject.tokenizer)
    if terms.tokenizer_revision and not (revision or "").startswith(terms.tokenizer_revision):
        yield f"The tokenizer's revision is {revision or 'unknown'}, and the contract's is {terms.tokenizer_revision}."
    if terms.chat_template_source != (source := recording.template_source(subject.tokenizer)):
        yield f"The template comes from {source}, and the contract's came from {terms.chat_template_source}."
    for name, version in origin.library_versions().items():
        if (recorded := (terms.libraries or {}).get(name, version)) != version:
            yield f"{name} is at {version}, and was at {recorded}."
    if terms.chat_template_text is None:
        yield "The contract has no chat_template_text, so the template itself was not compared."
    if terms.conversations is None:
        yield "The contract has no token ids, so a changed vocabulary would pass. `chat-templating contract` adds them."
