"""Making a chat with media fit. Whole turns go, with their media; no medium is ever cut."""

from bisect import bisect_left
from collections.abc import Callable

from chat_templating.encoding import BoundChat
from chat_templating.encoding.truncation import NoRoomError, truncate_prompt
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Message
from chat_templating.multimodal.adapter import Adapter
from chat_templating.multimodal.chats import media_in


def cut_spares_media(adapter: Adapter, ids: list[int], limit: int) -> bool:
    """Whether cutting a row that has media to `limit` tokens takes only text away."""
    if len(ids) <= limit:
        return True
    # One more is looked at, since an added BOS or EOS stays and the text's own tokens go in its place.
    lost = ids[: len(ids) - limit + 1] if adapter.tokenizer.truncation_side == "left" else ids[limit - 1 :]
    return not adapter.media_ids.isdisjoint(ids) and adapter.media_ids.isdisjoint(lost)


def shortened(adapter: Adapter, chat: BoundChat, ids_of: Callable[[BoundChat], list[int]], limit: int) -> BoundChat:
    """A prompt loses its oldest turns, and another chat those on the tokenizer's `truncation_side`.

    The chat has passed the checks whole. What is returned fits, or is no prompt and can be cut as text is.
    """
    renderer, side = chat.renderer, adapter.tokenizer.truncation_side
    messages = renderer.read(chat.conversation)
    lenient = chat._replace(renderer=renderer.allowing_drops())

    def ids_with(kept: list[Message]) -> list[int]:
        return ids_of(lenient._replace(conversation=kept))

    if renderer.is_prompt or side == "left":
        try:
            kept = truncate_prompt(
                messages, lambda kept: len(ids_with(kept)), limit, side == "left", bool(renderer.prefill)
            )
        except NoRoomError:
            last_question = max((at for at, message in enumerate(messages) if message.role == "user"), default=0)
            if not any(media_in(messages[last_question:])):
                raise
            raise _no_room(messages[last_question:], limit) from None
        return lenient._replace(conversation=kept)

    def loses_media(end: int) -> bool:
        return any(media_in(messages[:end])) and not cut_spares_media(adapter, ids_with(messages[:end]), limit)

    ends = [at + 1 for at, message in enumerate(messages) if message.role == "assistant"]
    count = bisect_left(ends, True, key=loses_media)
    if not count:
        raise _no_room(messages[: ends[0]] if ends else messages, limit)
    return lenient._replace(conversation=messages[: ends[count - 1]])


def _no_room(turn: list[Message], limit: int) -> ChatTemplateError:
    paths = ", ".join(part.path for part in media_in(turn))
    return ChatTemplateError(
        f"max_length={limit} leaves no room for the media in {paths}, and a medium is never cut. "
        "Raise max_length, or use fewer or smaller media."
    )
