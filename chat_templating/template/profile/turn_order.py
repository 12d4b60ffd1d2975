"""Which orders of turns a template takes as given.

An order is written as one letter a turn:

    S  system      U  user                  A  assistant             R  result
    D  developer   E  user with no text     F  reply with no text    C  call
    P  two calls   T  text beside a call    K  reasoning and text beside a call
"""

import functools
from functools import cached_property
from itertools import combinations, pairwise
from os.path import commonprefix
from typing import Any, NamedTuple

from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.profile import probes
from chat_templating.template.profile.probes import TemplateMessage
from chat_templating.template.profile.shapes import Shapes

_ROLES = {"S": "system", "D": "developer", "U": "user", "A": "assistant"}
# The shortest chat that ends with each kind of turn, and the shortest ending that starts with it.
_UP_TO = {"": "", "U": "U", "A": "UA", "C": "UC", "R": "UCR"}
_FROM = {"": "", "U": "U", "A": "AU", "C": "CR", "R": ""}
# A reply, on the other hand, may go on in the next one.
_KEPT_APART = ("SS", "UU", "US", "SA")


class _Probe(NamedTuple):
    text: str
    # The words that it should hold.
    words: list[str]


class TurnOrder:
    """Under one choice of variables, and with or without tools: some templates put those in the first user turn."""

    def __init__(self, shapes: Shapes, variables: dict[str, Any], has_tools: bool) -> None:
        self._shapes = shapes
        self._variables = variables | {"tools": [probes.TOOL]} if has_tools else variables
        if has_tools and not self._render("U").text:
            self._variables = variables | {"tools": [probes.FUNCTION_SCHEMA]}
        self._takes = functools.lru_cache(None)(self._writes_every_turn)
        self.moves_first_system = functools.lru_cache(None)(self._moves_first_system)
        self.joins_systems = functools.lru_cache(None)(self._joins_systems)
        self.moves_late_system = functools.lru_cache(None)(self._moves_late_system)
        self.splits_text_from_call = functools.lru_cache(None)(self._splits_text_from_call)

    def _render(self, order: str) -> _Probe:
        shapes = self._shapes
        chat: list[TemplateMessage] = []
        words: list[str] = []
        unanswered: list[str] = []
        for at, letter in enumerate(order):
            word = probes.word(at)
            words += [] if letter in "EF" else [word]
            if letter in _ROLES:
                role = _ROLES[letter]
                chat.append({"role": role, "content": shapes.content("system" if letter == "D" else role, word)})
            elif letter in "EF":
                chat.append(shapes.message("user" if letter == "E" else "assistant", ""))
            elif letter == "R":
                chat.append(shapes.result(word, unanswered.pop(0)))
            else:
                values = [word, probes.LAST_VALUE] if letter == "P" else [word]
                words += values[1:]
                chat.append(shapes.calling(*values))
                unanswered = [call["id"] for call in chat[-1]["tool_calls"]]
            if letter in "TK":
                words.append(probes.TEXT)
                chat[-1] |= shapes.message("assistant", probes.TEXT)
            if letter == "K":
                chat[-1] |= dict.fromkeys(REASONING_FIELDS, probes.THOUGHT)
        is_prompt = chat[-1]["role"] != "assistant"
        return _Probe(shapes.render(chat, **self._variables, add_generation_prompt=is_prompt), words)

    def _writes_every_turn(self, order: str) -> bool:
        """Whether every turn is written, and no speaker's text runs into that of another."""
        text, words = self._render(order)
        spoken = [(letter.replace("D", "S"), probes.word(at)) for at, letter in enumerate(order)]
        runs_together = any(
            first + second in _KEPT_APART and one + other in text
            for (first, one), (second, other) in combinations(spoken, 2)
        )
        return all(word in text for word in words) and not runs_together

    def _helps(self, given: str, fitted: str) -> bool:
        return not self._takes(given) and self._takes(fitted)

    def _confuses(self, order: str, other: str) -> bool:
        """Whether the template writes two orders alike, and so gives a turn to the wrong speaker."""
        text = self._render(order).text
        return bool(text) and text == self._render(other).text

    def _has_own_header(self, letter: str) -> bool:
        """Whether something that a user's turn lacks stands before this one, where it comes first."""
        own, users = (self._render(order).text.partition(probes.word(0))[0] for order in (letter + "U", "U"))
        return bool(own[len(commonprefix([own, users])) :].strip())

    @cached_property
    def _goes_by_position(self) -> bool:
        """Whether turns go to the user and the assistant by turns, whatever their role."""
        text, words = self._render("UAU")
        between = [probes.after(text, first, second) for first, second in pairwise(words)]
        return self._confuses("UAU", "AUA") and between[0] != between[1]

    def _confuses_system(self, letter: str) -> bool:
        """Some templates write every turn that is not the user's as the assistant's."""
        return self._confuses(letter + "U", "AU") and (self._goes_by_position or self._has_own_header("A"))

    def _moves_first_system(self, letter: str, last: str) -> bool:
        """Some templates write it only when the user speaks last. `last` is empty where no other turn follows."""
        return (
            self._confuses_system(letter)
            or self._helps(letter + "U", "U")
            or self._helps(letter + _UP_TO[last], _UP_TO[last] or "U")
        )

    def _joins_systems(self, first: str, second: str) -> bool:
        as_user = self._confuses(f"{first}{second}U", f"{first}UU") and not self._confuses(f"{first}U", "UU")
        return as_user or not self._takes(f"{first}{second}U") or self._confuses_system(first)

    def _moves_late_system(self, letter: str, has_earlier: bool, previous: str, following: str) -> bool:
        """`following` is empty where the system message comes last."""
        before, behind = ("S" if has_earlier else "") + _UP_TO[previous], _FROM[following]
        if not self._takes(before):
            # The template writes the first system message only at times, or it takes no calls.
            return has_earlier or not self._takes("UA" + letter + "U")
        order = before + letter + behind
        as_reply = self._confuses(order, before + "A" + behind) and not self._confuses(letter + "U", "AU")
        return as_reply or self._confuses_system(letter) or not self._takes(order)

    @cached_property
    def joins_users(self) -> bool:
        as_reply = self._confuses("UUU", "UAU") and not self._confuses("UAU", "UAA")
        return as_reply or self._goes_by_position or self._helps("UU", "U") or self._helps("UAUU", "UAU")

    @cached_property
    def joins_replies(self) -> bool:
        as_user = self._confuses("UAA", "UAU") and not self._confuses("UAU", "UUU")
        return as_user or self._goes_by_position or self._helps("UAAU", "UAU") or self._helps("UAA", "UA")

    @cached_property
    def joins_reply_and_call(self) -> bool:
        return self._helps("UACRA", "UTRA")

    @cached_property
    def needs_user_first(self) -> bool:
        as_user = self._confuses("AU", "UU") and not self._confuses("UAU", "UUU")
        return (as_user or self._goes_by_position or not self._takes("AU")) and self._takes("EAU")

    @cached_property
    def needs_user_after_system(self) -> bool:
        return self._helps("SAU", "SEAU")

    @cached_property
    def needs_reply_after_result(self) -> bool:
        """Where users and replies must alternate, a user cannot follow a tool's result."""
        return self._helps("UCRU", "UCRFU") or self._helps("UCRUA", "UCRFUA")

    @cached_property
    def needs_some_user(self) -> bool:
        return self._helps("A", "EA")

    @cached_property
    def splits_parallel_calls(self) -> bool:
        return self._helps("UPRR", "UCRCR")

    def _splits_text_from_call(self, has_reasoning: bool, is_answered: bool) -> bool:
        """Some templates drop the text only once a later reply has answered, and some take it or reasoning."""
        ending = "RA" if is_answered else "R"
        if self._takes(("UK" if has_reasoning else "UT") + ending):
            return False
        return self._takes("UAC" + ending) or self._takes("UAEC" + ending)

    @cached_property
    def needs_user_before_call(self) -> bool:
        """Where users and replies must alternate, a reply before a call would leave no place for the answer."""
        return self._helps("UACRA", "UAECRA")
