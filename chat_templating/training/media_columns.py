"""Putting the media of a row's columns, such as `images`, in their places among its messages."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import MEDIA, Json, Message, Part
from chat_templating.messages.media import media_part
from chat_templating.training.readers.cells import Cell
from chat_templating.training.readers.columns import field_name


def with_column_media(messages: list[Message], columns: Json, folder: Path | None) -> list[Message]:
    """Media fill the parts that have none, or else tags such as `<image>`, or else open the first user turn."""
    by_kind: dict[str, list[Part]] = {}
    for name, value in columns.items():
        # A column that the caller has named as media is taken to hold images.
        kind = next((kind for kind in MEDIA if kind in field_name(name)), "image")
        by_kind.setdefault(kind, []).extend(media_part(kind, source, path) for path, source in _items(name, value))
    for kind, media in by_kind.items():
        messages = _placed(messages, kind, media) if media else messages
    return [_from_folder(message, folder) for message in messages] if folder else messages


def _items(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = Cell(name, value).structured()
    # pandas holds a list as an array of objects.
    if getattr(getattr(value, "dtype", None), "kind", "") in ("O", "U"):
        value = value.tolist()
    is_one_sound = isinstance(value, list) and value and isinstance(value[0], int | float)
    if not isinstance(value, list | tuple) or is_one_sound:
        return [(name, value)]
    return [(f"{name}[{at}]", item) for at, item in enumerate(value) if item is not None]


def _placed(messages: list[Message], kind: str, media: list[Part]) -> list[Message]:
    def is_place(part: Part) -> bool:
        return part.kind == kind and part.source is None

    if not any(is_place(part) for message in messages for part in _parts(message)):
        messages = [_with_tags_as_parts(message, kind) for message in messages]
    places = sum(is_place(part) for message in messages for part in _parts(message))
    first_user = next((at for at, message in enumerate(messages) if message.role == "user"), None)
    has_its_own = any(part.kind == kind for message in messages for part in _parts(message))
    if not has_its_own and first_user is not None:
        opened = replace(messages[first_user], content=[*media, *_parts(messages[first_user])])
        return [*messages[:first_user], opened, *messages[first_user + 1 :]]
    if places != len(media):
        raise ChatTemplateError(
            f"`{media[0].path.partition('[')[0]}` holds {len(media)}, but the messages have places for {places}. "
            f"Mark the place of each with <{kind}> in a text, or with a part {{'type': '{kind}'}}."
        )
    waiting = iter(media)
    return [
        replace(message, content=[next(waiting) if is_place(part) else part for part in message.content])
        if isinstance(message.content, list)
        else message
        for message in messages
    ]


def _parts(message: Message) -> list[Part]:
    content = message.content
    if isinstance(content, str) and content:
        return [Part("text", message.path_of_content, content)]
    return content if isinstance(content, list) else []


def _with_tags_as_parts(message: Message, kind: str) -> Message:
    tag, parts = f"<{kind}>", _parts(message)

    def split(part: Part) -> Iterator[Part]:
        for text in filter(None, re.split(f"({tag})", part.text)):
            yield Part(kind, part.path) if text == tag else replace(part, text=text)

    if not any(tag in part.text for part in parts):
        return message
    return replace(
        message, content=[piece for part in parts for piece in (split(part) if tag in part.text else [part])]
    )


def _from_folder(message: Message, folder: Path) -> Message:
    def located(part: Part) -> Part:
        is_there = isinstance(part.source, str | os.PathLike) and os.path.exists(folder / part.source)
        return replace(part, source=folder / part.source) if is_there else part  # type: ignore[operator]

    return (
        replace(message, content=list(map(located, message.content))) if isinstance(message.content, list) else message
    )
