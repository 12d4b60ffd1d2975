"""Putting turns in an order that the template takes. Each step applies only where a probe shows that it must."""

from dataclasses import replace
from typing import Protocol

from chat_templating.messages.model import Data, Message, Part
from chat_templating.template.fitting.fitted_chat import MovedPart, Rearrangement
from chat_templating.template.fitting.parts import as_parts
from chat_templating.template.fitting.results import match_results
from chat_templating.template.profile import Profile, TurnOrder

SEPARATOR = MovedPart("text", "", "\n\n")
_LETTERS = {"system": "S", "user": "U", "assistant": "A", "tool": "R"}


def letter_of(message: Message) -> str:
    """How `TurnOrder` writes a turn. An invented speaker counts as a user."""
    return "C" if message.calls else _LETTERS.get(message.role, "U")


class Rearranger:
    def __init__(self, profile: Profile, order: TurnOrder, done: list[Rearrangement]) -> None:
        self._profile, self._order, self._done = profile, order, done

    def rearrange(self, messages: list[Message], is_prefill: bool) -> list[Message]:
        # One look at the order spares most chats most steps. This is `letter_of`, without a call for each message.
        letters = "".join(["C" if message.calls else _LETTERS.get(message.role, "U") for message in messages])
        if "S" in letters:
            # A reply that the model is to go on with can follow the prompt for it.
            answered = letters[:-1] if is_prefill and letters[-1] in "AC" else letters
            last = answered.replace("S", "")[-1:]
            if "S" in letters[1:] or self._order.moves_first_system(self._system_letter(messages[0]), last):
                messages = self._place_systems(messages, last)
                letters = "".join(map(letter_of, messages))
        if "UU" in letters or "AA" in letters or "AC" in letters:
            messages = self._join_neighbours(messages)
        if "C" in letters and not self._takes_all_calls(messages, letters):
            # The message that a model is to go on with must stay the last.
            final = messages[-1:] if is_prefill else []
            messages = self._split_calls(messages[: len(messages) - len(final)], bool(final)) + final
        if "RU" in letters and self._order.needs_reply_after_result:
            messages = self._reply_to_results(messages)
        return self._lead_with_user(messages) if letters.lstrip("S")[:1] in ("A", "C") else messages

    def _note(self, kind: str, message: Message) -> None:
        self._done.append(Rearrangement(kind, message.path))

    def _system_letter(self, message: Message) -> str:
        return "D" if message.role_as_given and self._profile.role_for(message.role_as_given) == "developer" else "S"

    def _place_systems(self, messages: list[Message], last: str) -> list[Message]:
        leading = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
        placed, rest = self._join_leading(messages[:leading]), messages[leading:]
        # System messages that wait for the next user turn.
        waiting: list[Message] = []
        if placed and self._order.moves_first_system(self._system_letter(placed[0]), last):
            placed, waiting = [], placed
        has_earlier, previous = bool(placed), "U"
        for at, message in enumerate(rest):
            if message.role == "system":
                following = next((letter_of(later) for later in rest[at + 1 : at + 9] if later.role != "system"), "")
                if waiting or self._order.moves_late_system(
                    self._system_letter(message), has_earlier, previous, following
                ):
                    waiting.append(message)
                else:
                    placed.append(message)
                    has_earlier = True
                continue
            previous = letter_of(message)
            # Nothing may come between a call and its results.
            if waiting and message.role != "tool":
                placed += self._as_user(waiting, message)
                waiting = []
            else:
                placed.append(message)
        return placed + self._as_user(waiting, None) if waiting else placed

    def _join_leading(self, systems: list[Message]) -> list[Message]:
        letters = list(map(self._system_letter, systems))
        if not any(self._order.joins_systems(letters[0], letter) for letter in letters[1:]):
            return systems
        for message in systems[1:]:
            self._note("systems_joined", message)
        return [_joined(systems, like=systems[0])]

    def _as_user(self, systems: list[Message], following: Message | None) -> list[Message]:
        for message in systems:
            self._note("system_moved", message)
        if following is not None and following.role == "user":
            return [_joined([*systems, following], like=following)]
        own_turn = _joined(systems, like=replace(systems[0], role="user", role_as_given=None))
        return [own_turn] if following is None else [own_turn, following]

    def _join_neighbours(self, messages: list[Message]) -> list[Message]:
        groups: list[list[Message]] = []
        for message in messages:
            if groups and groups[-1][-1].role == message.role and self._must_join(groups[-1][-1], message):
                self._note("users_joined" if message.role == "user" else "replies_joined", message)
                groups[-1].append(message)
            else:
                groups.append([message])
        if len(groups) == len(messages):
            return messages
        return [group[0] if len(group) == 1 else _joined(group, like=group[-1]) for group in groups]

    def _must_join(self, previous: Message, message: Message) -> bool:
        if message.role == "user":
            return self._order.joins_users
        if message.role != "assistant" or previous.calls:
            return False
        return self._order.joins_reply_and_call if message.calls else self._order.joins_replies

    def _takes_all_calls(self, messages: list[Message], letters: str) -> bool:
        return "AC" not in letters and not any(
            message.content or len(message.calls) > 1 for message in messages if message.calls
        )

    def _split_calls(self, messages: list[Message], is_answered: bool) -> list[Message]:
        """`is_answered` says that a reply follows these messages."""
        order, answers = self._order, [at for at, message in enumerate(messages) if letter_of(message) == "A"]
        last_answer = len(messages) if is_answered else max(answers, default=-1)
        split: list[Message] = []
        results_end = 0
        for at, message in enumerate(messages):
            if at < results_end:
                continue
            if not message.calls:
                split.append(message)
                continue
            if _has_text(message) and order.splits_text_from_call(bool(message.reasoning), at < last_answer):
                self._note("text_split", message)
                # A model that learned this turn would learn to stop before its call.
                split.append(replace(message, calls=[], reasoning=None, labels=None, weight=0))
                message = replace(message, content=None)
            if split and letter_of(split[-1]) == "A" and order.needs_user_before_call:
                split.append(self._empty_user_before(message))
            if len(message.calls) > 1 and order.splits_parallel_calls:
                results_end = at + 1
                while results_end < len(messages) and messages[results_end].role == "tool":
                    results_end += 1
                split += self._rounds(message, messages[at + 1 : results_end])
            else:
                split.append(message)
        return split

    def _rounds(self, caller: Message, results: list[Message]) -> list[Message]:
        self._note("calls_split", caller)
        answers: dict[int | None, list[Message]] = {}
        for result, match in zip(results, match_results(caller.calls, results), strict=True):
            answers.setdefault(match, []).append(result)
        rounds = []
        for position, call in enumerate(caller.calls):
            turn = replace(caller, content=None, reasoning=None, labels=None) if position else caller
            rounds += [replace(turn, calls=[call]), *answers.get(position, ())]
        return rounds + answers.get(None, [])

    def _reply_to_results(self, messages: list[Message]) -> list[Message]:
        replied: list[Message] = []
        for message in messages:
            if replied and replied[-1].role == "tool" and message.role == "user":
                self._note("reply_added", message)
                replied.append(Message("assistant", "", message.path, message.index, weight=0))
            replied.append(message)
        return replied

    def _lead_with_user(self, messages: list[Message]) -> list[Message]:
        order = self._order
        at = next(at for at, message in enumerate(messages) if message.role != "system")
        lacks_a_user = not any(message.role == "user" for message in messages) and order.needs_some_user
        if order.needs_user_first or lacks_a_user or (at and order.needs_user_after_system):
            return [*messages[:at], self._empty_user_before(messages[at]), *messages[at:]]
        return messages

    def _empty_user_before(self, message: Message) -> Message:
        self._note("user_added", message)
        return Message("user", [MovedPart("text", message.path)], message.path, message.index)


def _has_text(message: Message) -> bool:
    content = message.content
    if isinstance(content, list):
        return any(part.kind != "text" or part.text.strip() for part in content)
    return isinstance(content, Data) or bool(content and content.strip())


def _joined(messages: list[Message], like: Message) -> Message:
    """One message with the role, calls and labels of `like`, and the content and reasoning of all `messages`."""
    parts: list[Part] = []
    for message in messages:
        if own := _moved_parts(message):
            parts += [SEPARATOR, *own] if parts else own
    reasoned = [message for message in messages if message.reasoning]
    if not reasoned:
        return replace(like, content=parts)
    reasoning = SEPARATOR.text.join(message.reasoning or "" for message in reasoned)
    return replace(like, content=parts, reasoning=reasoning, reasoning_path=reasoned[0].path_of_reasoning)


def _moved_parts(message: Message) -> list[Part]:
    return [
        part
        if isinstance(part, MovedPart)
        else MovedPart(part.kind, part.path, part.text, part.fields, part.source, part.weight, owner=message)
        for part in as_parts(message)
    ]


class _HasProfile(Protocol):
    @property
    def profile(self) -> Profile: ...
    @property
    def turn_order(self) -> TurnOrder: ...


def needs(renderer: _HasProfile) -> list[str]:
    """What is rearranged for this template, as phrases. A renderer with tools also shows what those bring."""
    profile, order = renderer.profile, renderer.turn_order
    if not profile.works:
        return []
    has_calls, results = profile.writes_calls, profile.results
    has_no_system = order.moves_first_system("S", "U")
    checks = {
        "a system message opens the next user turn": has_no_system,
        "a system message opens the first user turn, unless the user speaks last": (
            not has_no_system and order.moves_first_system("S", "A")
        ),
        "leading system messages are joined": order.joins_systems("S", "S"),
        "a later system message opens the next user turn": (
            not has_no_system and any(order.moves_late_system("S", earlier, "A", "U") for earlier in (False, True))
        ),
        "user messages in a row are joined": order.joins_users,
        "replies in a row are joined": order.joins_replies,
        "a chat that opens with a reply is led by an empty user turn": order.needs_user_first,
        "parallel calls become one round each": has_calls and order.splits_parallel_calls,
        "text beside a call becomes a turn before it": has_calls
        and order.splits_text_from_call(has_reasoning=False, is_answered=True),
        "an empty reply is put between a result and a user": has_calls and order.needs_reply_after_result,
        "results are put in the order of their calls": has_calls and not results.ties_by_id,
        "calls get ids that the template accepts": results.needs_ids or not results.accepts_any_id,
        "a result gets its call's name": has_calls and results.needs_names,
    }
    return [phrase for phrase, applies in checks.items() if applies]
