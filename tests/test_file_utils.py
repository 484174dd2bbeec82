import os

import pytest

from mmvp.file_utils import atomic_path, write_text


def test_failed_write_keeps_previous_file_and_leaves_no_partial(tmp_path):
    path = tmp_path / 'result'
    write_text(path, 'old')
    with pytest.raises(OSError, match='full'), atomic_path(path) as partial_path:
        partial_path.write_text('ne')
        raise OSError('disk full')
    assert path.read_text() == 'old'
    assert list(tmp_path.iterdir()) == [path]


def test_write_removes_only_stale_partial_files(tmp_path):
    stale_name, recent_name = '.a.0123abcd.partial', '.b.0123abcd.partial'
    user_files = ['.notes.partial', 'a.0123abcd.partial']
    for name in (stale_name, recent_name, *user_files):
        (tmp_path / name).touch()
        if name != recent_name:
            os.utime(tmp_path / name, (0, 0))
    write_text(tmp_path / 'result', 'new')
    assert {path.name for path in tmp_path.iterdir()} == {recent_name, *user_files, 'result'}
