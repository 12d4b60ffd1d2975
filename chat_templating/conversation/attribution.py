"""Which message each token of a training example belongs to. It is worked out only on request."""

from chat_templating.conversation.alignment import Aligner
from chat_templating.conversation.intake import role_of
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.samples import Run
from chat_templating.messages import Json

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
            ids, owners = _owned_ids([messages[index] for index in shown], renderer)
            found = (NO_MESSAGE if at is None else owners[at] for at in aligner.counterparts(given, ids))
            indices += [NO_MESSAGE if owner == NO_MESSAGE else shown[owner] for owner in found]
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


def _owned_ids(messages: list[Json], renderer: ConversationRenderer) -> tuple[list[int], list[int]]:
    """The prompt's ids, and the message of each."""
    if not messages:
        return [], []
    rendering = renderer.lenient.trace(renderer.writable(messages))
    # One more place, for a token at the end that stands for no character.
    owners = [NO_MESSAGE] * (len(rendering.text) + 1)
    for span in rendering.spans:
        if span.origin.message is not None:
            owners[span.start : span.end] = [span.origin.message] * (span.end - span.start)
    for turn in renderer.lenient.turns(rendering):
        owners[turn.start : turn.end] = [turn.message] * (turn.end - turn.start)
    encoder = renderer.codec.encoder
    of_ids = [max(owners[start : max(end, start + 1)]) for start, end in encoder.offsets(rendering.text)]
    return encoder.encode(rendering.text), of_ids
