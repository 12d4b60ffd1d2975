"""How a template ties tools' results to their calls, and what it needs for that."""

import functools
import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from chat_templating.template.profile.probes import (
    CALL_ID,
    CALL_IDS,
    FUNCTION,
    KEY,
    LAST_VALUE,
    MORE_TEXT,
    OTHER_CALL_ID,
    OTHER_FUNCTION,
    QUESTION,
    RESULT,
    VALUE,
    TemplateMessage,
    after,
)
from chat_templating.template.profile.shapes import Shapes

_NO_IDS = (None, None)
_PLAIN_ID = re.compile(r"[\w.:-]+")


class OwnIds(NamedTuple):
    """Ids such as `functions.tide:0`: a prefix, the tool's name, a separator and a number."""

    prefix: str
    separator: str
    first_number: int
    # Else the numbers start again in each message.
    counts_through_chat: bool


class ResultHabits:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._accepts_id_like = functools.lru_cache(256)(self._accepts_id)

    def _render(
        self,
        call_ids: Sequence[str | None],
        result_ids: Sequence[str | None],
        names: Sequence[str] = (FUNCTION, FUNCTION),
        *,
        names_results: bool = True,
        content: str = RESULT,
        reverses_keys: bool = False,
        reverses_results: bool = False,
    ) -> str:
        """One call for each of `call_ids`, and their results. Empty unless all of that is written."""
        shapes, values, contents = self._shapes, (VALUE, LAST_VALUE)[: len(call_ids)], (content, MORE_TEXT)
        calling = shapes.calling(*values)
        chat: list[TemplateMessage] = [shapes.message("user", QUESTION), calling]
        for at, call in enumerate(calling["tool_calls"]):
            call["id"] = call_ids[at]
            call["function"]["name"] = names[at]
            if "name" in call:
                call["name"] = names[at]
            labels = {"tool_call_id": result_ids[at], "name": names[at] if names_results else None}
            chat.append(shapes.message("tool", contents[at]) | {key: value for key, value in labels.items() if value})
            if call["id"] is None:
                del call["id"]
        if reverses_results:
            chat[2:] = chat[:1:-1]
        if reverses_keys:
            calling["tool_calls"] = [dict(reversed(call.items())) for call in calling["tool_calls"]]
            chat = [dict(reversed(message.items())) for message in chat]
        text = shapes.render(chat)
        return text if all(word in text for word in (*values, RESULT)) else ""

    @cached_property
    def _one_round(self) -> str:
        return self._render([CALL_ID], [CALL_ID])

    @cached_property
    def ignores_order_of_keys(self) -> bool:
        """False where a whole message or call is printed as JSON."""
        return self._render([CALL_ID], [CALL_ID], reverses_keys=True) == self._one_round

    @cached_property
    def _without_ids(self) -> str:
        return self._render([None], [None])

    @cached_property
    def _writes_call_ids(self) -> bool:
        return CALL_ID in self._render([CALL_ID], [OTHER_CALL_ID])

    @property
    def refuses_missing_ids(self) -> bool:
        return bool(self._one_round) and not self._without_ids

    @cached_property
    def own_ids(self) -> OwnIds | None:
        """Some templates make up each call's id themselves, and expect its result to repeat that."""
        if CALL_ID not in self._one_round or self._writes_call_ids:
            return None
        calling, shapes = self._shapes.calling(VALUE), self._shapes
        result = shapes.message("tool", RESULT) | {"tool_call_id": CALL_ID}
        text = after(shapes.render([shapes.message("user", QUESTION), calling, result, calling]), QUESTION)
        ids = re.findall(rf"([\w.-]*){FUNCTION}([\w.:-]*?)(\d+)", text)
        if len(ids) != 2:
            return None
        (prefix, separator, first), (_, _, second) = ids
        return OwnIds(prefix, separator, int(first), counts_through_chat=first != second)

    @cached_property
    def needs_ids(self) -> bool:
        """Whether calls without ids are refused, get a blank where the id goes, or get each other's results."""
        if not self._one_round:
            return False
        blanks = [self._one_round.replace(CALL_ID, blank) for blank in ("", "None")]
        if self.refuses_missing_ids or self.own_ids:
            return True
        if self._writes_call_ids and self._without_ids in blanks:
            return True
        names = (FUNCTION, OTHER_FUNCTION)
        with_ids, without = self._render(CALL_IDS, CALL_IDS, names), self._render(_NO_IDS, _NO_IDS, names)
        if CALL_ID not in with_ids:
            return with_ids != without
        return any(with_ids.count(name) != without.count(name) for name in names)

    @cached_property
    def names_calls_by_id(self) -> bool:
        """Whether a call's id is written in place of its name, so that the id must hold the name."""
        return bool(self._one_round) and FUNCTION not in after(self._one_round, QUESTION) and self.needs_ids

    @cached_property
    def accepts_any_id(self) -> bool:
        return not self._one_round or all(map(self._accepts_id, ("c1", "call_" + "a1" * 16)))

    def accepts_id(self, call_id: str) -> bool:
        """Templates look at an id's length and at the kind of its characters."""
        if not self.accepts_any_id and not _PLAIN_ID.fullmatch(call_id):
            # Escaping a control token in it would change its length.
            return False
        filler = "a" if call_id.isascii() and call_id.isalnum() else "_"
        return self.accepts_any_id or self._accepts_id_like(filler * min(len(call_id), 100))

    def _accepts_id(self, call_id: str) -> bool:
        return bool(self._render([call_id], [call_id]))

    @cached_property
    def needs_names(self) -> bool:
        """Whether a result's `name` makes a difference where its call is known."""
        has_ids = self.needs_ids
        ids = [CALL_ID if has_ids else None]
        return self._render(ids, ids, names_results=False) != self._render(ids, ids)

    @cached_property
    def ties_by_id(self) -> bool:
        """Whether the prompt shows which of two calls of one tool a result answers."""
        swapped = self._render(CALL_IDS, CALL_IDS[::-1])
        return swapped not in (self._render(CALL_IDS, CALL_IDS), self._render(CALL_IDS[::-1], CALL_IDS[::-1]))

    @cached_property
    def writes_names(self) -> bool:
        """Whether a result is written with a tool's name."""
        return FUNCTION in after(self._one_round, VALUE, RESULT)

    @cached_property
    def ties_by_name(self) -> bool:
        """Whether that name is the result's own. Some templates take it from the call at the same position."""
        text = self._render(CALL_IDS, CALL_IDS, (FUNCTION, OTHER_FUNCTION), reverses_results=True)
        return self.writes_names and FUNCTION in after(text, MORE_TEXT, RESULT) and RESULT in after(text, MORE_TEXT)

    @cached_property
    def pass_for_replies(self) -> bool:
        """Whether a result is written just as a reply is, although the template tells a user from the assistant."""
        shapes = self._shapes
        as_result, as_reply, as_user = (
            shapes.render([shapes.message("user", QUESTION), shapes.message(role, RESULT)])
            for role in ("tool", "assistant", "user")
        )
        return RESULT in as_result and as_result == as_reply != as_user and not shapes.writes_calls

    @cached_property
    def encodes_json_twice(self) -> bool:
        content = json.dumps({KEY: RESULT})
        return json.dumps(content) in self._render([CALL_ID], [CALL_ID], content=content)
