"""Holding a tokenizer against a contract's terms."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.analysis.first_difference import RenderedChat, compare_rendered
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Difference, Report
from chat_templating.analysis.role_patterns import RolePatterns
from chat_templating.analysis.template_comparison import REWORDED, compare_templates
from chat_templating.analysis.visible import shown
from chat_templating.contract import origin, recording, version_1
from chat_templating.contract.schema import RecordedConversation, Terms
from chat_templating.template.samples import SampleChat
from chat_templating.template.selection import DEFAULT


def verify_terms(terms: Terms, model_format: ModelFormat) -> Report:
    model_format = replace(model_format, date=terms.date or model_format.date)
    if model_format.fault:
        return Report(
            model_format.name, [Difference("chat_template_text", "a template", "none that works", model_format.fault)]
        )
    agreed = replace(model_format, templates=_agreed_templates(terms, model_format))
    agreed.require_valid_templates(_key_of_template)
    report = Report(model_format.name)
    report.differences += _conversations(terms, agreed, model_format)
    if agreed.templates != model_format.templates and not report.differences:
        report.differences += compare_templates(agreed, model_format)
    # A changed conversation shows the fault best, and the patterns would only repeat it.
    rules = [_tokens] if report.differences else [_tokens, _roles, _generation_prompt]
    report.differences += [difference for rule in rules for difference in rule(terms, model_format)]
    if terms.media and model_format.processor is None:
        cause = "The contract covers media, so verify the model's processor, and not only its tokenizer."
        report.differences.append(Difference("media", "a processor", "a tokenizer", cause))
    elif terms.media:
        from chat_templating.contract.media import media_differences

        report.differences += media_differences(terms.media, model_format)
    if agreed.templates != model_format.templates and report.ok:
        report.notes.append(REWORDED)
    report.notes += _notes(terms, model_format)
    return report


def _agreed_templates(terms: Terms, model_format: ModelFormat) -> dict[str, str]:
    """Where a typed contract is silent, the tokenizer's own stand in."""
    named = {name: source for name, source in model_format.templates.items() if name != DEFAULT}
    templates = dict(named if terms.named_templates is None else terms.named_templates)
    default = model_format.templates.get(DEFAULT) if terms.chat_template_text is None else terms.chat_template_text
    return {DEFAULT: default or ""} | templates


def _key_of_template(name: str) -> str:
    key = "chat_template_text" if name == DEFAULT else f"named_templates.{name}"
    return f"The contract's model_contract.{key} cannot be used"


def _conversations(terms: Terms, agreed: ModelFormat, model_format: ModelFormat) -> list[Difference]:
    recorded = terms.conversations or []
    tokens = {f"{name}_token": token for name, token in terms.special_tokens if token is not None}
    then = replace(agreed, special_tokens=tokens)
    texts = [_text_now(entry, model_format, terms.is_version_1) for entry in recorded]
    pairs = (
        (
            entry.name,
            RenderedChat(then, entry.text, entry.ids, terms.control_tokens or {}),
            RenderedChat(model_format, text, ids),
        )
        for entry, text, ids in zip(recorded, texts, model_format.encode([text or "" for text in texts]), strict=True)
    )
    return compare_rendered("conversations", pairs)


def _text_now(entry: RecordedConversation, model_format: ModelFormat, is_version_1: bool) -> str | None:
    chat = SampleChat(entry.name, entry.messages, entry.add_generation_prompt, entry.tools, entry.documents)
    text = model_format.text(chat)
    if text != entry.text and is_version_1 and entry.text in version_1.texts_of(chat, model_format):
        return entry.text
    return text


def _tokens(terms: Terms, model_format: ModelFormat) -> Iterator[Difference]:
    for name, expected in terms.special_tokens:
        if (expected or None) != (found := model_format.special_tokens.get(f"{name}_token") or None):
            cause = f"The tokenizer has another {name.upper()} token."
            yield Difference(f"special_tokens.{name}", shown(expected), shown(found), cause)
    if terms.stop_token_ids is not None:
        yield from _stop_token_ids(terms, terms.stop_token_ids, model_format)
    if terms.control_tokens is not None:
        yield from _control_tokens(terms, terms.control_tokens, model_format)


def _stop_token_ids(terms: Terms, recorded: list[int], model_format: ModelFormat) -> Iterator[Difference]:
    found = version_1.stop_token_ids(model_format) if terms.is_version_1 else model_format.stop_token_ids
    # A file that states no version may have been typed from `tok.stop_token_ids`, in any release.
    if set(recorded) == set(found) or (not terms.format_version and set(recorded) == set(model_format.stop_token_ids)):
        return
    cause = "EOS, the end of turn or the checkpoint's eos_token_id changed, so generation stops on other tokens."
    yield Difference("stop_token_ids", str(recorded), str(found), cause)


def _control_tokens(terms: Terms, recorded: dict[str, int], model_format: ModelFormat) -> Iterator[Difference]:
    """A marker may matter though no fixed conversation holds it, as those of reasoning do."""
    agreed_texts = [entry.text for entry in terms.conversations or ()]
    agreed_texts += [terms.chat_template_text or "", *(terms.named_templates or {}).values()]
    added = model_format.codec.encoder.added.ids
    now = model_format.control_tokens_in(agreed_texts) | {token: added[token] for token in recorded if token in added}
    if changed := [token for token in recorded | now if recorded.get(token) != now.get(token)]:
        sides = [", ".join(f"{shown(t)} = {ids.get(t, 'plain text')}" for t in changed) for ids in (recorded, now)]
        cause = "A marker became a token, stopped being one, or has another id."
        yield Difference("control_tokens", sides[0], sides[1], cause)


def _roles(terms: Terms, model_format: ModelFormat) -> Iterator[Difference]:
    roles = RolePatterns(model_format)
    for role, pattern in terms.roles:
        if not roles.holds(role, pattern):
            cause = f"The template writes {role} messages in another way."
            cause += " YAML reads \\n as a newline only in double quotes." if "\\n" in (pattern or "") else ""
            yield Difference(f"roles.{role}", shown(pattern), shown(roles.patterns[role]), cause)


def _generation_prompt(terms: Terms, model_format: ModelFormat) -> Iterator[Difference]:
    has_effect = recording.generation_prompt_has_effect(model_format)
    if terms.generation_prompt_has_effect not in (None, has_effect):
        cause = "The template treats add_generation_prompt differently."
        yield Difference("generation_prompt_has_effect", shown(not has_effect), shown(has_effect), cause)
    if has_effect and not terms.add_generation_prompt_on_inference:
        cause = "Without the generation prompt, the model may go on with the user's turn."
        yield Difference("add_generation_prompt_on_inference", "false", "true is needed", cause)
    if has_effect and terms.add_generation_prompt_on_training:
        cause = "With the generation prompt, each training row ends in a header that has no reply."
        yield Difference("add_generation_prompt_on_training", "true", "false is needed", cause)


def _notes(terms: Terms, model_format: ModelFormat) -> Iterator[str]:
    revision = origin.revision_of(model_format.tokenizer)
    if terms.tokenizer_revision and not (revision or "").startswith(terms.tokenizer_revision):
        yield f"The tokenizer's revision is {revision or 'unknown'}, and the contract's is {terms.tokenizer_revision}."
    if terms.chat_template_source != (source := recording.template_source(model_format.tokenizer)):
        yield f"The template comes from {source}, and the contract's came from {terms.chat_template_source}."
    for name, version in origin.library_versions().items():
        if (recorded := (terms.libraries or {}).get(name, version)) != version:
            yield f"{name} is at {version}, and was at {recorded}."
    if terms.chat_template_text is None:
        yield "The contract has no chat_template_text, so the template itself was not compared."
    if terms.conversations is None:
        yield "The contract has no token ids, so a changed vocabulary would pass. `chat-templating contract` adds them."
