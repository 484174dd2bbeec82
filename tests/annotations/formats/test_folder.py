import pytest

from mmvp.annotations.formats.folder import find_class_root
from mmvp.datasets.formats import read_annotations, read_class_directories
from mmvp.errors import InputError
from tests.annotations.files import map_clips_to_classes, touch_files


def test_read_class_directories_accepts_any_name_depth_and_clip_type(tmp_path):
    touch_files(
        tmp_path, 'run [fast]/a (1).MP4', 'run [fast]/day 2/a.avi', '走る/v1.2/img_00001.JPG'
    )
    touch_files(tmp_path, 'Cafe\u0301/a.mp4', 'Cafe\u0301/a.mov')
    annotations = read_class_directories(tmp_path)
    assert annotations.classes == ('Café', 'run [fast]', '走る')
    assert map_clips_to_classes(annotations) == {
        'Café/a.mov': 'Café',
        'Café/a.mp4': 'Café',
        'run [fast]/a (1)': 'run [fast]',
        'run [fast]/day 2/a': 'run [fast]',
        '走る/v1.2': '走る',
    }
    assert all(clip.path.exists() for clip in annotations.clips)


def test_read_class_directories_ignores_system_and_sidecar_files(tmp_path):
    touch_files(
        tmp_path, 'Run/day/a.mp4', '.DS_Store', 'notes.txt', '__MACOSX/Run/a.mp4', '.git/a.mp4'
    )
    touch_files(
        tmp_path / 'Run', '._a.mp4', 'Thumbs.db', 'a.srt', 'a.jpg', 'day/a.jpg', 'old/Folder.jpg'
    )
    touch_files(tmp_path / 'Run', '@eaDir/a.mp4/thumb_1.jpg')
    assert map_clips_to_classes(read_class_directories(tmp_path)) == {'Run/day/a': 'Run'}


def test_read_class_directories_follows_symlinks_without_cycles(tmp_path):
    touch_files(tmp_path, 'store/walks/a.mp4', 'store/b.mp4', 'data/Run/c.mp4')
    data_root = tmp_path / 'data'
    (data_root / 'Walk').symlink_to(tmp_path / 'store/walks')
    (data_root / 'Run/link.mp4').symlink_to(tmp_path / 'store/b.mp4')
    (data_root / 'Run/up').symlink_to(data_root)
    assert map_clips_to_classes(read_class_directories(data_root)) == {
        'Run/c': 'Run',
        'Run/link': 'Run',
        'Walk/a': 'Walk',
    }


def test_read_class_directories_reports_broken_symlinks(tmp_path):
    touch_files(tmp_path, 'Run/a.mp4')
    (tmp_path / 'Run/gone.mp4').symlink_to(tmp_path / 'nowhere')
    assert list(map_clips_to_classes(read_class_directories(tmp_path))) == ['Run/a', 'Run/gone']
    (tmp_path / 'Walk').symlink_to(tmp_path / 'nowhere')
    with pytest.raises(InputError, match='Walk is a broken link'):
        read_class_directories(tmp_path)


def test_read_class_directories_rejects_file_in_two_classes(tmp_path):
    touch_files(tmp_path, 'Run/a.mp4', 'Walk/b.mp4')
    (tmp_path / 'Walk/c.mp4').symlink_to(tmp_path / 'Run/a.mp4')
    with pytest.raises(InputError, match=r'Run/a\.mp4 and .*Walk/c\.mp4 .* two classes'):
        read_class_directories(tmp_path)


def test_read_test_subset_uses_training_classes(tmp_path):
    touch_files(tmp_path, 'test/WALK/c.mp4')
    assert read_annotations('folder', tmp_path, 'test').classes == ('WALK',)
    touch_files(tmp_path, 'train/Run/a.mp4', 'train/Walk/b.mp4')
    test_annotations = read_annotations('folder', tmp_path, 'test')
    assert (
        test_annotations.classes
        == read_annotations('folder', tmp_path, 'train').classes
        == ('Run', 'Walk')
    )
    assert [clip.label for clip in test_annotations.clips] == [1]


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        (['test/Swim/a.mp4'], 'test does not match .*train: unknown classes: Swim'),
        (['test/Run/a.srt'], 'test/Run has no video'),
        (['test/Run/1.jpg'], 'test/Run has no video'),
        (['test/a.mp4'], 'test has no class directories'),
        (['test/Run/a.mp4', 'test/b.mp4'], 'b.mp4 is not in a class directory'),
        ([], 'has no test/ directory'),
        (['test/Run/a.mp4', 'Test/Run/b.mp4'], 'Test and .*test differ only in case'),
    ],
)
def test_read_invalid_input_reports_cause(tmp_path, files, message):
    touch_files(tmp_path, 'train/Run/a.mp4', *files)
    with pytest.raises(InputError, match=message):
        read_annotations('folder', tmp_path, 'test')


def test_find_subsets_ignores_case(tmp_path):
    touch_files(
        tmp_path, 'Train/Run/a.mp4', 'Train/Run/b.mp4', 'Train/Walk/c.mp4', 'TEST/walk/d.mp4'
    )
    train_annotations, test_annotations = (
        read_annotations('folder', tmp_path, subset) for subset in ('train', 'test')
    )
    assert map_clips_to_classes(train_annotations) == {
        'Run/a': 'Run',
        'Run/b': 'Run',
        'Walk/c': 'Walk',
    }
    assert map_clips_to_classes(test_annotations) == {'walk/d': 'Walk'}
    assert find_class_root(tmp_path, 'test') == tmp_path / 'TEST'


def test_read_missing_root_reports_path(tmp_path):
    with pytest.raises(InputError, match=r'cannot read the directory .*gone: No such file'):
        read_annotations('folder', tmp_path / 'gone', 'train')


def test_read_class_directories_lists_elementary_streams(tmp_path):
    touch_files(tmp_path, 'Run/a.mp4', 'Run/b.h264')
    assert list(map_clips_to_classes(read_class_directories(tmp_path))) == ['Run/a', 'Run/b']


def test_read_class_directories_rejects_two_spellings_of_class(tmp_path):
    touch_files(tmp_path, 'Straße/a.mp4', 'STRASSE/b.mp4')
    with pytest.raises(InputError, match='name the same class'):
        read_class_directories(tmp_path)


def test_read_real_class_directories(shared_data):
    train_annotations, test_annotations = (
        read_annotations('folder', shared_data / 'ucf14', subset) for subset in ('train', 'test')
    )
    assert (
        len(train_annotations.classes),
        len(train_annotations.clips),
        len(test_annotations.clips),
    ) == (14, 140, 157)
