"""Each role's pattern: what a template writes before and after a message's text."""

import re

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.template.markers import common_start
from chat_templating.template.profile.probes import ANSWER, FOLLOW_UP, QUESTION, SYSTEM, TEXT, after
from chat_templating.template.samples import say

CONTENT = "{content}"
# How people mark the place of the text in a pattern that they type.
_TYPED_PLACE = re.compile(r"\{\{[^{}]*\}\}|\{\w*\}|\.\.\.|…")
_WORDS = {"system": [SYSTEM], "user": [FOLLOW_UP, QUESTION], "assistant": [ANSWER, TEXT]}
_TURNS = [say("user", QUESTION), say("assistant", ANSWER), say("user", FOLLOW_UP), say("assistant", TEXT)]


class RolePatterns:
    def __init__(self, model_format: ModelFormat) -> None:
        self._model_format, self._turn_format = model_format, model_format.turn_format
        self._history = model_format.probe(*_TURNS)
        self._opening = model_format.probe(say("system", SYSTEM), _TURNS[0])
        # The template's own text between a question and its answer, and between an answer and the next question.
        self.before_answer = after(self._history, QUESTION, ANSWER)
        self.before_question = after(self._history, ANSWER, FOLLOW_UP)
        user_end, self.assistant_start = self._split_before_answer()
        self.assistant_end, self.user_start = self._split_before_question()
        self.patterns = {
            "system": self._system_pattern() if SYSTEM in self._opening else None,
            "user": self.user_start + CONTENT + user_end if FOLLOW_UP in self._history else None,
            "assistant": self.assistant_start + CONTENT + self.assistant_end if ANSWER in self._history else None,
        }

    def holds(self, role: str, pattern: str | None) -> bool:
        """Whether the template writes this. A typed pattern may cut the turns elsewhere, or be only a marker."""
        derived = self.patterns[role]
        if derived is None or not pattern:
            return not pattern and (derived is None or derived.strip() == CONTENT)
        if pattern == derived:
            return True
        parts = pattern.split(CONTENT, 1) if CONTENT in pattern else _TYPED_PLACE.split(pattern, 1)
        if len(parts) == 2:
            return any(word.join(parts) in text for word in _WORDS[role] for text in (self._history, self._opening))
        before = {"system": self._opening.partition(SYSTEM)[0], "user": "", "assistant": self.before_answer}
        return pattern in derived or pattern in before[role]

    def _shared(self, first: str, second: str) -> int:
        """The length of the common start, which never ends inside a marker or a word."""
        return len("".join(common_start(self._turn_format.units.split(first), self._turn_format.units.split(second))))

    def _split_before_answer(self) -> tuple[str, str]:
        gap = self.before_answer
        cut = self._shared(gap, after(self._model_format.probe(_TURNS[0]), QUESTION))
        if self._turn_format.generation_prompt and self._turn_format.header and self._turn_format.header in gap:
            cut = min(cut, gap.rindex(self._turn_format.header))
        return gap[:cut], gap[cut:]

    def _split_before_question(self) -> tuple[str, str]:
        gap, last = self.before_question, after(self._history, TEXT)
        cut = self._shared(gap, last)
        end = next((end for end in self._turn_format.ends if end in gap[:cut] or gap.startswith(end)), "")
        if end and last.strip():
            # Some formats end the last reply with a marker of its own, and some open another turn after it.
            closed = gap.index(end) + len(end)
            cut = max(closed, min(cut, len(gap) - len(gap[closed:].lstrip())))
        return gap[:cut], gap[cut:]

    def _system_pattern(self) -> str:
        before, _, rest = self._opening.partition(SYSTEM)
        behind = rest.partition(QUESTION)[0]
        # What opens every chat belongs to no role.
        bos = self._model_format.special_tokens.get("bos_token", "")
        start = "" if self.user_start.startswith(bos) else bos
        if behind.endswith(self.user_start):
            return before.removeprefix(start) + CONTENT + behind.removesuffix(self.user_start)
        # The system text stands inside the first user turn.
        return before.removeprefix(start).lstrip(" ").removeprefix(self.user_start.lstrip(" ")) + CONTENT + behind
