import subprocess
import sys

import pytest

from mmvp.annotations.duplicates import check_no_shared_files
from mmvp.annotations.types import Annotations, Clip
from mmvp.errors import InputError
from tests.annotations.files import map_clips_to_classes, touch_files


def test_import_annotations_does_not_import_torch():
    code = 'import sys, mmvp.datasets.shots; print({"torch", "mmengine"} & set(sys.modules))'
    result = subprocess.run([sys.executable, '-c', code], capture_output=True, text=True)
    assert result.stdout.strip() == 'set()'


def test_with_classes_ignores_case_and_unicode_form(tmp_path):
    clips = (Clip('a', tmp_path, 0), Clip('b', tmp_path, 1))
    relabelled_annotations = Annotations(('RUN', 'cafe\u0301'), clips).with_classes(
        ['Café', 'Jump', 'Run']
    )
    assert relabelled_annotations.classes == ('Café', 'Jump', 'Run')
    assert map_clips_to_classes(relabelled_annotations) == {'a': 'Run', 'b': 'Café'}


def test_check_no_shared_files_reports_missing_file_in_both_subsets(tmp_path):
    train_clips = [Clip(name, tmp_path / f'{name}.mp4', 0) for name in 'ab']
    test_clips = [Clip('c', tmp_path / 'c.mp4', 0), Clip('d', tmp_path / 'x' / '..' / 'b.mp4', 1)]
    check_no_shared_files(train_clips, test_clips[:1])
    with pytest.raises(InputError, match=r'b.mp4 and .* the same video, in train and test'):
        check_no_shared_files(train_clips, test_clips)


@pytest.mark.parametrize('link_method', ['symlink_to', 'hardlink_to'])
def test_check_no_shared_files_follows_links(tmp_path, link_method):
    touch_files(tmp_path, 'a.mp4')
    getattr(tmp_path / 'b.mp4', link_method)(tmp_path / 'a.mp4')
    with pytest.raises(InputError, match=r'a\.mp4 and .*b\.mp4'):
        check_no_shared_files(
            [Clip('a', tmp_path / 'a.mp4', 0)], [Clip('b', tmp_path / 'b.mp4', 0)]
        )


def test_check_no_shared_files_compares_spans(tmp_path):
    train_clips = [Clip('first', tmp_path / 'long.mp4', 0, 0.0, 2.0)]
    check_no_shared_files(train_clips, [Clip('second', tmp_path / 'long.mp4', 0, 2.0, 4.0)])
    with pytest.raises(InputError, match=r'first in .*long\.mp4'):
        check_no_shared_files(train_clips, train_clips)


def test_check_no_shared_files_truncates_error_list(tmp_path):
    clips = [Clip(str(index), tmp_path / f'{index}.mp4', 0) for index in range(100)]
    with pytest.raises(InputError, match=r'4\.mp4 are [^/]* and 95 more$'):
        check_no_shared_files(clips, clips)
