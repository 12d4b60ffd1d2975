"""Text with its whitespace and invisible characters spelt out."""

_WHITESPACE = {" ": "␣", "\n": "↵", "\t": "⇥"}


def visible(text: str) -> str:
    """One line, safe on a terminal, in which no character hides or passes for another."""
    return "".join(map(_show, text))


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
