"""Typed messages to the dicts that the template reads, noting what must reach the prompt."""

from typing import Any

from chat_templating.engine import to_json
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import REASONING_FIELDS, STANDARD_ROLES
from chat_templating.messages.model import Call, Data, Json, Message, Part, is_bare_text
from chat_templating.messages.plain import collect_strings, unshared
from chat_templating.template.fitting.arguments import fit_arguments
from chat_templating.template.fitting.fitted_chat import FittedChat, Keys, MovedPart, SourceText
from chat_templating.template.fitting.parts import FittedPart, as_parts, fit_parts
from chat_templating.template.fitting.stand_ins import keep_verbatim
from chat_templating.template.profile import ABSENT, Profile
from chat_templating.template.profile.probes import TemplateMessage, text_part
from chat_templating.template.profile.reasoning import reasoning_part

# Stands for input whose presence in the prompt only tracing can show.
_UNPROVABLE: frozenset[str] = frozenset()


class Shaper:
    def __init__(self, chat: FittedChat, profile: Profile, allow_dropped: bool) -> None:
        self._chat, self._profile, self._allow_dropped = chat, profile, allow_dropped
        # Where the template has no tools, the error for a call that it drops says more than that for a result.
        self._has_calls = False

    def add_all(self, messages: list[Message]) -> None:
        chat = self._chat
        chat.sources = messages
        text_roles = self._profile.text_roles - {"tool"}
        for message in messages:
            has_more = message.calls or message.labels or message.role_as_given or message.role not in text_roles
            if (
                has_more
                or not (message.reasoning is message.name is message.call_id is None)
                or not self._add_text(message)
            ):
                chat.messages.append(self._shape(message, is_last=message is messages[-1]))

    def _add_text(self, message: Message) -> bool:
        """Most messages are a role and one text. False for any other."""
        chat, content = self._chat, message.content
        if type(content) is str:
            text, stays_a_part = unshared(content), False
        elif type(content) is list and len(content) == 1 and type(content[0]) is Part and is_bare_text(content[0]):
            text, stays_a_part = unshared(content[0].text), self._profile.accepts(message.role, "part")
            if stays_a_part:
                chat.has_usual_kinds = False
        else:
            return False
        chat.texts.append(text)
        chat.needed.append(text)
        chat.messages.append({"role": message.role, "content": [text_part(text)] if stays_a_part else text})
        return True

    def _shape(self, message: Message, is_last: bool) -> TemplateMessage:
        chat, profile = self._chat, self._profile
        role = message.role if message.role_as_given is None else profile.role_for(message.role_as_given)
        if message.role not in STANDARD_ROLES:
            chat.has_invented_role = True
            chat.texts.append(role)
        if message.role == "tool" and not (self._allow_dropped or self._has_calls) and profile.results.pass_for_replies:
            raise ChatTemplateError(
                f"This template has no format for a tool's result, and would write {message.path} as the assistant's "
                "own words. Use a model that takes tools, or put the result in a user message."
            )
        shaped: TemplateMessage = {"role": role}
        if message.reasoning is not None:
            self._add_reasoning(shaped, message.reasoning, is_last)
        elif message.role == "assistant":
            shaped.update(profile.reply_defaults)
        content = self._content(message)
        if content is not ABSENT:
            shaped["content"] = content
        if message.calls:
            self._has_calls = True
            shaped["tool_calls"] = [self._call(call) for call in message.calls]
        if message.call_id is not None:
            shaped["tool_call_id"] = message.call_id
            chat.texts.append(message.call_id)
        if message.name is not None:
            shaped["name"] = message.name
            chat.texts.append(message.name)
        if message.labels:
            shaped.update(message.labels)
            collect_strings(list(message.labels.values()), chat.texts)
            if is_last and not message.labels.keys().isdisjoint(REASONING_FIELDS):
                # A second, different reasoning.
                chat.needed.append(_UNPROVABLE)
        if message.labels or not isinstance(content, str):
            chat.has_usual_kinds = False
        return shaped

    def _add_reasoning(self, shaped: TemplateMessage, reasoning: str, is_last: bool) -> None:
        chat, fields = self._chat, self._profile.reasoning_fields
        reasoning = reasoning and unshared(reasoning)
        shaped.update(dict.fromkeys(fields, reasoning))
        chat.has_reasoning = chat.has_reasoning or bool(reasoning)
        if fields:
            chat.texts.append(reasoning)
            # Templates may leave out that of earlier turns.
            if is_last and reasoning:
                chat.needed.append(reasoning)

    def _content(self, message: Message) -> Any:
        content = message.content
        if message.reasoning and (reasoning := self._profile.reasoning) and reasoning.part_type:
            return self._with_reasoning_part(message, message.reasoning, reasoning.part_type)
        if isinstance(content, list):
            return self._parts(message, fit_parts(message, content, self._profile, self._allow_dropped))
        if isinstance(content, Data):
            return self._data(message, content.value)
        if content is None and not message.calls:
            return self._no_content(message)
        return self._text(message, content or "")

    def _no_content(self, message: Message) -> Any:
        """Null or missing content is no text, unless the text is under another name that the template reads."""
        if message.labels and any(map(self._profile.mentions, message.labels)):
            return ABSENT
        return self._text(message, "")

    def _text(self, message: Message, text: str, pieces: list[SourceText] | None = None) -> Any:
        chat, profile, role = self._chat, self._profile, message.role
        if not text and message.calls:
            return profile.content_beside_calls
        text = unshared(text)
        chat.texts.append(text)
        if role == "tool" and profile.results.encodes_json_twice:
            stand_in = keep_verbatim(text, chat)
            text, pieces = (text, pieces) if stand_in is text else (stand_in, None)
        chat.needed.append(text)
        as_string = role in profile.text_roles or not profile.wants_parts(role)
        if pieces:
            self._note_pieces(() if as_string else (0, "text"), pieces)
        return text if as_string else [text_part(text)]

    def _note_pieces(self, keys: Keys, pieces: list[SourceText]) -> None:
        chat = self._chat
        if chat.pieces is None:
            chat.pieces = {}
        chat.pieces[len(chat.messages), keys] = pieces

    def _data(self, message: Message, value: Any) -> Any:
        shape = "object" if isinstance(value, dict) else "list" if isinstance(value, (list, tuple)) else "number"
        if self._profile.works and not self._profile.accepts(message.role, shape):
            return self._text(message, to_json(value))
        collect_strings(value, self._chat.texts)
        self._chat.needed.append(_UNPROVABLE)
        return value

    def _parts(self, message: Message, parts: list[FittedPart]) -> Any:
        if all(part.pieces for part in parts) and not self._stays_in_parts(message, parts):
            pieces = [piece for part in parts for piece in part.pieces]
            return self._text(message, "".join([piece.text for piece in pieces]), pieces)
        return [self._part(position, part) for position, part in enumerate(parts)]

    def _stays_in_parts(self, message: Message, texts: list[FittedPart]) -> bool:
        if not self._profile.works:
            return True
        if not texts or (len(texts) == 1 and isinstance(texts[0].part, MovedPart)):
            return False
        return self._profile.accepts(message.role, "parts" if len(texts) > 1 else "part")

    def _part(self, position: int, part: FittedPart) -> Json:
        chat = self._chat
        shaped = part.fields | {"text": part.text} if part.pieces else part.fields
        collect_strings(shaped, chat.texts)
        if part.pieces:
            chat.needed.append(shaped["text"])
            self._note_pieces((position, "text"), part.pieces)
        else:
            chat.needed.append(_UNPROVABLE)
            if chat.media is None:
                chat.media = {}
            chat.media[len(chat.messages), position] = part.part
        return shaped

    def _with_reasoning_part(self, message: Message, reasoning: str, part_type: str) -> list[Json]:
        reasoning = unshared(reasoning)
        self._note_pieces(
            (0, part_type), [SourceText(reasoning, message, message.path_of_reasoning, field="reasoning")]
        )
        self._chat.texts.append(reasoning)
        self._chat.needed.append(reasoning)
        parts = fit_parts(message, as_parts(message), self._profile, self._allow_dropped)
        return [reasoning_part(part_type, reasoning), *(self._part(at, part) for at, part in enumerate(parts, 1))]

    def _call(self, call: Call) -> Json:
        chat = self._chat
        name, arguments = unshared(call.name), fit_arguments(call.arguments, self._profile, call.path)
        function = {"name": name, "arguments": arguments}
        shaped: Json = {"type": "function", "function": function}
        if call.id is not None:
            shaped = {"id": call.id, **shaped}
            chat.texts.append(call.id)
        chat.texts.append(name)
        collect_strings(arguments, chat.texts)
        chat.needed.append(name)
        if arguments and arguments != "{}":
            chat.needed.append(arguments if isinstance(arguments, (str, dict, list)) else _UNPROVABLE)
        if call.labels:
            shaped.update(call.labels)
            collect_strings(list(call.labels.values()), chat.texts)
            chat.has_usual_kinds = False
        return shaped | function if self._profile.wants_flat_calls else shaped
