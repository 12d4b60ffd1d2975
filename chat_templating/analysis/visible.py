"""Text with its whitespace and invisible characters spelt out."""

import functools

_WHITESPACE = {" ": "␣", "\n": "↵", "\t": "⇥"}


# A chat repeats its tokens, and all the tokens of a message have one label.
@functools.lru_cache(4096)
def visible(text: str) -> str:
    """One line, safe on a terminal, in which no character hides or passes for another."""
    return "".join(map(_show, text))


def readable(text: str) -> str:
    """As `visible`, for running text, whose spaces stay spaces."""
    return " ".join(map(visible, text.split(" ")))


def _show(character: str) -> str:
    if character in _WHITESPACE:
        return _WHITESPACE[character]
    if character.isprintable() and character not in _WHITESPACE.values():
        return character
    return character.encode("unicode_escape").decode()


def shown(value: str | bool | None) -> str:
    """A contract's value as a report shows it."""
    if isinstance(value, str):
        return visible(value)
    return "null" if value is None else str(value).lower()
