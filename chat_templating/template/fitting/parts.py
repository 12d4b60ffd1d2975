"""A message's parts as the content that the template reads."""

from typing import Any, NamedTuple

from chat_templating.engine import to_json
from chat_templating.errors import DroppedInputError
from chat_templating.messages import MEDIA
from chat_templating.messages.model import Data, Json, Message, Part
from chat_templating.messages.plain import unshared
from chat_templating.template.fitting.fitted_chat import MovedPart, SourceText
from chat_templating.template.profile import Profile


class FittedPart(NamedTuple):
    # What the template sees, apart from a text's `text`.
    fields: Json
    # Of a text: what it is made of. Empty for any other part.
    pieces: list[SourceText]
    part: Part

    @property
    def text(self) -> str:
        return unshared("".join([piece.text for piece in self.pieces]))


def as_parts(message: Message) -> list[Part]:
    """Its content, whatever form that has. An empty text has no part."""
    content = message.content
    if isinstance(content, list):
        return content
    text = to_json(content.value) if isinstance(content, Data) else content
    return [Part("text", message.path_of_content, text)] if text else []


def fit_parts(message: Message, parts: list[Part], profile: Profile, allow_dropped: bool) -> list[FittedPart]:
    """The texts on either side of a separator become one part, since templates may trim each part."""
    fitted: list[FittedPart] = []
    after_separator = False
    for part in parts:
        owner = part.owner if isinstance(part, MovedPart) else message
        if part.kind == "text":
            piece = SourceText(part.text, owner, part.path, part.weight)
            if fitted and fitted[-1].pieces and (owner is None or after_separator):
                fitted[-1].pieces.append(piece)
            else:
                fitted.append(FittedPart(part.fields or {"type": "text"}, [piece], part))
        elif (fields := _placed(part, message.role, profile)) is not None:
            fitted.append(FittedPart(fields, [], part))
        elif not allow_dropped:
            kind = (part.fields or {}).get("type", part.kind)
            raise DroppedInputError(
                f"This template has no place for {part.path}, a part of type {kind!r} with the role {message.role}. "
                "Use a model that takes it, remove it, or pass allow_dropped=True."
            )
        after_separator = owner is None
    return fitted


def _placed(part: Part, role: str, profile: Profile) -> dict[str, Any] | None:
    """The part under the type by which the template knows it, or None if it leaves no mark in the prompt."""
    fields = part.fields or {"type": part.kind}
    if not profile.works:
        return fields
    # Some templates write the text of any part, so the type itself must be one that they name.
    if part.kind in MEDIA or profile.mentions(part.kind):
        for kind in dict.fromkeys([fields.get("type", part.kind), part.kind]):
            if profile.accepts_part(role, kind, tuple(fields)):
                return fields | {"type": kind}
    return None
