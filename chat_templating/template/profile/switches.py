"""A template's variables that are either on or off."""

import functools
import re
from functools import cached_property

from chat_templating.template.profile.probes import QUESTION
from chat_templating.template.profile.reasoning import REASONING_NAME
from chat_templating.template.profile.shapes import Shapes

THINKING_SWITCH = "enable_thinking"
_NEGATIVE_NAME = re.compile("(^|_)(no|not|non|disable|disabled|skip|off)(_|$|think)")


class Switches:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self.takes_as_text = functools.lru_cache(256)(self._takes_as_text)

    def _prompt(self, name: str, value: object) -> str:
        question = [self._shapes.message("user", QUESTION)]
        return self._shapes.render(question, **{"add_generation_prompt": True, name: value})

    def _takes_as_text(self, name: str, word: str) -> bool:
        """Whether the template compares the variable with `word`, or prints it, rather than testing if it is true."""
        if self._prompt(name, "zq" + word) != self._prompt(name, "qz" + word):
            return True
        return word in self._shapes.literals and self._prompt(name, word) != self._prompt(name, "zq" + word)

    @cached_property
    def thinking(self) -> tuple[str, bool] | None:
        """The template's own name for `enable_thinking`, if it has another, and the value that turns thinking on."""
        variables = self._shapes.variables
        if THINKING_SWITCH in variables:
            return None
        for name in sorted(filter(REASONING_NAME.search, variables)):
            on, off = self._prompt(name, True), self._prompt(name, False)
            # A budget or a level is printed, or compared with a number.
            is_amount = self._prompt(name, 7) != self._prompt(name, 70_000)
            if on and off and on != off and not is_amount:
                return name, not _NEGATIVE_NAME.search(name)
        return None
