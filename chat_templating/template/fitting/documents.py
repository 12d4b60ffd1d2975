"""Documents for retrieval, and the part of each that a prompt must hold."""

from collections.abc import Iterable
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import plain, unshared, without_nulls

# Templates differ in the labels that they show, such as a title or an id, but all show what is under these keys.
DOCUMENT_TEXT_KEYS = frozenset(
    {"text", "content", "contents", "snippet", "snippets", "body", "passage", "page_content"}
)


def fit_documents(documents: Iterable[Any]) -> list[dict[str, Any]]:
    fitted = []
    for index, document in enumerate(plain(list(documents))):
        if not isinstance(document, dict):
            raise ChatTemplateError(f"documents[{index}] must be a mapping, such as {{'title': ..., 'text': ...}}.")
        fitted.append(_unshared(without_nulls(document)))
    return fitted


def _unshared(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unshared(item) for item in value]
    return unshared(value) if isinstance(value, str) else value


def _texts(value: Any) -> list[str]:
    if isinstance(value, (dict, list, tuple)):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) and value.strip() else []


def main_texts(document: dict[str, Any]) -> list[str]:
    """The document's body. Where it has none that we know, its longest text stands for it."""
    body = _texts([value for key, value in document.items() if key in DOCUMENT_TEXT_KEYS])
    return body or sorted(_texts(document), key=len)[-1:]
