import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chat_templating.storage import atomic
from chat_templating.storage.atomic import replacing
from tests.storage.checkpoints import contents


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("file", "old")]


def test_permissions_stay_and_a_links_target_is_untouched(tmp_path):
    blob, link = tmp_path / "blob", tmp_path / "link"
    blob.write_text("shared")
    blob.chmod(0o640)
    link.symlink_to(blob)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (blob.read_text(), link.read_text(), link.stat().st_mode & 0o777) == ("shared", "new", 0o640)


def test_an_error_names_the_file_and_not_the_draft(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing/file'"), replacing(tmp_path / "missing" / "file"):
        pass
    with pytest.raises(IsADirectoryError, match=rf"directory: '[^']*{tmp_path.name}'$"), replacing(tmp_path):
        pass


def interrupted_at(step, action, interrupt):
    """Run `action`, calling `interrupt` before the `step`th line of atomic.py. Returns whether it got that far."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == step:
            interrupt()
        return trace if frame.f_code.co_filename == atomic.__file__ else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def test_ctrl_c_at_any_line_leaves_all_files_old_or_all_new(tmp_path):
    old, new = {"a": b"old", "b": b"old", "c": b"old"}, {"a": b"new", "b": b"new"}
    handler, outcomes = signal.getsignal(signal.SIGINT), []

    def replace_all():
        atomic.replace_files({tmp_path / name: new.get(name) for name in old})

    for step in itertools.count():
        for name, content in old.items():
            (tmp_path / name).write_bytes(content)
        if not interrupted_at(step, replace_all, lambda: signal.raise_signal(signal.SIGINT)):
            break
        outcomes.append(contents(tmp_path))
        assert signal.getsignal(signal.SIGINT) is handler
    assert old in outcomes and new in outcomes and all(outcome in (old, new) for outcome in outcomes)


def test_ctrl_c_just_after_the_draft_is_created(tmp_path, monkeypatch):
    def touch(path, **options):
        path.write_bytes(b"")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "touch", touch)
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file"):
        pass
    assert contents(tmp_path) == {}


def test_another_thread_can_write(tmp_path):
    with ThreadPoolExecutor() as pool:
        pool.submit(atomic.replace_files, {tmp_path / "a": b"new"}).result()
    assert contents(tmp_path) == {"a": b"new"}
