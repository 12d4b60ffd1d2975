"""Whether two sets of templates do the same, on many more conversations than a contract holds."""

from collections.abc import Iterator
from dataclasses import replace

from chat_templating.analysis.first_difference import RenderedChat, compare_rendered
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Difference
from chat_templating.template.profile.stops import settings_of
from chat_templating.template.samples import CHATS_FOR_SWITCHES, WIDER_CHATS, SampleChat
from chat_templating.template.selection import DEFAULT

REWORDED = "The template was reworded: its text changed, but it gives the same tokens for every conversation tried."

# Arguments of `ChatTemplate.render`, which a template may read by chance.
_OPTIONS = {"now", "allow_dropped", "rearrange", "sanitize_control_tokens", "chat_template_kwargs"}
_MAX_SWITCHES = 16


def compare_templates(expected: ModelFormat, found: ModelFormat) -> list[Difference]:
    """Each template against the one of the same name."""
    differences = []
    if expected.templates.keys() != found.templates.keys():
        names = [", ".join(sorted(side.templates)) or "none" for side in (expected, found)]
        differences.append(Difference("named_templates", names[0], names[1], "A template was added or removed."))
    for name in filter(found.templates.__contains__, expected.templates):
        key = "chat_template_text" if name == DEFAULT else f"named_templates.{name}"
        first, second = (side.with_template(side.templates[name]) for side in (expected, found))
        differences += compare_rendered(key, _adapted_pairs(first, second)) or compare_rendered(
            f"{key}, in a renderer that does not adapt messages", _raw_pairs(first, second)
        )
    return differences


def _chats(first: ModelFormat, second: ModelFormat) -> list[SampleChat]:
    """Variables that a template reads, such as `enable_thinking`, switch on code that no plain chat reaches."""
    names = {name for side in (first, second) for name in settings_of(side.template_for().program)}
    switches = sorted(names - _OPTIONS)[:_MAX_SWITCHES]
    return WIDER_CHATS + [
        replace(chat, name=f"{chat.name}, with {name}={value}", variables={name: value})
        for name in switches
        for value in (True, False, "high")
        for chat in CHATS_FOR_SWITCHES
    ]


def _adapted_pairs(first: ModelFormat, second: ModelFormat) -> Iterator[tuple[str, RenderedChat, RenderedChat]]:
    chats = _chats(first, second)
    texts = [[side.text(chat, allow_dropped=True) for chat in chats] for side in (first, second)]
    # Equal text on one tokenizer has equal ids.
    kept = [at for at in range(len(chats)) if texts[0][at] != texts[1][at] or first.tokenizer is not second.tokenizer]
    rendered = [_encoded(side, [own[at] for at in kept]) for side, own in zip((first, second), texts, strict=True)]
    return zip([chats[at].name for at in kept], *rendered, strict=True)


def _encoded(model_format: ModelFormat, texts: list[str | None]) -> list[RenderedChat]:
    if model_format.tokenizer is None or not texts:
        return [RenderedChat(model_format, text) for text in texts]
    encoded = model_format.encode([text or "" for text in texts])
    return [RenderedChat(model_format, text, ids) for text, ids in zip(texts, encoded, strict=True)]


def _raw_pairs(first: ModelFormat, second: ModelFormat) -> Iterator[tuple[str, RenderedChat, RenderedChat]]:
    """Adapting hides a change in the shapes that a template reads, but servers with their own renderer feel it."""
    for chat in WIDER_CHATS:
        text = first.raw_text(chat)
        if text is not None and text == first.text(chat):
            yield chat.name, RenderedChat(first, text), RenderedChat(second, second.raw_text(chat))
