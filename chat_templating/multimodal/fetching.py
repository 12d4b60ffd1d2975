"""Fetching one medium, from allowed hosts only, within a time and a size."""

import threading
from concurrent.futures import Future
from typing import Any

from chat_templating.errors import MediaError
from chat_templating.multimodal.sources import MediaSources, too_large
from chat_templating.storage.hub import httpx

_MAX_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}


def fetch(address: str, allowed: MediaSources) -> bytes:
    url = _checked(address, allowed)
    outcome: Future[bytes] = Future()

    def work() -> None:
        try:
            outcome.set_result(_follow(client, url, allowed))
        except Exception as error:
            outcome.set_exception(error)

    # The client's own timeout is for each read, so a server that drips could hold it for ever. Closing it ends the
    # thread. A compressed body would be larger than the bytes that are counted.
    with httpx.Client(timeout=allowed.timeout, headers={"Accept-Encoding": "identity"}) as client:
        threading.Thread(target=work, name="chat-templating-fetch", daemon=True).start()
        try:
            return outcome.result(allowed.timeout)
        except (TimeoutError, httpx.TimeoutException):
            raise MediaError(
                f"fetching it from {url.host} took over {allowed.timeout} seconds, the timeout of media_sources"
            ) from None
        except httpx.HTTPError as error:
            raise MediaError(f"fetching it from {url.host} failed: {error}") from error


def _checked(address: Any, allowed: MediaSources) -> Any:
    """The client's own parser says what the host is, since that is where it will connect."""
    url = httpx.URL(address)
    if url.scheme not in _PORTS:
        raise MediaError(f"it is redirected to a {url.scheme}: address")
    if not allowed.allows_host(url.host, url.port or _PORTS[url.scheme]):
        raise MediaError(f"{url.netloc.decode()} is no host that media_sources allows. Send the data itself")
    return url


def _follow(client: Any, url: Any, allowed: MediaSources) -> bytes:
    for _ in range(_MAX_REDIRECTS + 1):
        with client.stream("GET", url) as response:
            if response.next_request is None:
                return _body(response, allowed.max_bytes)
            url = _checked(response.next_request.url, allowed)
    raise MediaError(f"it is redirected more than {_MAX_REDIRECTS} times")


def _body(response: Any, max_bytes: int) -> bytes:
    if not response.is_success:
        raise MediaError(f"{response.url.host} answered with the status {response.status_code}")
    if int(response.headers.get("Content-Length", 0)) > max_bytes:
        raise too_large(max_bytes)
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > max_bytes:
            raise too_large(max_bytes)
    return bytes(body)
