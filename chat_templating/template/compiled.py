"""A compiled template, with what has been learned about it."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from chat_templating.engine import Program
from chat_templating.errors import ChatTemplateError
from chat_templating.template.checks.dropped import DropFinder
from chat_templating.template.fitting.fitted_chat import USUAL_KINDS
from chat_templating.template.profile import Profile, TurnFormat, TurnOrder

MAX_REMEMBERED = 64
# Compiling again takes up to 40 ms, which a command that renders one chat should not pay.
_RUNS_BEFORE_SPECIALIZING = 4
Learned = TypeVar("Learned")


def _may_be_control(token: str) -> bool:
    """Vocabularies also add whitespace and plain words, which templates hold as ordinary text."""
    return len(token.strip()) > 1 and not token.strip().isalnum()


class CompiledTemplate:
    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise ChatTemplateError(f"A chat template is Jinja source as a string, not a {type(source).__name__}.")
        self.source = source
        self.program = Program(source)
        # The names that the template reads, and its constant strings.
        self.variables = self.program.variables
        self.literals = frozenset(self.program.constants.literals)
        self._remembered: dict[Hashable, Any] = {}
        # The same template without the checks of types that usual chats do not need.
        self.usual_program: Program | None = None
        self._usual_runs = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def count_usual_run(self) -> Program:
        """The program for a usual chat, while there is no `usual_program`."""
        self._usual_runs += 1
        return self.program if self._usual_runs < _RUNS_BEFORE_SPECIALIZING else self.specialize()

    def specialize(self) -> Program:
        if self.usual_program is None:
            self.usual_program = Program(self.source, USUAL_KINDS)
        return self.usual_program

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.program, {})

    @cached_property
    def drop_finder(self) -> DropFinder:
        return DropFinder(self.program.constants.separators, self.literals)

    def profile_under(self, variables: dict[str, Any]) -> Profile:
        """Some templates write nothing unless they are given a variable of their own."""
        if self.profile.works:
            return self.profile
        return self.remember(("profile", repr(variables)), lambda: Profile(self.program, variables))

    def turn_order_under(self, variables: dict[str, Any], has_tools: bool) -> TurnOrder:
        key = ("order", repr(variables), has_tools)
        return self.remember(key, lambda: TurnOrder(self.profile_under(variables), variables, has_tools))

    def turn_format_under(self, variables: dict[str, Any], tokens: frozenset[str] = frozenset()) -> TurnFormat:
        """`tokens` are the vocabulary's control tokens, which need not look like markers."""
        key = ("format", repr(variables), tokens)
        return self.remember(key, lambda: TurnFormat(self.profile_under(variables), variables, self._written(tokens)))

    def control_tokens(
        self, added: Mapping[str, bool], special_tokens: dict[str, str], declared: Collection[str] | None
    ) -> list[str]:
        """The special ones of a vocabulary's `added` tokens, and those that are `declared`, or else written here."""
        special = {token for token, is_special in added.items() if is_special} | set(special_tokens.values())
        if declared is None and added.keys() - special:
            # Some templates build their markers from the role's name.
            written = "\0".join([*self.literals, self.turn_format_under(special_tokens).structure])
            declared = {
                token for token in added if token not in special and _may_be_control(token) and token in written
            }
        return [token for token in added if token in special or token in (declared or ())]

    def _written(self, tokens: Collection[str]) -> list[str]:
        literals = "\0".join(self.literals)
        return [token for token in tokens if token in literals]

    def remember(self, key: Hashable, learn: Callable[[], Learned]) -> Learned:
        known = self._remembered.get(key)
        if known is None:
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            known = self._remembered[key] = learn()
        return known
