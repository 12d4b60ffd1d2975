"""The texts after which a model yields, in any branch of its template."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from chat_templating.engine import Program
from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.markers import common_start
from chat_templating.template.profile import probes
from chat_templating.template.profile.probes import ANSWER, FOLLOW_UP, MORE_TEXT, QUESTION, RESULT, TEXT, VALUE, after
from chat_templating.template.profile.shapes import Shapes
from chat_templating.template.profile.turn_format import TurnFormat

_NOT_SETTINGS = {"messages", "tools", "documents", "add_generation_prompt", "continue_final_message"}
_FUNCTIONS = {"raise_exception", "strftime_now", "range", "namespace", "dict", "lipsum", "cycler", "joiner"}
_LONGEST_WORD = 32
_MAX_BRANCHES = 600


def stop_texts(program: Program, profile: Shapes, variables: dict[str, Any], tokens: Iterable[str] = ()) -> list[str]:
    """The stops under `variables`, end of turn first, then the markers that end a reply under any other values.

    `variables` hold the special tokens. `tokens` are the vocabulary's control tokens, which need not look like markers.
    A marker after which the same reply goes on, as from reasoning to the answer, is no stop, even if it ends other
    replies: a model that stopped there could never reach its answer or its call.
    """
    written = "\0".join(program.constants.literals)
    tokens = [token for token in tokens if token in written]
    usual = TurnFormat(profile, variables, tokens)
    branches = _Branches(profile, usual)
    found, within_replies = [], set()
    for changed in islice(_other_values(program), _MAX_BRANCHES):
        if branches.ends_differently(variables | changed):
            turn_format = TurnFormat(profile, variables | changed, tokens)
            if turn_format.is_known:
                found += turn_format.stops + branches.end_after_result(variables | changed, turn_format)
                within_replies |= branches.within_replies(variables | changed) - set(turn_format.stops)
    more = [text for text in found if usual.units.is_marker(text) and text not in within_replies]
    not_final = {usual.text_closer, *filter(usual.units.is_marker, branches.on_the_way(variables))}
    return [text for text in dict.fromkeys(usual.stops + more) if text not in not_final]


def settings_of(program: Program) -> list[str]:
    """The variables that a caller can set to reach another branch, such as `enable_thinking`."""
    return sorted(name for name in program.variables - _NOT_SETTINGS - _FUNCTIONS if not name.endswith("_token"))


def _other_values(program: Program) -> Iterator[dict[str, Any]]:
    """Changes to the variables, the likeliest to matter first."""
    names = settings_of(program)
    with_tools = {"tools": [probes.TOOL]}
    yield from ({}, with_tools, {"documents": [probes.DOCUMENT]})
    for value in (True, False, [probes.FUNCTION], None):
        for changed in [*({name: value} for name in names), dict.fromkeys(names, value)]:
            yield from (changed, changed | with_tools)
    # A variable that picks one of several modes is compared with words that the template holds.
    for word in sorted(program.constants.literals):
        if len(word) <= _LONGEST_WORD and word.replace("-", "_").strip("/").isidentifier():
            yield from ({name: word} for name in names)


class _Branches:
    """Probes that tell one branch's ends from another's."""

    def __init__(self, profile: Shapes, turn_format: TurnFormat) -> None:
        self._profile, self._units = profile, turn_format.units
        self._question, self._answer = profile.message("user", QUESTION), profile.message("assistant", ANSWER)
        result = profile.message("tool", RESULT) | {"tool_call_id": probes.CALL_ID, "name": probes.FUNCTION}
        self._tool_use = [self._question, profile.calling(VALUE), result, profile.message("assistant", TEXT)]
        self._two_turns = [self._question, self._answer, profile.message("user", FOLLOW_UP)]
        self._two_turns.append(profile.message("assistant", MORE_TEXT))
        self._seen: set[tuple[str, ...]] = set()

    def ends_differently(self, variables: dict[str, Any]) -> bool:
        """Whether other markers follow replies and calls than in each branch so far. Most branches change none."""
        replies = self._profile.render(self._two_turns, **variables).partition(ANSWER)[2]
        calls = self._profile.render(self._tool_use, **variables).partition(VALUE)[2]
        markers = (*self._units.markers(replies), "", *self._units.markers(calls))
        is_new = markers not in self._seen
        self._seen.add(markers)
        return is_new

    def end_after_result(self, variables: dict[str, Any], turn_format: TurnFormat) -> list[str]:
        """What ends the reply to a tool's result, where that is not what ends other replies."""
        markers = self._units.markers(after(self._profile.render(self._tool_use, **variables), TEXT))
        usual = self._units.markers(after(self._profile.render(self._two_turns, **variables), MORE_TEXT))
        return [] if set(markers) & set(turn_format.stops) else [mark for mark in markers if mark not in usual][-1:]

    def within_replies(self, variables: dict[str, Any]) -> set[str]:
        """The markers between a reply's reasoning and its text."""
        reasoned = self._answer | dict.fromkeys(REASONING_FIELDS, probes.THOUGHT)
        rest = after(self._profile.render([self._question, reasoned], **variables), probes.THOUGHT)
        return set(self._units.markers(rest.partition(ANSWER)[0])) if ANSWER in rest else set()

    def on_the_way(self, variables: dict[str, Any]) -> set[str]:
        """The markers that a model must write past, to come to its answer or to a call that has no text beside it."""
        prompt = after(self._profile.render([self._question], **variables, add_generation_prompt=True), QUESTION)
        calling = after(self._profile.render(self._tool_use[:2], **variables), QUESTION)
        to_call = self._units.markers(calling.partition(VALUE)[0]) if VALUE in calling else []
        given = common_start(self._units.markers(prompt), to_call)
        return {*to_call[len(given) :], *self.within_replies(variables)}
