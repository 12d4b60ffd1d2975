"""The text with which a reply must start, if it is to be a call."""

import re
import zlib
from collections.abc import Mapping
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import as_list, function_of
from chat_templating.replies.learning.layout import calls_in
from chat_templating.replies.learning.probes import calling
from chat_templating.replies.markup import MARKER, common_start, last_mark, trailing_space
from chat_templating.replies.parsing.schemas import Toolbox
from chat_templating.replies.prompts import reply_start
from chat_templating.replies.reply_format import ReplyFormat, reply_format
from chat_templating.replies.syntax import ObjectBody
from chat_templating.template.profile.probes import CALL_ID, FUNCTION, KEY, THOUGHT, VALUE

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_PLAIN_NAME = re.compile(r"[\w./: -]+")
_WORD_OR_SIGN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+|.")


def forced_opening(
    tokenizer: "PreTrainedTokenizerBase", prompt: Any, tool_choice: Any, tools: Any, *, chat_template: str | None = None
) -> str:
    """The text to append to `prompt`, so that the model can only go on with a call.

    `tool_choice` is "required", a tool's name, or OpenAI's `{"type": "function", "function": {"name": ...}}`.
    For None and "auto" the text is empty. A reasoning block that the prompt opened is closed first.
    """
    if tool_choice is None or tool_choice == "auto":
        return ""
    tools = as_list(tools, "tools")
    toolbox = Toolbox(tools)
    name = _chosen_name(tool_choice, toolbox)
    codec = codec_for(tokenizer, chat_template, tools)
    replies = reply_format(codec)
    if replies.calls is None:
        raise ChatTemplateError(f"tool_choice cannot be forced. {replies.calls_problem}")
    calls = _call_start(replies, is_named=name is not None)
    if name is None and not _can_only_be_a_call(replies, calls):
        name, *others = toolbox.parameters
        if others:
            name, calls = _shared_start_of_names(replies, [name, *others])
        else:
            calls = _call_start(replies, is_named=True)
    if name is not None and not _PLAIN_NAME.fullmatch(name):
        raise ChatTemplateError(
            f"The tool {name!r:.80} cannot be forced: its name could be taken for markup. "
            "Use only letters, digits, spaces and the signs _ . / : - in it."
        )
    opening = _lead_in(replies, reply_start(tokenizer, codec, prompt), calls)
    # An id that stands before the name cannot be left to the model. It differs from turn to turn, but not by chance.
    call_id = f"c{zlib.crc32(f'{len(prompt)} {prompt[-64:]}'.encode()):08x}" if CALL_ID in opening else ""
    return opening.replace(CALL_ID, call_id).replace(FUNCTION, name or "")


def _chosen_name(tool_choice: Any, tools: Toolbox) -> str | None:
    """None where any tool will do."""
    if not tools.is_given:
        raise ChatTemplateError(f"tool_choice={tool_choice!r:.80} needs tools, but there are none.")
    if tool_choice == "required":
        return None
    name = function_of(dict(tool_choice)).get("name") if isinstance(tool_choice, Mapping) else tool_choice
    if isinstance(name, str) and tools.declares(name):
        return name
    if tool_choice == "none":
        raise ChatTemplateError('tool_choice="none" cannot be forced by the start of a reply. Leave the tools out.')
    raise ChatTemplateError(
        f'tool_choice must be "auto", "required" or the name of a tool ({", ".join(tools.parameters)}), '
        f"not {tool_choice!r:.80}."
    )


def _can_only_be_a_call(replies: ReplyFormat, opening: str) -> bool:
    return not replies.layout.content_opening.lstrip().startswith(opening.strip())


def _shared_start_of_names(replies: ReplyFormat, names: list[str]) -> tuple[str, str]:
    """The words that all `names` start with, and a call up to them, if no answer or reasoning starts like that."""
    # A word is never cut, since the model would not have cut it there.
    shared = "".join(commonprefix([_WORD_OR_SIGN.findall(name) for name in names])).rstrip("_./: -")
    before = _call_start(replies, is_named=True).partition(FUNCTION)[0]
    layout, start = replies.layout, (before + shared).strip()
    other_starts = [layout.content_opening.strip(), *([layout.reasoning.opening] if layout.reasoning else [])]
    if not shared or any(other.startswith(start) or start.startswith(other) for other in other_starts):
        raise ChatTemplateError(
            "In this template a call starts with the tool's name, and nothing before it tells a call from an answer. "
            'So "required" can be forced only if all names start with the same word, such as "get_", and these do '
            "not, or an answer may start so too. Name one as tool_choice."
        )
    return shared, before + FUNCTION


def _call_start(replies: ReplyFormat, is_named: bool) -> str:
    """A call up to its name, or through its name and the markup that always follows it."""
    assert replies.calls is not None
    written, empty = (calls_in(replies.prober, replies.layout, calling(values)) for values in ({KEY: VALUE}, {}))
    before, _, after = written.partition(FUNCTION)
    if not is_named:
        # The model chooses the id too, and the space before a word is a part of its token.
        return before.partition(CALL_ID)[0].rstrip(" ")
    after = common_start(after, empty.partition(FUNCTION)[2]).partition(CALL_ID)[0]
    if replies.calls.name_is_in_id:
        after = after.partition("0")[0]
    # Tokens join a brace with what follows it, so the model writes both.
    if isinstance(replies.calls.body, ObjectBody) or after.endswith("{"):
        after = after.rpartition("{")[0] or after
    return before + FUNCTION + after.rstrip(" ")


def _lead_in(replies: ReplyFormat, start: str, calls: str) -> str:
    """From the end of the prompt, which holds `start` of the reply, through `calls`."""
    layout, written = replies.layout, replies.written(calling({KEY: VALUE})) or ""
    usual = written[: written.find(calls)] + calls
    if not start:
        # The prompt may end with some of the whitespace after the header.
        prompt_space = trailing_space(replies.usual_prompt.removesuffix(replies.usual_start))
        return usual.removeprefix(commonprefix([usual, prompt_space]))
    if usual.lstrip().startswith(start):
        return usual.lstrip().removeprefix(start)
    reasoning = layout.reasoning
    if reasoning and reasoning.opening in start and reasoning.closing not in start.rpartition(reasoning.opening)[2]:
        thought = replies.written(calling({KEY: VALUE}, reasoning_content=THOUGHT)) or ""
        if THOUGHT in thought and calls in thought:
            return thought[thought.index(THOUGHT) + len(THOUGHT) : thought.index(calls)] + calls
        return reasoning.closing + (last_mark(layout.header) if reasoning.own_turn else "") + calls
    is_in_content = MARKER.search(layout.preamble_opening) and layout.preamble_opening in start
    return (layout.preamble_closing if is_in_content else "") + calls
