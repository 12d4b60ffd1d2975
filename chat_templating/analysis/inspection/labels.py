"""The words by which each view tells where a token came from."""

from chat_templating.analysis.inspection.tokens import Token
from chat_templating.analysis.visible import visible
from chat_templating.messages import STANDARD_ROLES


def kind(token: Token) -> str:
    """One of a few fixed words, since a role's own name is the user's text."""
    if token.source is None:
        return "template"
    return token.role if token.role in STANDARD_ROLES else "other"


def label(token: Token) -> str:
    if token.source is None:
        return "template"
    if token.role == token.source:
        return visible(token.source)
    if token.role is not None:
        return f"{visible(token.source)} {visible(token.role)}"
    # The path into a tool's schema changes with nearly every token.
    start, bracket, _ = token.source.partition("]")
    return visible(start + bracket)
