"""Writing files so that a reader finds the old one or the new one, never a part."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds and is removed if it fails.

    A symbolic link is replaced rather than followed, because in the Hub cache its target is shared between revisions.
    """
    target = Path(path)
    draft = _draft_for(target)
    try:
        _create(draft, target)
        yield draft
        _finish(draft, target)
        os.replace(draft, target)
    finally:
        _discard(draft)


def replace_files(contents: Mapping[Path, bytes | None]) -> None:
    """Write several small files, and remove those whose content is None.

    Every file is on disk in full before any takes its place, so a full disk changes nothing. Ctrl-C takes effect
    afterwards, so it cannot leave some files old and others new.
    """
    drafts = {target: _draft_for(target) for target, content in contents.items() if content is not None}
    with _signals_postponed():
        try:
            for target, draft in drafts.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                _create(draft, target)
                draft.write_bytes(contents[target] or b"")
                _finish(draft, target)
            for target, draft in drafts.items():
                os.replace(draft, target)
            for target in contents.keys() - drafts.keys():
                target.unlink(missing_ok=True)
        finally:
            for draft in drafts.values():
                _discard(draft)


def _draft_for(target: Path) -> Path:
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    return target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")


def _create(draft: Path, target: Path) -> None:
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def _finish(draft: Path, target: Path) -> None:
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    if target.exists():
        shutil.copymode(target, draft)


def _discard(draft: Path) -> None:
    # On a read-only disk, removing a file that was never created fails too, which would hide the first error.
    if os.path.exists(draft):
        draft.unlink()


@contextmanager
def _signals_postponed() -> Iterator[None]:
    """Hold back Ctrl-C and a request to terminate until the block has ended."""
    received: list[int] = []
    try:
        with ExitStack() as restoring:
            # Only the main thread is interrupted. A handler that was set outside Python could not be put back.
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if (handler := signal.getsignal(number)) is not None:
                        restoring.callback(signal.signal, number, handler)
                        signal.signal(number, lambda number, frame: received.append(number))
            yield
    finally:
        for pending in dict.fromkeys(received):
            signal.raise_signal(pending)
