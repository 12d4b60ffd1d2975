"""`transformers serve` passes a client's `chat_template_kwargs` on as keywords, even one that replaces the template.

A locked tokenizer cannot refuse that by itself, since trainers and other servers pass templates of their own.
"""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

_CLIENT_ARGUMENTS = {"documents", "continue_final_message"}
_PROCESSOR_ARGUMENTS = {"processor_kwargs", "text_kwargs", "common_kwargs", "split_special_tokens"}


def guarding_requests(build_server: Callable[..., Any], is_locked: Callable[[], bool]) -> Callable[..., Any]:
    """transformers' `build_server`, with handlers that first check each request."""

    def guarded(handle: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def handle_request(body: Any, *args: Any, **options: Any) -> Any:
            if isinstance(body, dict) and is_locked():
                _refuse_arguments(body.get("chat_template_kwargs"))
            return await handle(body, *args, **options)

        return handle_request

    @functools.wraps(build_server)
    def build(*args: Any, **options: Any) -> Any:
        for handler in (*args, *options.values()):
            if hasattr(handler, "handle_request"):
                handler.handle_request = guarded(handler.handle_request)
        return build_server(*args, **options)

    return build


def _refuse_arguments(keywords: object) -> None:
    from fastapi import HTTPException

    from chat_templating.encoding.settings import SETTINGS
    from chat_templating.template.options import ARGUMENTS

    # The tokenizer judges its settings itself, by their value.
    reserved = {*ARGUMENTS, *_PROCESSOR_ARGUMENTS} - {*_CLIENT_ARGUMENTS, *SETTINGS}
    if isinstance(keywords, dict) and (given := sorted(reserved & keywords.keys())):
        raise HTTPException(400, f"This server is locked, so chat_template_kwargs cannot set {', '.join(given)}.")
