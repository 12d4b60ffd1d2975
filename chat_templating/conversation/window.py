"""The few earlier messages that decide what a template writes after a reply, so that a long chat costs no more.

Nearly all templates need only the system messages and the last question. The others get the whole chat.
"""

import math
from weakref import WeakKeyDictionary

from chat_templating.conversation.intake import role_of
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.sequel import sequel
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.template import TurnFormat
from chat_templating.template.profile.probes import FUNCTION, KEY

_USUAL_KEYS = frozenset(
    {"role", "content", "name", "tool_call_id", "tool_calls", "invalid_tool_calls", "reasoning_content", "weight"}
)
# A template may compare a count of turns with any number that it holds. Probes count past those up to here.
_LARGEST_PROBED_NUMBER = 64
_FEWEST_PROBED_ROUNDS = 6

_verdicts: WeakKeyDictionary[TurnFormat, dict[tuple[bool, ...], bool]] = WeakKeyDictionary()


class Window:
    """Follows a chat that only grows."""

    def __init__(self, searched: frozenset[str], longest_chat: float = math.inf) -> None:
        """`searched` are the texts that the template looks for in messages. A longer chat is rendered whole."""
        self._searched, self._longest_chat = searched, longest_chat
        self._seen = self._leading_system = 0
        self._question: list[Json] = []
        self._call_ids: set[str] = set()

    def around(self, messages: list[Json], reply: int) -> tuple[list[Json], int]:
        """The messages to render for what follows `messages[reply]`, and the reply's position among them."""
        for index in range(self._seen, reply):
            self._note(messages[index], index)
        is_behind, self._seen = reply < self._seen, max(self._seen, reply)
        own_ids = {call.get("id") for call in messages[reply].get("tool_calls") or ()}
        answered = {message.get("tool_call_id") for message in messages[reply + 1 :]} - own_ids
        if (
            len(messages) > self._longest_chat
            or is_behind
            or not self._question
            or not self._call_ids.isdisjoint(answered)
        ):
            return messages, reply
        before = messages[: self._leading_system] + self._question
        return before + messages[reply:], len(before)

    def _note(self, message: Json, index: int) -> None:
        role = role_of(message)
        if role == "system" and index == self._leading_system:
            self._leading_system += 1
            return
        if role == "user":
            self._question = [message]
        self._call_ids.update(call["id"] for call in message.get("tool_calls") or () if call.get("id"))
        if self._may_be_remembered(message, role):
            self._longest_chat = 0

    def _may_be_remembered(self, message: Json, role: str) -> bool:
        """Whether it holds what the probe does not: a template may count images, or obey a typed switch."""
        if role not in ("user", "assistant", "tool") or not _USUAL_KEYS.issuperset(message):
            return True
        content = message.get("content")
        if isinstance(content, list) and any(isinstance(part, dict) and part.get("type") != "text" for part in content):
            return True
        return role == "user" and any(text in str(content) for text in self._searched)


def window_for(renderer: ConversationRenderer) -> Window:
    constants = renderer.codec.template.program.constants
    searched = frozenset(text for text in constants.separators if len(text.strip()) > 1)
    settings = renderer.settings
    verdicts = _verdicts.setdefault(renderer.turn_format, {})
    key = (bool(settings.tools), bool(settings.documents), settings.rearrange)
    if key not in verdicts:
        largest = max((number for number in constants.numbers if number <= _LARGEST_PROBED_NUMBER), default=0)
        verdicts[key] = _passes_probes(renderer, largest + _FEWEST_PROBED_ROUNDS)
    unprobed = min((number for number in constants.numbers if number > _LARGEST_PROBED_NUMBER), default=math.inf)
    return Window(searched, unprobed - _FEWEST_PROBED_ROUNDS if verdicts[key] else 0)


def _passes_probes(renderer: ConversationRenderer, rounds: int) -> bool:
    """Whether the window gives the whole chat's text after each reply of a made-up chat, as far as that is taken."""
    for with_tools in (False, True):
        chat, window = _probe_chat(rounds, with_tools), Window(frozenset())
        replies = [index for index, message in enumerate(chat) if message["role"] == "assistant"]
        for reply, end in zip(replies, [*replies[1:], len(chat)], strict=True):
            whole = _text_after(renderer, chat[:end], reply)
            if whole is None and not with_tools:
                return False
            if whole is None:
                break
            if whole != _text_after(renderer, *window.around(chat[:end], reply)):
                return False
    return True


def _text_after(renderer: ConversationRenderer, messages: list[Json], reply: int) -> str | None:
    try:
        text, start = sequel(renderer, renderer.lenient, messages, reply)
    except ChatTemplateError:
        return None
    return text[start:]


def _probe_chat(rounds: int, with_tools: bool) -> list[Json]:
    chat: list[Json] = []

    def say(role: str, **fields: object) -> None:
        chat.append({"role": role, "content": f"Text {len(chat)}", **fields})

    def use_tools(count: int, with_ids: bool) -> None:
        ids = [f"call{len(chat):03}{number:02}" if with_ids else None for number in range(count)]
        function = {"name": f"{FUNCTION}{len(chat)}", "arguments": {KEY: "A"}}
        say("assistant", content="", tool_calls=[{"type": "function", "id": id_, "function": function} for id_ in ids])
        for call_id in ids:
            say("tool", **({"tool_call_id": call_id} if call_id else {}))

    if with_tools:
        say("system")
    say("user")
    # Each round with tools has nine messages, and two such rounds show what the first leaves behind.
    while len(chat) <= 2 * rounds:
        if with_tools:
            for count, with_ids in ((1, True), (1, False), (2, True)):
                use_tools(count, with_ids)
        say("assistant")
        say("user")
    return chat
