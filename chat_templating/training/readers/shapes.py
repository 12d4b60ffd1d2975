"""Which columns make up a row's chat, and in what order. What is inside a message is for `messages/` to read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import ChatRequest, Message, Tool, is_message, read_messages
from chat_templating.training.readers.cells import Cell, describe, is_chat, speakers_in_text
from chat_templating.training.readers.columns import EXPECTED, RowMapping, field_name
from chat_templating.training.readers.guesses import option_label
from chat_templating.training.readers.logs import check_is_no_error, check_row_finished, logged_reply
from chat_templating.training.readers.row import Row
from chat_templating.training.readers.transcripts import read_prompt, read_transcript, without_speaker
from chat_templating.training.readers.turn_lists import read_turn_list, text_message

Chat = list[Message]
# The prompt's name in LLaMA-Factory's and ms-swift's rows, where `history` holds replies that are learned.
_LEARN_THEIR_HISTORY = ("instruction", "query")


@dataclass(slots=True)
class ChatReader:
    """Takes the cells that it uses out of `row`."""

    row: Row
    mapping: RowMapping
    tools: Sequence[Tool]
    keeps: Collection[str]
    learn_prompt: bool
    from_arrow: bool
    is_transcript: bool = False

    def chats(self) -> list[Chat]:
        """The chat, or the chosen and the rejected one."""
        row = self.row
        if row.peek("chosen"):
            chosen, rejected = row.take("chosen"), row.take("rejected", or_blank=True)
            assert chosen is not None
            if rejected is None:
                raise ChatTemplateError(f"The row has `{chosen.name}`, but no `rejected`.")
            return self._pair(chosen, rejected)
        rejected = row.take("rejected")
        if rejected is None:
            return [self._single()]
        if blank := row.take("chosen", or_blank=True):
            return self._pair(blank, rejected)
        chat = self._single()
        if chat[-1].role != "assistant":
            raise ChatTemplateError(f"The row has `{rejected.name}`, but no `chosen`.")
        return self._against(chat, self._turns(rejected, "assistant"))

    def with_system(self, chat: Chat, cell: Cell) -> Chat:
        value = cell.value if isinstance(cell.value, list | Mapping) else cell.text()
        if self.is_transcript and isinstance(value, str):
            value = without_speaker(value)
        if is_chat(cell.value):
            system = self._items(cell.name, cell.value)
        else:
            system = read_messages(ChatRequest([], system=value, system_path=cell.name), (), self.keeps)
        if chat[0].role != "system":
            return system + chat
        if [message.content for message in system] != [chat[0].content]:
            raise ChatTemplateError(
                f"The row has both a system message and a different `{cell.name}`. "
                f"Keep one of them, for instance with `--drop-column {cell.name}`."
            )
        return chat

    def _single(self) -> Chat:
        row = self.row
        check_row_finished(row.others())
        if whole := row.take("messages"):
            chat = self._messages(whole)
            reply, is_logged = ([], False) if chat[-1].role == "assistant" else self._reply_to_chat()
            # Each logged request repeats the replies before it, which have rows of their own.
            chat = (self._as_prompt(chat) if is_logged else chat) + reply
        elif (row.peek("prompt") or row.peek("input")) and (reply := self._reply()[0]):
            prompt, learns_history = self._prompt()
            chat = (prompt if learns_history else self._as_prompt(prompt)) + reply
        else:
            chat = self._any_chat()
        reasoning = row.peek("reasoning")
        if reasoning and chat[-1].role == "assistant" and not chat[-1].reasoning:
            row.take("reasoning")
            chat[-1] = replace(chat[-1], reasoning=reasoning.text("reasoning"), reasoning_path=reasoning.name)
        return chat

    def _any_chat(self) -> Chat:
        """A transcript, or the one column of whatever name that is a list of messages, as in agents' logs."""
        row = self.row
        history, transcript = row.peek("history"), row.peek("transcript")
        cells = [*row.others(), history] if history else row.others()
        found = [cell for cell in cells if is_chat(self._renamed(cell.perhaps_structured()))]
        if len(found) == 1:
            row.take_cell(found[0])
            chat = self._messages(found[0])
        elif transcript and (chat := read_transcript(transcript.value, transcript.name) or []):
            row.take_cell(transcript)
            self.is_transcript = True
        else:
            raise row.has_no_shape()
        return chat

    def _pair(self, chosen_cell: Cell, rejected_cell: Cell) -> list[Chat]:
        if speakers_in_text(chosen_cell)[-1:] == speakers_in_text(rejected_cell)[-1:] == ["assistant"]:
            chosen_cell, rejected_cell = (Cell(cell.name, cell.structured()) for cell in (chosen_cell, rejected_cell))
        chosen, rejected = self._turns(chosen_cell, "assistant"), self._turns(rejected_cell, "assistant")
        prompt_cell = self.row.peek("messages") or self.row.peek("prompt") or self.row.peek("input")
        # After a prompt of its own, a text with speakers is a reply: one that writes a dialogue.
        if prompt_cell is None or _opens_both(prompt_cell, chosen_cell, rejected_cell):
            chosen = read_transcript(chosen_cell.value, chosen_cell.name, ends_in_reply=True) or chosen
            rejected = read_transcript(rejected_cell.value, rejected_cell.name, ends_in_reply=True) or rejected
        if chosen[0].role != "assistant":
            return self._against(chosen, rejected)
        if prompt_cell is None:
            raise ChatTemplateError(
                f"The row has `{chosen_cell.name}` and `{rejected_cell.name}` replies, but no `prompt`."
            )
        whole = self.row.take("messages")
        prompt = self._messages(whole) if whole else self._prompt()[0]
        if len(prompt) > len(chosen) and prompt[-len(chosen) :] == chosen:
            prompt = prompt[: -len(chosen)]
        prompt = self._as_prompt(prompt)
        return [prompt + chosen, prompt + rejected if rejected[0].role == "assistant" else self._as_rival(rejected)]

    def _as_rival(self, chat: Chat) -> Chat:
        return self._as_prompt(chat[:-1]) + chat[-1:]

    def _against(self, chosen: Chat, rejected: Chat) -> list[Chat]:
        """A whole chat, and another or a rival of its last reply. Their prompt is what they share."""
        if rejected[0].role == "assistant" and chosen[0].role != "assistant":
            rejected = chosen[:-1] + rejected
        shared = 0
        while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
            shared += 1
        prompt = self._as_prompt(chosen[:shared])
        return [prompt + chosen[shared:], prompt + rejected[shared:]]

    def _prompt(self) -> tuple[Chat, bool]:
        """The turns before the reply, and whether the replies among them are learned too."""
        row = self.row
        cell = row.take("prompt") or row.take("input")
        assert cell is not None
        # A finished chat within a prompt is something to read, and no chat to go on with.
        if speakers_in_text(cell)[-1:] in (["user"], ["tool"]):
            cell = Cell(cell.name, cell.structured())
        if isinstance(cell.value, list | Mapping):
            return self._history() + self._turns(cell, "user"), False
        text = cell.text()
        if transcript := read_prompt(text, cell.name):
            return transcript, False
        more = [other for other in row.take_all("input") + row.take_all("context") if other.value != text]
        request = Message("user", _joined(text, more) if more else text, cell.name, content_path=cell.name)
        return [*self._history(), request], field_name(cell.name) in _LEARN_THEIR_HISTORY

    def _history(self) -> Chat:
        cell = self.row.take("history")
        history = cell and cell.structured()
        if not cell or not history:
            return []
        if is_chat(self._renamed(history)):
            return self._items(cell.name, history)
        if not isinstance(history, list) or not all(isinstance(turn, list) and len(turn) == 2 for turn in history):
            raise ChatTemplateError(f"`{cell.name}` must be a list of [request, reply] pairs, or of messages.")
        return [
            text_message(role, Cell(f"{cell.name}[{index}][{side}]", turn[side]))
            for index, turn in enumerate(history)
            for side, role in enumerate(("user", "assistant"))
        ]

    def _reply_to_chat(self) -> tuple[Chat, bool]:
        """As `_reply`, after a chat that waits for one. A log also has the requests that failed."""
        if cell := self.row.peek("response"):
            check_is_no_error(cell)
        reply, is_logged = self._reply()
        if not reply and (name := self.row.null_reply()):
            raise ChatTemplateError(
                f"`{name}` is null, so the chat lacks its last reply. "
                f"To learn the replies before it, use `--drop-column {name}`."
            )
        return reply, is_logged

    def _reply(self) -> tuple[Chat, bool]:
        """The turns in the columns for a reply, and whether they are a server's response."""
        row = self.row
        for role in ("choices", "response"):
            cell = row.peek(role)
            if cell and (logged := logged_reply(cell)):
                row.take(role)
                return self._turns(logged, "assistant"), True
        self._check_one_reply()
        calls = row.take("tool_calls")
        cell = row.take("response", or_blank=calls is None)
        if cell and speakers_in_text(cell)[:1] == ["assistant"]:
            cell = Cell(cell.name, cell.structured())
        reply = self._turns(cell, "assistant") if cell else []
        if calls:
            reply = self._with_calls(reply or [Message("assistant", None, calls.name)], calls)
        return reply, False

    def _check_one_reply(self) -> None:
        cell = self.row.peek("response")
        if cell and isinstance(cell.value, list) and len(cell.value) > 1 and isinstance(cell.value[0], str):
            options = f"--column {cell.name}.0=response"
            if (reasoning := self.row.peek("reasoning")) and isinstance(reasoning.value, list):
                options += f" --column {reasoning.name}.0=reasoning"
            raise ChatTemplateError(
                f"`{cell.name}` has {len(cell.value)} replies. Name the one to learn, as in `{options}`."
            )

    def _with_calls(self, reply: Chat, cell: Cell) -> Chat:
        value = cell.perhaps_structured()
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, Mapping) and ("name" in item or "function" in item) for item in items):
            raise ChatTemplateError(
                f"`{cell.name}` holds no tool calls. If it is the reply, map it with "
                f"`--column {Cell(cell.name, value).first_item()}=response`. Else use `--drop-column {cell.name}`."
            )
        [calling] = self._items(cell.name, [{"role": "assistant", "tool_calls": items}])
        if not calling.calls and reply[-1].content is None:
            raise ChatTemplateError(f"`{cell.name}` is empty, so the row has no reply.")
        calls = [replace(call, path=f"{cell.name}[{index}]") for index, call in enumerate(calling.calls)]
        return [*reply[:-1], replace(reply[-1], calls=reply[-1].calls + calls)]

    def _as_prompt(self, chat: Chat) -> Chat:
        if self.learn_prompt:
            return chat
        return [replace(message, weight=0) if message.role == "assistant" else message for message in chat]

    def _turns(self, cell: Cell, role: str) -> Chat:
        """A cell that holds messages, one message, or the text of one."""
        if type(cell.value) is str:
            return [text_message(role, cell)]
        if isinstance(cell.value, list) and cell.value and (is_chat(cell.value) or type(cell.value[0]) is dict):
            return self._items(cell.name, cell.value)
        if is_message(self._renamed([cell.value])[0]):
            return [_standing_at(cell.name, message) for message in self._items(cell.name, [cell.value])]
        return [text_message(role, cell)]

    def _messages(self, cell: Cell) -> Chat:
        if type(cell.value) is not list and (transcript := read_transcript(cell.value, cell.name)):
            self.is_transcript = True
            return transcript
        items = cell.structured()
        if not items or not isinstance(items, list):
            raise ChatTemplateError(f"`{cell.name}` holds no list of messages, but {describe(items)}. {EXPECTED}")
        return read_turn_list(cell.name, self._renamed(items), self.mapping) or self._items(cell.name, items)

    def _items(self, path: str, items: list[Any]) -> Chat:
        request = ChatRequest(self._renamed(items), path, padded=self.from_arrow, roles=self.mapping.roles)
        return read_messages(request, self.tools, self.keeps)

    def _renamed(self, items: Any) -> Any:
        names = self.mapping.message_keys
        if not names or not isinstance(items, list):
            return items
        return [
            {names.get(key, key): value for key, value in item.items()} if isinstance(item, Mapping) else item
            for item in items
        ]


def _standing_at(path: str, message: Message) -> Message:
    """A message that was read as the one item of a list, but is the column's value itself."""
    paths = {name: getattr(message, name) for name in ("path", "content_path", "reasoning_path")}
    return replace(message, **{name: given.replace(f"{path}[0]", path, 1) for name, given in paths.items() if given})


def _joined(text: str, more: list[Cell]) -> str:
    """Each further cell follows after an empty line. The options of a question stand together, under their letters."""
    options = [f"{label}: {_lines(cell)}" for cell in more if (label := option_label(cell.name))]
    if len(options) < 2:
        return "\n\n".join([text, *map(_lines, more)])
    paragraphs = [_lines(cell) for cell in more if not option_label(cell.name)]
    return "\n\n".join([text, *paragraphs, "\n".join(options)])


def _lines(cell: Cell) -> str:
    """A list or an object, such as the options of a question, has an item a line."""
    if isinstance(cell.value, list):
        return "\n".join(Cell(f"{cell.name}.{index}", item).text() for index, item in enumerate(cell.value))
    if isinstance(cell.value, Mapping):
        items = [(key, Cell(f"{cell.name}.{key}", item)) for key, item in cell.value.items() if item is not None]
        return "\n".join(f"{key}: {item.text()}" for key, item in items)
    return cell.text()


def _opens_both(prompt: Cell, *texts: Cell) -> bool:
    start = prompt.value
    return isinstance(start, str) and all(isinstance(text.value, str) and start.strip() in text.value for text in texts)
