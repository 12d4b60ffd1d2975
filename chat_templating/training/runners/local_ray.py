"""Connecting to Ray, or starting one that stays on this machine."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest import mock
from urllib.parse import urlsplit

from chat_templating.errors import ChatTemplateError, import_extra

_OBJECT_STORE_BYTES = 512 * 2**20
_CONNECT_SECONDS = 15
_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this holds on Linux too. Without it, Ray swaps 127.0.0.1 for the machine's network address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def ray_session(address: str | None, cpus: int | None) -> Iterator[ModuleType]:
    """The `ray` module, connected. A connection that the caller already has is used, and left open."""
    ray = import_extra("ray", "ray")
    if address is not None:
        _check_reachable(address)
    if ray.is_initialized():
        if address is not None:
            raise ChatTemplateError("This process is already connected to Ray. Pass `ray=True` to use that cluster.")
        yield ray
        return
    with ExitStack() as stack:
        if address is None:
            _keep_local(stack)
        stack.callback(ray.shutdown)
        try:
            ray.init(**(_local_options(cpus) if address is None else {"address": address}), logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ImportError) as error:
            raise ChatTemplateError(f"Cannot reach Ray at {address or '127.0.0.1'}: {error}") from error
        yield ray


def _check_reachable(address: str) -> None:
    """Ray itself goes on trying a mistyped address for many minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if place.port is not None:
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise ChatTemplateError(f"Cannot reach Ray at {address}: {error}") from None


def _keep_local(stack: ExitStack) -> None:
    stack.enter_context(mock.patch.dict(os.environ, _LOCAL_ENVIRONMENT))
    # This process read the variable when it imported Ray.
    stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # With the dashboard and usage statistics off, Ray still starts a server whose one module asks the cloud
    # providers' metadata addresses where it runs. No option turns that off, and Ray Data works without it.
    stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))


def _local_options(cpus: int | None) -> dict[str, object]:
    return {
        "address": "local",
        "_node_ip_address": "127.0.0.1",
        "include_dashboard": False,
        "num_cpus": cpus,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # Ray would look a TPU's type up at a metadata address.
        "object_store_memory": _OBJECT_STORE_BYTES,
    }
