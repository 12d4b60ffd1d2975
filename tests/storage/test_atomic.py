import pytest

from chat_templating.storage.atomic import replacing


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
