"""Which text of a rendered chat a model learns: what it would have produced itself."""

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Message
from chat_templating.template.fitting import SourceText
from chat_templating.template.fitting.rearranging import SEPARATOR
from chat_templating.template.profile import TurnFormat
from chat_templating.template.ranges import merge, not_touching, subtract
from chat_templating.template.spans import Range, Rendering
from chat_templating.template.turns import find_turns

TRAIN_ON = ("assistant", "last", "all")


def check_train_on(train_on: object) -> None:
    if train_on not in TRAIN_ON:
        raise ChatTemplateError(f"train_on is {train_on!r}. It must be one of {', '.join(map(repr, TRAIN_ON))}.")


class LearnedText:
    def __init__(self, rendering: Rendering, train_on: str) -> None:
        self._rendering, self._train_on, chat = rendering, train_on, rendering.chat
        # The path of the only reply that is learned, which may have become several turns.
        self._only: str | None = None
        # A model that learned a text that was split off would learn to stop before its call.
        self._skipped = set(chat.split_turns or ())
        if train_on == "last":
            replies = [turn for turn in range(len(chat.messages)) if chat.role(turn) == "assistant"]
            self._only = chat.path(replies[-1]) if replies else None
            self._skipped.update(turn for turn in replies if chat.path(turn) != self._only)
        for turn, message in enumerate(chat.sources or ()):
            if (message.weight != 1 or type(message.content) is list) and not self._has_weight(message):
                self._skipped.add(turn)

    def includes_turn(self, turn: int) -> bool:
        return turn not in self._skipped

    def _has_weight(self, message: Message) -> bool:
        if not _is_on(message.weight, message.path):
            return False
        parts = [part for part in message.content if part.text] if isinstance(message.content, list) else []
        return not parts or bool(message.calls or message.reasoning) or any(part.weight for part in parts)

    def _includes_piece(self, piece: SourceText, owner: Message) -> bool:
        is_chosen = self._only is None or owner.path == self._only
        return _is_on(piece.weight, piece.path) and _is_on(owner.weight, owner.path) and is_chosen

    def ranges(self, turn_format: TurnFormat, marked: list[Range] | None, is_prefill: bool) -> list[Range]:
        """In order. `marked` is what the template's `{% generation %}` blocks wrote, if it has any. They decide."""
        ranges = self._of_turns(turn_format, marked, is_prefill)
        if not self._rendering.chat.pieces:
            return ranges
        added, removed = self._exceptions()
        return subtract(merge(ranges + added), removed) if added or removed else ranges

    def _of_turns(self, turn_format: TurnFormat, marked: list[Range] | None, is_prefill: bool) -> list[Range]:
        rendering, skipped = self._rendering, self._skipped
        everything = [(0, len(rendering.text))]
        if not skipped and self._train_on == "all":
            return everything
        if not skipped and marked is not None:
            return marked
        if not turn_format.is_known and marked is None:
            raise ChatTemplateError(
                "This template refuses a plain question and answer, so where its replies start and end cannot be "
                "learned. Put {% generation %} and {% endgeneration %} around them."
            )
        turns = find_turns(rendering, turn_format, is_prefill)
        if self._train_on != "all" and marked is None:
            return [(turn.start, turn.end) for turn in turns if turn.turn not in skipped]
        left_out = [(turn.start, turn.end) for turn in turns if turn.turn in skipped]
        if self._train_on != "all" and marked is not None:
            return not_touching(marked, left_out)
        left_out += [(span.start, span.end) for span in rendering.spans if span.origin.turn in skipped]
        return subtract(everything, merge(left_out))

    def _exceptions(self) -> tuple[list[Range], list[Range]]:
        """The parts, and the texts of joined messages, that are learned although their turn is not, and the reverse."""
        added: list[Range] = []
        removed: list[Range] = []
        text = self._rendering.text
        for start, end, origin, _, _ in self._rendering.spans:
            piece = origin.piece
            if piece is None or piece.owner is None or (origin.role != "assistant" and self._train_on != "all"):
                continue
            is_learned = self._includes_piece(piece, piece.owner)
            if is_learned and origin.turn in self._skipped:
                added.append((start, end))
            elif not is_learned and origin.turn not in self._skipped:
                is_joined = self._is_joined(piece.owner, origin.turn) and text.startswith(SEPARATOR.text, end)
                removed.append((start, end + len(SEPARATOR.text) if is_joined else end))
        return added, merge(removed)

    def _is_joined(self, owner: Message, turn: int | None) -> bool:
        return turn is not None and owner.path != self._rendering.chat.path(turn)


def _is_on(weight: float, path: str) -> bool:
    if weight not in (0, 1):
        raise ChatTemplateError(
            f"{path} has the weight {weight}, but a token is either learned or not. Give it the weight 0 or 1."
        )
    return weight == 1
