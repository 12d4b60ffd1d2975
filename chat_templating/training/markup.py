"""Reasoning, calls and results that a data set writes as tagged text, read into the fields of their messages."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Call, Json, Message, function_of, read_messages
from chat_templating.template.fitting.prose import inline_reasoning
from chat_templating.template.profile import Profile
from chat_templating.training.readers.cells import Cell

THINK = ("<think>", "</think>")
_CALL = ("<tool_call>", "</tool_call>")
_RESULT = ("<tool_response>", "</tool_response>")
# Glaive's call, which has no closing tag, and whose arguments are JSON within single quotes.
_OPEN_CALL = re.compile(r"<functioncall>\s*(\{.*\})\s*(?:<\|endoftext\|>\s*)?\Z", re.DOTALL)
_QUOTED_ARGUMENTS = re.compile(r"""("arguments":\s*)'(.*)'(\s*\})\Z""", re.DOTALL)
# A format that the data's own system text asks for, so it stays text.
_OWN_THINK = "<|begin_of_thought|>"


def may_hold_markup(text: str) -> bool:
    return "<" in text and ("think>" in text or "<tool_" in text or "<functioncall>" in text or _OWN_THINK in text)


@dataclass(slots=True)
class MarkupReader:
    """Reads the markup for which the template has a format of its own. Other markup stays text."""

    profile: Profile
    # Parses a reply as the model itself would write it.
    parse_reply: Callable[[str], Json]
    # Gets the names of the summary's counts.
    counted: set[str]

    def read(self, messages: list[Message]) -> list[Message]:
        read: list[Message] = []
        for at, message in enumerate(messages):
            if not may_hold_markup(text_of(message)) and not may_hold_markup(message.reasoning or ""):
                read.append(message)
            elif message.role == "assistant":
                is_answered = any(_is_result(following) for following in messages[at + 1 : at + 2])
                read.append(self._with_calls(self._with_reasoning(message), is_answered))
            elif message.role == "tool" or (
                message.role == "user" and read and (read[-1].calls or _is_result(read[-1]))
            ):
                read += self._results(message)
            else:
                read.append(message)
        return read

    def _has_format(self, has_it: bool) -> bool:
        self.counted.add("rows_markup_read" if has_it else "rows_markup_as_text")
        return has_it

    def _with_reasoning(self, message: Message) -> Message:
        opening, closing = THINK
        if message.reasoning and (own := message.reasoning.strip()).startswith(opening):
            message = replace(message, reasoning=own.removeprefix(opening).removesuffix(closing).strip())
        text = _edge_text(message, 0)
        if text.lstrip().startswith(_OWN_THINK):
            self._has_format(False)
        inside, opens = inline_reasoning(text, opening, closing), text.lstrip().startswith(opening)
        # Beside reasoning in a field of its own, a lone closing tag is only a stray.
        is_block = opens or (inside and not message.reasoning)
        if not is_block or not self._has_format(self.profile.reasoning is not None):
            return message
        path = message.path_of_content
        if closing not in text:
            raise ChatTemplateError(f"{path} opens {opening} and never closes it, so the reply seems to be cut off.")
        if inside:
            reasoning = text[inside.start : inside.end]
            if message.reasoning and message.reasoning.strip() != reasoning:
                raise ChatTemplateError(f"{path} has a {opening} block, and the reply has other reasoning as well.")
            message = replace(message, reasoning=reasoning, reasoning_path=path)
        return _with_edge_text(message, 0, text.partition(closing)[2].lstrip())

    def _with_calls(self, message: Message, is_answered: bool) -> Message:
        text = _with_closed_call(_edge_text(message, -1))
        # Reasoning that stays in the text may well quote a call.
        start = text.find(THINK[1]) + 1 if self.profile.reasoning is None else 0
        prose, blocks = _split(text[start:], *_CALL)
        # A block in the middle of a reply that no result answers only shows the format.
        if not blocks or (prose[-1].strip() and not is_answered) or not self._has_format(self.profile.writes_calls):
            return message
        path = message.path_of_content
        calls = [call for block in blocks for call in self._calls_in(block, path)]
        known = [(call.name, Cell(path, call.arguments).perhaps_structured()) for call in message.calls]
        calls = message.calls + [call for call in calls if (call.name, call.arguments) not in known]
        prose[0] = text[:start] + prose[0]
        rest = "\n".join(piece.strip() for piece in prose if piece.strip())
        return replace(_with_edge_text(message, -1, rest), calls=calls)

    def _calls_in(self, block: str, path: str) -> list[Call]:
        # Some data was escaped twice, and has a backslash and an n for the line ends around a call.
        given = Cell(path, block.strip().removeprefix("\\n").removesuffix("\\n")).perhaps_structured()
        if isinstance(given, str):
            given = self.parse_reply(block.join(_CALL)).get("tool_calls")
        try:
            if not given:
                raise ChatTemplateError("It is neither JSON nor in this model's own format.")
            [reply] = read_messages([{"role": "assistant", "content": None, "tool_calls": given}])
        except ChatTemplateError as error:
            raise ChatTemplateError(
                f"{path} has a {_CALL[0]} block that holds no call: {block!r:.80}. {error}"
            ) from None
        return [replace(call, path=path) for call in reply.calls]

    def _results(self, message: Message) -> Iterator[Message]:
        prose, blocks = _split(text_of(message), *_RESULT)
        # A user may go on after the results, and a tool's text may merely quote the tags.
        around = prose if message.role == "tool" else prose[:-1]
        is_wrapped = blocks and not any(piece.strip() for piece in around) and _is_only_text(message)
        if not is_wrapped or not self._has_format(self.profile.writes_calls):
            yield message
            return
        result = replace(message, role="tool", role_as_given=None, content_path=message.path_of_content)
        if len(blocks) > 1 or message.role != "tool":
            result.call_id = result.name = None
        yield from (replace(result, content=block.strip()) for block in blocks)
        if prose[-1].strip():
            yield replace(message, content=prose[-1].lstrip())


def _with_closed_call(text: str) -> str:
    before, tag, rest = text.rpartition("<functioncall>")
    if not (call := _OPEN_CALL.match(tag + rest)):
        return text
    return before + _QUOTED_ARGUMENTS.sub(lambda quoted: "".join(quoted.groups()).replace("\\'", "'"), call[1]).join(
        _CALL
    )


def unlisted_tools(tools: list[Json], messages: list[Message]) -> list[Json]:
    """Without the tools that the system text already lists, as it does in data that has its calls in tags."""
    system = "\n".join(text_of(message) for message in messages if message.role == "system")
    return [tool for tool in tools if not _is_listed(function_of(tool), system)] if system else tools


def _is_listed(function: Json, system: str) -> bool:
    """To mention a tool is not to list it. That takes its description and its parameters too."""
    name, description = function.get("name"), str(function.get("description") or "").strip()
    if not isinstance(name, str) or name not in system:
        return False
    parameters = function.get("parameters")
    keys = list(parameters.get("properties") or ()) if isinstance(parameters, dict) else []
    if not description:
        return all(f'"{word}"' in system or f"'{word}'" in system for word in (name, *keys))
    spellings = (description, json.dumps(description), json.dumps(description, ensure_ascii=False), repr(description))
    return any(spelling in system for spelling in spellings) and all(key in system for key in keys)


def _split(text: str, opening: str, closing: str) -> tuple[list[str], list[str]]:
    """The texts around the blocks, and what each block holds. There is one more of the first."""
    prose, blocks = [""], []
    *closed, rest = text.split(closing)
    for piece in closed:
        before, found, inside = piece.rpartition(opening)
        if found:
            prose[-1] += before
            prose.append("")
            blocks.append(inside)
        else:
            prose[-1] += piece + closing
    prose[-1] += rest
    return prose, blocks


def _is_result(message: Message) -> bool:
    return message.role == "tool" or (message.role == "user" and text_of(message).lstrip().startswith(_RESULT[0]))


def text_of(message: Message) -> str:
    content = message.content
    if isinstance(content, list):
        return "".join(part.text for part in content)
    return content if isinstance(content, str) else ""


def _is_only_text(message: Message) -> bool:
    content: Any = message.content
    return not isinstance(content, list) or all(part.kind == "text" and part.weight == 1 for part in content)


def _edge_text(message: Message, edge: int) -> str:
    """The message's text, or that of its first or last part where the parts must stay apart."""
    content = message.content
    return content[edge].text if isinstance(content, list) and not _is_only_text(message) else text_of(message)


def _with_edge_text(message: Message, edge: int, text: str) -> Message:
    if not isinstance(message.content, list) or _is_only_text(message):
        return replace(message, content=text)
    parts = message.content.copy()
    if parts[edge].weight != 1:
        raise ChatTemplateError(
            f"{parts[edge].path} has tagged reasoning or calls, which cannot have their own weight."
        )
    parts[edge] = replace(parts[edge], text=text, fields=None)
    return replace(message, content=parts)
