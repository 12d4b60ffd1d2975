"""A bounded store whose keys hold the whole content of a medium, so that nothing in it can be stale."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

_MAX_SIGHTINGS = 256
_SAMPLED_BYTES = 1024
# Counted for each entry besides its arrays, so that tiny ones are bounded too.
_OVERHEAD = 4096


class Content:
    """Bytes as a key. A sample of them is hashed, and all of them are compared, which is quicker than hashing all."""

    __slots__ = ("_hash", "data")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._hash = hash((len(data), data[:: len(data) // _SAMPLED_BYTES | 1]))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Content) and self.data == other.data


class MediaCache:
    """The entries that were used longest ago leave first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.bytes = max_bytes, 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._sightings: OrderedDict[int, None] = OrderedDict()
        self._last_was_known = False
        self._lock = threading.Lock()

    def recurs(self, glimpse: Hashable) -> bool:
        """Whether something like this came lately. Keeping costs time, which a medium that comes once never repays."""
        key = hash(glimpse)
        with self._lock:
            was_seen = key in self._sightings
            self._sightings[key] = None
            self._sightings.move_to_end(key)
            if len(self._sightings) > _MAX_SIGHTINGS:
                self._sightings.popitem(last=False)
        return was_seen and self.max_bytes > 0

    def is_worth_keeping(self, glimpses: list[Hashable]) -> bool:
        """For the media of one call. Where one is known, or one of the last call was, chats are growing."""
        known = [glimpse for glimpse in glimpses if self.recurs(glimpse)]
        was_known, self._last_was_known = self._last_was_known, bool(known)
        return bool(known) or was_known

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        """`size` counts the key's bytes too."""
        size += _OVERHEAD
        with self._lock:
            if size > self.max_bytes or key in self._entries:
                return
            self._entries[key] = (value, size)
            self.bytes += size
            while self.bytes > self.max_bytes:
                self.bytes -= self._entries.popitem(last=False)[1][1]
