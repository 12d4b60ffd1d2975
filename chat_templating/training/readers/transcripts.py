"""Chats that are written out as one text, with `Human:` and `Assistant:` before the turns."""

import re

from chat_templating.messages import Message, standard_role

_OPENING = re.compile(r"\s*(?P<heading>### ?)?(?P<speaker>system|human|user):", re.IGNORECASE)
_USER = re.compile(r"(?:\A|\n|### ?)[ \t]*(human|user):", re.IGNORECASE)

# Glaive's transcripts also have results, and end each reply with the stop token of the model that wrote them.
_RESULT = "FUNCTION RESPONSE"
_STOP = "<|endoftext|>"
# HelpSteer's prompts have this before each turn but the first.
_NEXT_TURN = re.compile(r"\n<extra_id_1>(User|Assistant)\n")


def read_prompt(text: str, path: str) -> list[Message] | None:
    """The turns of a prompt that has several. None for any other prompt."""
    if "<extra_id_1>" in text and len(pieces := _NEXT_TURN.split(text)) > 1:
        return _messages(list(zip(["User", *pieces[1::2]], pieces[::2], strict=True)), path)
    return read_transcript(text, path) if text.rstrip()[-10:].lower() == "assistant:" else None


def without_speaker(system: str) -> str:
    """For the system text that stands beside a transcript, in a column of its own."""
    opening = _OPENING.match(system)
    return system[opening.end() :].strip() if opening and opening["speaker"].lower() == "system" else system


def read_transcript(text: object, path: str, *, ends_in_reply: bool = False) -> list[Message] | None:
    """None if `text` is no transcript.

    An `Assistant:` with nothing after it at the end is only a cue, unless the transcript `ends_in_reply`.
    """
    if not isinstance(text, str) or not (opening := _OPENING.match(text)) or not (user := _USER.search(text)):
        return None
    # A turn may quote a dialogue, so only the transcript's own spelling and separator open another turn.
    assistant = "Assistant" if user[1].istitle() else "ASSISTANT" if user[1].isupper() else "assistant"
    separator = opening["heading"] or ("\n\n" if f"\n\n{assistant}:" in text.replace("\r\n", "\n") else "\n")
    separator = re.escape(separator).replace("\\\n", r"\r?\n")
    names = f"{user[1]}|{assistant}|{_RESULT}"
    if _STOP in text:
        separator = rf"(?:{separator}|{re.escape(_STOP)}\s*|\n(?={_RESULT}))"
    pieces = [opening["speaker"], *re.split(rf"{separator}({names}):", text[opening.end() :])]
    speakers, texts = pieces[::2], pieces[1::2]
    if assistant not in speakers:
        return None
    turns = list(zip(speakers, (said.strip().removesuffix(_STOP).rstrip() for said in texts), strict=True))
    if turns[-1] == (assistant, "") and not ends_in_reply:
        turns.pop()
    return _messages(turns, path)


def _messages(turns: list[tuple[str, str]], path: str) -> list[Message]:
    return [
        Message(standard_role(speaker.replace(" ", "_")), said, f"{path}[{index}]", content_path=f"{path}[{index}]")
        for index, (speaker, said) in enumerate(turns)
    ]
