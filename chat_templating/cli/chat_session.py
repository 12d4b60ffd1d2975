"""The terminal side of `chat`: showing replies, the interactive loop and its commands, and saving."""

import json
import re
import sys
from contextlib import closing, suppress
from pathlib import Path

import typer

from chat_templating.cli.terminal import printable
from chat_templating.conversation import Conversation
from chat_templating.conversation.intake import role_of
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import ChatRequest, Json, open_request, read_messages, read_tools
from chat_templating.multimodal.chats import media_in
from chat_templating.storage.atomic import replacing
from chat_templating.training import read_chat

HELP = """\
/system TEXT  set the system message; without TEXT, remove it
/undo         take back the last turn
/save FILE    save the messages, for --resume FILE
/exit         leave, as Ctrl-D does
Ctrl-C stops a reply. Start a message with // to send a leading /."""
_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)


def _note(text: str, *, end: str = "\n") -> None:
    """Everything but the reply itself goes to stderr, dimmed on a terminal."""
    typer.secho(printable(text) + end, err=True, nl=False, dim=True)


def image_part(file: Path) -> Json:
    """The path is absolute, so that a saved chat can be resumed from any folder."""
    if not file.expanduser().is_file():
        raise ChatTemplateError(f"There is no image file {file}.")
    return {"type": "image", "path": str(file.expanduser().resolve())}


def has_media(request: ChatRequest) -> bool:
    return bool(len(request.items)) and any(media_in(read_messages(request)))


class ChatFiles:
    """The files of one chat. It overwrites only those that it resumed from or wrote itself."""

    def __init__(self, resume: Path | None, autosave: Path | None) -> None:
        self._resume, self.autosave = resume, autosave
        self._own = {resume.resolve()} if resume else set()
        self._extras: Json = {}
        if autosave:
            self._check(autosave)

    def resume(self) -> ChatRequest:
        """The chat to go on from. What it holds beside its messages is saved with them."""
        request = open_request(read_chat(self._resume) if self._resume else [])
        tools = [tool.schema for tool in read_tools(request.tools, request.tools_path)]
        extras = {"tools": tools, "documents": request.documents, "chat_template_kwargs": request.variables}
        self._extras = {key: value for key, value in extras.items() if value}
        return request

    def save(self, messages: list[Json], path: Path) -> None:
        self._check(path)
        chat = {"messages": messages, **self._extras} if self._extras else messages
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(chat, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
        self._own.add(path.resolve())

    def _check(self, path: Path) -> None:
        if path.exists() and path.resolve() not in self._own:
            raise ChatTemplateError(f"{path} already exists. Choose another name, or go on from it with --resume.")
        if not path.parent.is_dir():
            raise ChatTemplateError(f"Cannot save to {path}: there is no folder {path.parent}.")


class Session:
    def __init__(self, chat: Conversation, files: ChatFiles, options: Json) -> None:
        self._chat, self._files, self._options = chat, files, options
        # The parts that go with the next message.
        self.images: list[Json] = []

    def answer(self, text: str) -> None:
        self._show_reply(
            {"role": "user", "content": [*self.images, {"type": "text", "text": text}]} if self.images else text
        )
        self.images = []
        message = self._chat.messages[-1]
        for call in message.get("tool_calls", ()):
            print(printable(json.dumps(call["function"], ensure_ascii=False)), flush=True)
        for call in message.get("invalid_tool_calls", ()):
            _note(f"[{call['error']}]")
        if self._chat.finish_reason == "length":
            _note("[The reply was cut off at its token limit; see --max-new-tokens.]")
        self._autosave()

    def _show_reply(self, asked: str | Json) -> None:
        showing = None
        try:
            with closing(self._chat.stream_pieces(asked, **self._options)) as pieces:
                for field, piece in pieces:
                    if field != showing:
                        _change_field(showing, field)
                        showing = field
                    if field == "content":
                        print(printable(piece), end="", flush=True)
                    else:
                        _note(piece, end="")
        finally:
            _change_field(showing, None)

    def set_system(self, text: str) -> None:
        messages = self._chat.messages
        replaced = 1 if messages and role_of(messages[0]) == "system" else 0
        messages[:replaced] = [{"role": "system", "content": text}] if text else []

    def run(self) -> None:
        typed = sys.stdin.isatty()
        if typed:
            _enable_line_editing()
            _note("Type a message, or /help. Ctrl-C stops a reply, Ctrl-D leaves.")
        if earlier := [message for message in self._chat.messages if role_of(message) != "system"]:
            _note(f"[Resumed after {len(earlier)} messages.]")
        while True:
            try:
                if not self._handle(input("> " if typed else "")):
                    return
            except EOFError:
                if typed:
                    _note("")
                return
            except KeyboardInterrupt:
                if not typed:
                    raise
                _note("")
            except (ChatTemplateError, OSError) as error:
                if not typed:
                    raise
                _note(f"error: {error}")

    def _handle(self, line: str) -> bool:
        """Act on one line of input. Returns whether to go on."""
        if command := _COMMAND.fullmatch(line.strip()):
            return self._obey(command[1], command[2] or "")
        if line.strip():
            count = len(self._chat.messages)
            try:
                self.answer(line[1:] if line.startswith("//") else line)
            except KeyboardInterrupt:
                if len(self._chat.messages) == count:
                    _note("[Stopped. This turn is not kept.]", end="")
                raise
        return True

    def _obey(self, name: str, argument: str) -> bool:
        match name:
            case "exit" | "quit":
                return False
            case "help":
                _note(HELP)
            case "system":
                self.set_system(argument)
                self._autosave()
                _note("[System message set.]" if argument else "[System message removed.]")
            case "undo":
                self._undo()
            case "save" if argument:
                self._files.save(self._chat.messages, Path(argument).expanduser())
                _note(f"[Saved to {argument}.]")
            case "save":
                raise ChatTemplateError("/save needs a file name, as in /save chat.json.")
            case _:
                raise ChatTemplateError(
                    f"There is no command /{name}. Type /help for the list, or //{name} to send it."
                )
        return True

    def _undo(self) -> None:
        messages = self._chat.messages
        questions = [index for index, message in enumerate(messages) if role_of(message) == "user"]
        if not questions:
            raise ChatTemplateError("There is no turn to take back.")
        del messages[questions[-1] :]
        self._autosave()
        _note("[Took back the last turn.]")

    def _autosave(self) -> None:
        if self._files.autosave:
            self._files.save(self._chat.messages, self._files.autosave)


def _change_field(old: str | None, new: str | None) -> None:
    if old == "content":
        print(flush=True)
    elif old:
        _note("\n[end of reasoning]")
    if new and new != "content":
        _note("[reasoning]")


def _enable_line_editing() -> None:
    # Windows has no readline, and edits lines itself.
    with suppress(ImportError):
        import readline

        if "libedit" not in (readline.__doc__ or ""):
            # Several pasted lines then make one message.
            readline.parse_and_bind("set enable-bracketed-paste on")
