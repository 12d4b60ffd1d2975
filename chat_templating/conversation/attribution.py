"""Which message each token of a training example belongs to. It is worked out only on request."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from chat_templating.conversation.alignment import Aligner
from chat_templating.conversation.intake import role_of
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.samples import Run
from chat_templating.encoding.truncation import truncate_prompt
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json, Message
from chat_templating.template import Rendering

NO_MESSAGE = -1


def message_indices(run: Run, messages: list[Json], renderer: ConversationRenderer, aligner: Aligner) -> list[int]:
    """For each id, the position in `messages` of the message whose text it holds."""
    positions = {id(message): index for index, message in enumerate(messages)}
    roles = [role_of(message) for message in messages]
    indices: list[int] = []
    previous = None
    for placed in run.samples:
        reply = positions[id(placed.sample.message)]
        if given := run.ids[len(indices) : placed.start - placed.sample.opening]:
            shown = _shown_between(previous, reply, roles)
            chat = renderer.writable([messages[index] for index in shown])
            owners = _owners(given, chat, previous is None, renderer, aligner)
            indices += [owner if owner == NO_MESSAGE else shown[owner] for owner in owners]
        indices += [reply] * (placed.end - len(indices))
        previous = reply
    return indices


def _shown_between(previous: int | None, reply: int, roles: list[str]) -> list[int]:
    """The messages between two replies, after as few earlier ones as make them a chat."""
    if previous is None or previous > reply:
        return list(range(reply))
    first_turn = next(index for index, role in enumerate(roles) if role != "system")
    question = next(([index] for index in range(previous, -1, -1) if roles[index] == "user"), [])
    return [*range(first_turn), *question, *range(previous, reply)]


def _owners(
    given: list[int], chat: list[Json], is_start: bool, renderer: ConversationRenderer, aligner: Aligner
) -> list[int]:
    """Find each message's text among the ids that the model was given. Text that was edited since has no message."""
    owners = [NO_MESSAGE] * len(given)
    if not chat:
        return owners
    ids, of_ids = _owned_ids(_as_given(given, chat, is_start, renderer, aligner), renderer)
    stretches, start = {}, 0
    for owner, group in groupby(of_ids):
        end = start + len(list(group))
        if owner != NO_MESSAGE:
            stretches[range(start, end)] = owner
        start = end
    for owner, place in zip(stretches.values(), aligner.places(given, ids, stretches), strict=True):
        owners[place.start : place.stop] = [owner] * len(place)
    return owners


def _as_given(
    given: list[int], chat: list[Json], is_start: bool, renderer: ConversationRenderer, aligner: Aligner
) -> Rendering:
    """The chat's prompt. If it opens an example and `given` is shorter, the context was full, so it is cut as then."""
    if renderer.settings.keep_history:
        return renderer.varied(allow_dropped=True, keep_history=True).trace(chat)
    lenient, encoder = renderer.lenient, renderer.codec.encoder

    def size(messages: Sequence[Json | Message]) -> int:
        return len(aligner.spelled(encoder.encode(lenient.text(messages))))

    if is_start and size(chat) > (limit := len(aligner.spelled(given))):
        with suppress(ChatTemplateError):
            return lenient.trace(truncate_prompt(lenient.read(chat), size, limit))
    return lenient.trace(chat)


def _owned_ids(rendering: Rendering, renderer: ConversationRenderer) -> tuple[list[int], list[int]]:
    """The prompt's ids, and the message of each."""
    # One more place, for a token at the end that stands for no character.
    owners = [NO_MESSAGE] * (len(rendering.text) + 1)
    for span in rendering.spans:
        if span.origin.message is not None:
            owners[span.start : span.end] = [span.origin.message] * (span.end - span.start)
    for turn in renderer.lenient.turns(rendering):
        if turn.message is not None:
            owners[turn.start : turn.end] = [turn.message] * (turn.end - turn.start)
    encoder = renderer.codec.encoder
    of_ids = [max(owners[start : max(end, start + 1)]) for start, end in encoder.offsets(rendering.text)]
    return encoder.encode(rendering.text), of_ids
