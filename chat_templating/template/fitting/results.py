"""Tying each result to its call: their order, their ids and the result's name."""

import hashlib
from dataclasses import replace

from chat_templating.messages.model import Call, Message
from chat_templating.template.fitting.fitted_chat import Rearrangement
from chat_templating.template.profile import Profile
from chat_templating.template.profile.results import ResultHabits


def tie_results(messages: list[Message], profile: Profile, rearranged: list[Rearrangement]) -> list[Message]:
    if not any(message.role == "tool" or message.calls for message in messages):
        return messages
    messages = _with_distant_results_moved(messages, profile, rearranged)
    tying = _ResultTying(profile, rearranged)
    tied: list[Message] = []
    at = 0
    while at < len(messages):
        message = messages[at]
        if not message.calls and message.role != "tool":
            tied.append(message)
            at += 1
            continue
        start = end = at + 1 if message.calls else at
        while end < len(messages) and messages[end].role == "tool":
            end += 1
        tied += tying.round(message if message.calls else None, messages[start:end])
        at = end
    return tied


def _with_distant_results_moved(
    messages: list[Message], profile: Profile, rearranged: list[Rearrangement]
) -> list[Message]:
    """Results may come after later calls or other turns. Where the prompt would then mislead, they join their calls."""
    # The place of each call that has no result yet: that of its message, and its own in that.
    open_calls: dict[str | None, tuple[int, int]] = {}
    answered: list[tuple[int, int]] = []
    distant: dict[int, int] = {}
    latest = -1
    for at, message in enumerate(messages):
        if message.role != "tool":
            latest = at
            for position, call in enumerate(message.calls):
                open_calls[call.id] = (at, position)
        elif message.call_id and (place := open_calls.pop(message.call_id, None)):
            answered.append(place)
            if place[0] != latest:
                distant[at] = place[0]
    habits = profile.results
    if not distant or (not habits.writes_names and not habits.needs_ids and answered == sorted(answered)):
        return messages
    rearranged += [Rearrangement("results_ordered", messages[at].path) for at in sorted(set(distant.values()))]
    # Each goes directly behind the message with its call. Sorting is stable.
    places = [(distant[at], 1) if at in distant else (at, 0) for at in range(len(messages))]
    return [messages[at] for at in sorted(range(len(messages)), key=places.__getitem__)]


def match_results(calls: list[Call], results: list[Message]) -> list[int | None]:
    """For each result, the position of the call that it answers: by id, else by name, else the first that is open."""
    if len(calls) == len(results) == 1 and _may_answer(results[0], calls[0]):
        return [0]
    by_id: dict[str | None, list[int]] = {}
    for position, call in enumerate(calls):
        by_id.setdefault(call.id or None, []).append(position)
    matches = [found.pop(0) if result.call_id and (found := by_id.get(result.call_id)) else None for result in results]
    open_calls = dict.fromkeys(sorted(set(range(len(calls))).difference(matches)))
    by_name: dict[str | None, dict[int, None]] = {}
    for position in open_calls:
        by_name.setdefault(calls[position].name, {})[position] = None
    unmatched = [at for at, match in enumerate(matches) if match is None]
    for at in sorted(unmatched, key=lambda at: not results[at].name):
        result = results[at]
        if result.call_id and None not in by_id:
            continue
        candidates = by_name.get(result.name, {}) if result.name else open_calls
        match = matches[at] = next((place for place in candidates if _may_answer(result, calls[place])), None)
        if match is not None:
            del open_calls[match], by_name[calls[match].name][match]
    return matches


def _may_answer(result: Message, call: Call) -> bool:
    has_other_id = call.id and result.call_id and call.id != result.call_id
    return not has_other_id and (not result.name or result.name == call.name)


def made_up_id(habits: ResultHabits, name: str, calls_before: int, position: int) -> str:
    """For a call of the tool `name`, with so many calls before it in the chat, and at `position` in its message."""
    if habits.names_calls_by_id:
        return f"functions.{name}:{calls_before}"
    if own := habits.own_ids:
        number = own.first_number + (calls_before if own.counts_through_chat else position)
        return f"{own.prefix}{name}{own.separator}{number}"
    return f"call{calls_before:05d}"


class _ResultTying:
    def __init__(self, profile: Profile, rearranged: list[Rearrangement]) -> None:
        self._habits, self._rearranged = profile.results, rearranged
        # Ids that we make are numbered through the chat, so a later turn never changes them.
        self._calls_seen = 0
        self._strays_seen = 0

    def round(self, caller: Message | None, results: list[Message]) -> list[Message]:
        """A message with calls, if there is one, and the results that follow it."""
        habits = self._habits
        given = caller.calls if caller else []
        is_pair = len(given) == len(results) == 1 and given[0].id == results[0].call_id
        if caller and is_pair and self._takes_as_given(results[0]):
            self._calls_seen += 1
            return [caller, *results]
        matches = match_results(given, results)
        calls = self._with_ids(given) if habits.needs_ids or not habits.accepts_any_id else given
        tied = [
            self._stray(result) if match is None else self._answering(result, calls[match])
            for result, match in zip(results, matches, strict=True)
        ]
        if caller is None:
            return tied
        if len(tied) > 1 and not self._prompt_ties(calls, tied):
            answers = [at for at, match in enumerate(matches) if match is not None]
            in_order = sorted(answers, key=lambda at: matches[at] or 0)
            if in_order != answers:
                moved = dict(zip(answers, in_order, strict=True))
                tied = [tied[moved.get(at, at)] for at in range(len(tied))]
                self._rearranged.append(Rearrangement("results_ordered", caller.path))
        return [caller if calls is given else replace(caller, calls=calls), *tied]

    def _takes_as_given(self, result: Message) -> bool:
        """For the only result of the only call, with the same id."""
        habits = self._habits
        keeps_id = habits.accepts_any_id and not habits.names_calls_by_id if result.call_id else not habits.needs_ids
        return keeps_id and (bool(result.name) or not habits.needs_names)

    def _prompt_ties(self, calls: list[Call], results: list[Message]) -> bool:
        ids, names = {call.id for call in calls}, {call.name for call in calls}
        if len(ids - {None}) == len(calls) and all(result.call_id for result in results) and self._habits.ties_by_id:
            return True
        return len(names) == len(calls) and self._habits.ties_by_name

    def _with_ids(self, calls: list[Call]) -> list[Call]:
        fitted, used = [], set()
        for position, call in enumerate(calls):
            call_id = self._accepted(call.id) if call.id and call.id not in used else None
            used.add(call.id)
            hides_name = self._habits.names_calls_by_id and call.name not in (call_id or "")
            if hides_name or (call_id is None and self._habits.needs_ids):
                call_id = made_up_id(self._habits, call.name, self._calls_seen, position)
            fitted.append(call if call_id == call.id else replace(call, id=call_id))
            self._calls_seen += 1
        return fitted

    def _accepted(self, call_id: str) -> str:
        if self._habits.accepts_id(call_id):
            return call_id
        # Nine letters and digits, which the strictest templates ask for.
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def _answering(self, result: Message, call: Call) -> Message:
        call_id = result.call_id
        if self._habits.needs_ids or not self._habits.accepts_any_id:
            call_id = call.id
        name = call.name if not result.name and self._habits.needs_names else result.name
        return (
            result if (call_id, name) == (result.call_id, result.name) else replace(result, call_id=call_id, name=name)
        )

    def _stray(self, result: Message) -> Message:
        """A result that answers no call of the message before it."""
        if result.call_id:
            return replace(result, call_id=self._accepted(result.call_id))
        if not self._habits.refuses_missing_ids:
            return result
        self._strays_seen += 1
        return replace(result, call_id=f"tool{self._strays_seen:05d}")
