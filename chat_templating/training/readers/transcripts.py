"""Chats that are written out as one text, with `Human:` and `Assistant:` before the turns."""

import re

from chat_templating.messages import Message, standard_role

_OPENING = re.compile(r"\s*(?P<heading>### ?)?(?P<speaker>system|human|user):", re.IGNORECASE)
_USER = re.compile(r"(?:\A|\n|### ?)[ \t]*(human|user):", re.IGNORECASE)


def read_transcript(text: object, path: str) -> list[Message] | None:
    """None if `text` is no transcript. An `Assistant:` with nothing after it at the end is only a cue."""
    if not isinstance(text, str) or not (opening := _OPENING.match(text)) or not (user := _USER.search(text)):
        return None
    # A turn may quote a dialogue, so only the transcript's own spelling and separator open another turn.
    assistant = "Assistant" if user[1].istitle() else "ASSISTANT" if user[1].isupper() else "assistant"
    separator = opening["heading"] or ("\n\n" if f"\n\n{assistant}:" in text.replace("\r\n", "\n") else "\n")
    separator = re.escape(separator).replace("\\\n", r"\r?\n")
    pieces = [opening["speaker"], *re.split(rf"{separator}({user[1]}|{assistant}):", text[opening.end() :])]
    speakers, texts = pieces[::2], pieces[1::2]
    if assistant not in speakers:
        return None
    turns = list(zip(speakers, map(str.strip, texts), strict=True))
    if turns[-1] == (assistant, ""):
        turns.pop()
    return [
        Message(standard_role(speaker), said, f"{path}[{index}]", content_path=f"{path}[{index}]")
        for index, (speaker, said) in enumerate(turns)
    ]
