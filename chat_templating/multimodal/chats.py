"""A chat as text, with its media in the order in which the text has their placeholders."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from chat_templating.encoding import BoundChat
from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.messages import MEDIA, Message
from chat_templating.messages.model import Part
from chat_templating.multimodal.adapter import Adapter
from chat_templating.template.spans import Range, Rendering

# Text that stands beside a medium in a trial render, to show where the template puts that one.
_TAG = "\ue000{}\ue001"
_TAGS = re.compile(_TAG.format(r"(\d+)"))


class RenderedChat(NamedTuple):
    text: str
    is_prompt: bool
    media: Sequence[Part] = ()
    # The characters that are learned.
    learned: Sequence[Range] = ()


def is_plain_text(conversation: Any) -> bool:
    """Whether a quick look shows that the chat has no media. False where only reading it can tell."""
    if type(conversation) is not list:
        return False
    for message in conversation:
        if type(message) is not dict:
            return False
        content = message.get("content")
        if type(content) is list:
            for part in content:
                if type(part) is not dict or part.get("type") != "text":
                    return False
        elif type(content) is not str and (content is not None or "tool_calls" not in message):
            return False
    return True


def media_in(messages: Sequence[Message]) -> Iterator[Part]:
    for message in messages:
        if isinstance(message.content, list):
            yield from (part for part in message.content if part.kind in MEDIA)


def with_media(adapter: Adapter, chat: BoundChat, images: Any, load_audio_from_video: bool) -> BoundChat:
    """The chat as typed messages, in which each medium has its source and is one that the model takes."""
    if images is None and is_plain_text(chat.conversation):
        return chat
    spare = list(images) if isinstance(images, list | tuple) else [] if images is None else [images]
    given, read = len(spare), chat.renderer.read(chat.conversation)
    if not (spare or load_audio_from_video or chat.renderer.options.allow_dropped):
        for part in media_in(read):
            _is_taken(adapter, part, allow_dropped=False)
        return chat._replace(conversation=read)
    # As in transformers, `images` may also take the place of all those in the messages.
    replaces_all = given == sum(part.kind == "image" for part in media_in(read))

    def completed(parts: list[Part]) -> Iterator[Part]:
        for at, part in enumerate(parts):
            if part.kind in MEDIA and not _is_taken(adapter, part, chat.renderer.options.allow_dropped):
                continue
            is_bare = part.kind in MEDIA and part.source is None
            if load_audio_from_video and is_bare and part.kind == "audio" and at and parts[at - 1].kind == "video":
                continue
            takes_one = part.kind == "image" and spare and (is_bare or replaces_all)
            yield replace(part, source=spare.pop(0)) if takes_one else part
            if load_audio_from_video and part.kind == "video":
                yield Part("audio", part.path, fields={"type": "audio"}, source=part.source)

    messages = [
        replace(message, content=list(completed(message.content))) if isinstance(message.content, list) else message
        for message in read
    ]
    if spare:
        raise ChatTemplateError(
            f"There are {given} `images`, but the chat has places for {given - len(spare)}. "
            "Mark the place of each with a part {'type': 'image'}."
        )
    return chat._replace(conversation=messages)


def _is_taken(adapter: Adapter, part: Part, allow_dropped: bool) -> bool:
    # Older processors of video have only an image processor, and say so by their placeholder.
    if adapter.preprocessor(part.kind) is not None or (part.kind == "video" and "video" in adapter.placeholders):
        return True
    if allow_dropped:
        return False
    raise DroppedInputError(
        f"{part.path} holds {part.kind}, which a {type(adapter.processor).__name__} does not take. "
        "Use a model that takes it, remove it, or pass allow_dropped=True."
    )


def render(adapter: Adapter, chat: BoundChat, train_on: str | None) -> RenderedChat:
    """For a chat that has been through `with_media`."""
    _, renderer, conversation = chat
    has_media = bool(conversation) and type(conversation[0]) is Message and any(media_in(conversation))
    if has_media or train_on:
        return rendered_from(adapter, chat, renderer.trace(conversation), train_on)
    return _checked(adapter, RenderedChat(renderer.text(conversation), renderer.is_prompt))


def rendered_from(adapter: Adapter, chat: BoundChat, rendering: Rendering, train_on: str | None) -> RenderedChat:
    learned = chat.renderer.learned(rendering, train_on) if train_on else ()
    media = _in_order(adapter, chat, rendering)
    return _checked(adapter, RenderedChat(rendering.text, chat.renderer.is_prompt, media, learned))


def _in_order(adapter: Adapter, chat: BoundChat, rendering: Rendering) -> list[Part]:
    """A template may move a turn, as when it sorts results by their calls, or leave one out if that is allowed."""
    by_place = rendering.chat.media or {}
    media = [part for part in by_place.values() if part.kind in MEDIA]
    written = sum(map(rendering.text.count, set(adapter.placeholders.values())))
    has_lost_some = chat.renderer.options.allow_dropped and written < len(media)
    if not has_lost_some and (len({turn for turn, _ in by_place}) <= 1 or _turns_are_in_order(rendering)):
        return media
    numbers = {id(part): number for number, part in enumerate(media)}

    def tagged(parts: list[Part]) -> Iterator[Part]:
        for part in parts:
            yield part
            if id(part) in numbers:
                yield Part("text", part.path, _TAG.format(numbers[id(part)]))

    trial = [
        replace(message, content=list(tagged(message.content))) if isinstance(message.content, list) else message
        for message in rendering.chat.sources or ()
    ]
    found = [int(number) for number in _TAGS.findall(chat.renderer.allowing_drops().text(trial))]
    is_credible = len(set(found)) == len(found) and set(found) <= set(numbers.values())
    return [media[number] for number in found] if is_credible and (has_lost_some or len(found) == len(media)) else media


def _turns_are_in_order(rendering: Rendering) -> bool:
    """Whether each turn with media has text in the prompt, which shows that the turns stand as they were given."""
    media_turns = {turn for turn, _ in rendering.chat.media or ()}
    written = [span.origin.turn for span in rendering.spans if span.origin.turn in media_turns]
    return set(written) == media_turns and written == sorted(written)


def _checked(adapter: Adapter, chat: RenderedChat) -> RenderedChat:
    """Processors count over a whole batch, where one chat's spare placeholder would take the next one's image."""
    for token in set(adapter.placeholders.values()):
        count = chat.text.count(token)
        paths = [part.path for part in chat.media if adapter.placeholders.get(part.kind) == token]
        # With none at all, the template has a placeholder of another spelling, and the processor judges it.
        if count and count != len(paths):
            raise ChatTemplateError(
                f"The prompt holds the placeholder {token} {count} times, for {len(paths)} media"
                f"{' (' + ', '.join(paths) + ')' if paths else ''}. Give each medium as a part of a message's content, "
                "and take placeholders out of the text."
            )
    return chat
