"""Whether two sets of templates do the same, on many more conversations than a contract holds."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.contract.report import Difference
from chat_templating.contract.samples import Sample, compare_samples
from chat_templating.contract.subject import Subject
from chat_templating.storage.copies import DEFAULT
from chat_templating.template.samples import CHATS_FOR_SWITCHES, WIDER_CHATS, Chat

REWORDED = "The template was reworded: its text changed, but it gives the same tokens for every conversation tried."

_NO_SWITCHES = {"messages", "tools", "documents", "add_generation_prompt", "raise_exception", "strftime_now"}
_NO_SWITCHES |= {"now", "range", "namespace", "dict", "allow_dropped", "continue_final_message", "chat_template_kwargs"}
_MAX_SWITCHES = 16


def compare_templates(expected: Subject, found: Subject) -> list[Difference]:
    """Each template against the one of the same name."""
    differences = []
    if expected.templates.keys() != found.templates.keys():
        names = [", ".join(sorted(side.templates)) or "none" for side in (expected, found)]
        differences.append(Difference("named_templates", names[0], names[1], "A template was added or removed."))
    for name in filter(found.templates.__contains__, expected.templates):
        key = "chat_template_text" if name == DEFAULT else f"named_templates.{name}"
        first, second = (side.with_template(side.templates[name]) for side in (expected, found))
        differences += compare_samples(key, _adapted_pairs(first, second)) or compare_samples(
            f"{key}, in a renderer that does not adapt messages", _raw_pairs(first, second)
        )
    return differences


def _chats(first: Subject, second: Subject) -> list[Chat]:
    """Variables that a template reads, such as `enable_thinking`, switch on code that no plain chat reaches."""
    names = (first.template_for().variables | second.template_for().variables) - _NO_SWITCHES
    switches = sorted(name for name in names if not name.endswith("_token"))[:_MAX_SWITCHES]
    return WIDER_CHATS + [
        replace(chat, name=f"{chat.name}, with {name}={value}", variables={name: value})
        for name in switches
        for value in (True, False, "high")
        for chat in CHATS_FOR_SWITCHES
    ]


def _adapted_pairs(first: Subject, second: Subject) -> Iterator[tuple[str, Sample, Sample]]:
    chats = _chats(first, second)
    texts = [[side.text(chat, allow_dropped=True) for chat in chats] for side in (first, second)]
    # Equal text on one tokenizer has equal ids.
    kept = [at for at in range(len(chats)) if texts[0][at] != texts[1][at] or first.tokenizer is not second.tokenizer]
    samples = [_samples(side, [own[at] for at in kept]) for side, own in zip((first, second), texts, strict=True)]
    return zip([chats[at].name for at in kept], *samples, strict=True)


def _samples(subject: Subject, texts: list[str | None]) -> list[Sample]:
    if subject.tokenizer is None or not texts:
        return [Sample(subject, text) for text in texts]
    encoded = subject.encode([text or "" for text in texts])
    return [Sample(subject, text, ids) for text, ids in zip(texts, encoded, strict=True)]


def _raw_pairs(first: Subject, second: Subject) -> Iterator[tuple[str, Sample, Sample]]:
    """Adapting hides a change in the shapes that a template reads, but servers with their own renderer feel it."""
    for chat in WIDER_CHATS:
        text = first.raw_text(chat)
        if text is not None and text == first.text(chat):
            yield chat.name, Sample(first, text), Sample(second, second.raw_text(chat))
