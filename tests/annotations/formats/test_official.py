"""Tests the official annotation formats on small synthetic files and on the published files."""

import json

import pytest

from mmvp.annotations.duplicates import check_no_shared_files
from mmvp.datasets.formats import read_annotations
from mmvp.datasets.shots import draw_shots, select_shots, write_shots
from mmvp.errors import InputError
from tests.annotations.files import map_clips_to_classes, touch_files, write_file

EK_HEADER = 'narration_id,video_id,start_timestamp,stop_timestamp,verb_class\n'
# Only test subset files are written, so that no reader can depend on a training list.
FILES = {
    'ucf101': {'classInd.txt': '1 Dig\r\n2 Hop\r\n', 'testlist01.txt': 'Hop/v_Hop_g01.avi\r\n'},
    'hmdb51': {
        'dig_test_split1.txt': 'a.avi 1 \nb.avi 0 \n',
        'hop_test_split1.txt': '#1_[x];-).avi 2 \n',
        '._hop_test_split1.txt': 'junk',
    },
    'arid': {'ARID_split1_test.txt': '0\t1\tHop/Hop_1_1.avi\n1\t0\tDig/Dig_1_1.avi\n'},
    'egtea': {
        'action_idx.txt': 'Cut pear 1\nPour tea,cup 2\n',
        'test_split1.txt': 'P1-R1-Tea-1-2-F1-F2 2 1 4 5\n',
    },
    'ssv2': {
        'something-something-v2-labels.json': json.dumps({'Hiding a thing': '1', 'Waving': '0'}),
        'something-something-v2-validation.json': '[{"id": "7", "template": "Hiding [a thing]"}]',
    },
    'ek100_verb': {
        'EPIC_100_verb_classes.csv': 'id,key,instances\n0,dig,"[1, 2]"\n1,put-on,[]\n',
        'EPIC_100_validation.csv': EK_HEADER + 'P9_1_0,P9_1,00:59:59.10,01:00:01.25,1\n',
    },
}
FIRST_CLIPS = {
    'ucf101': ('Hop/v_Hop_g01', 'Hop'),
    'hmdb51': ('hop/#1_[x];-)', 'hop'),
    'arid': ('Hop/Hop_1_1', 'Hop'),
    'egtea': ('P1-R1-Tea-1-2-F1-F2', 'Pour tea,cup'),
    'ssv2': ('7', 'Hiding a thing'),
    'ek100_verb': ('P9_1_0', 'put-on'),
}


def write_files(directory, format, **overrides):
    for name, text in (FILES[format] | overrides).items():
        write_file(directory / name, text)


@pytest.mark.parametrize(
    ('format', 'directory', 'clip'),
    [
        ('ucf101', 'ucfTrainTestlist', 'UCF-101/Hop/v_Hop_g01.avi'),
        ('ucf101', 'annotations', 'videos/Hop/v_Hop_g01.avi'),
        ('ucf101', 'annotations/ucfTrainTestlist', 'rawframes/Hop/v_Hop_g01/img_00001.jpg'),
        ('hmdb51', 'testTrainMulti_7030_splits', 'hop/#1_[x];-).avi'),
        ('hmdb51', 'annotations', 'videos/hop/#1_[x];-).avi'),
        ('hmdb51', 'annotations', 'rawframes/hop/#1_[x];-)/img_00001.jpg'),
        ('arid', 'list_cvt', 'clips_v1.5/Hop/Hop_1_1.mp4'),
        ('arid', 'annotations', 'videos/Hop/Hop_1_1.avi'),
        ('egtea', 'action_annotation', 'cropped_clips/P1-R1-Tea/P1-R1-Tea-1-2-F1-F2.mp4'),
        ('egtea', 'annotations', 'rawframes/P1-R1-Tea-1-2-F1-F2/img_00001.jpg'),
        ('ssv2', '', '20bn-something-something-v2/7.webm'),
        ('ssv2', 'annotations', 'videos/7.mp4'),
        ('ssv2', 'annotations', 'rawframes/7/img_00001.jpg'),
        ('ek100_verb', '', 'P9/videos/P9_1.MP4'),
        ('ek100_verb', 'epic-kitchens-100-annotations', 'EPIC-KITCHENS/P9/videos/P9_1.MP4'),
        ('ek100_verb', 'annotations', 'videos/P9_1.mp4'),
    ],
)
def test_read_annotations_finds_clip_in_each_layout(tmp_path, format, directory, clip):
    write_files(tmp_path / directory, format)
    touch_files(tmp_path, clip)
    annotations = read_annotations(format, tmp_path, 'test')
    first_clip = annotations.clips[0]
    assert (first_clip.name, annotations.classes[first_clip.label]) == FIRST_CLIPS[format]
    assert (first_clip.label, first_clip.path) == (
        1,
        tmp_path / clip.removesuffix('/img_00001.jpg'),
    )
    write_shots([first_clip], tmp_path / 'shots.txt')
    assert select_shots(annotations, tmp_path / 'shots.txt') == (first_clip,)


def test_find_clip_prefers_and_defaults_to_published_path(tmp_path):
    write_files(tmp_path, 'ssv2')
    (tmp_path / 'videos').mkdir()
    published_path = tmp_path / 'videos/7.webm'
    assert read_annotations('ssv2', tmp_path, 'test').clips[0].path == published_path
    touch_files(tmp_path, 'videos/7.mp4', 'videos/7.webm', 'videos/7/1.jpg', 'rawframes/7/1.jpg')
    assert read_annotations('ssv2', tmp_path, 'test').clips[0].path == published_path


def test_read_arid_and_ssv2_accept_current_file_names(tmp_path):
    write_file(tmp_path / 'list_cvt/split_0/split0_train.txt', '0\t0\tDig/Dig_1_1.mp4\n')
    assert map_clips_to_classes(read_annotations('arid', tmp_path, 'train', split=0)) == {
        'Dig/Dig_1_1': 'Dig'
    }
    write_file(tmp_path / 'labels/labels.json', '{"Waving": "0"}')
    write_file(tmp_path / 'labels/train.json', '[{"id": "3", "template": "Waving"}]')
    assert map_clips_to_classes(read_annotations('ssv2', tmp_path, 'train')) == {'3': 'Waving'}


@pytest.mark.parametrize('delimiter', ',;\t')
def test_read_ek100_converts_timestamps_to_seconds(tmp_path, delimiter):
    table = FILES['ek100_verb']['EPIC_100_validation.csv'].replace(',', delimiter)
    write_files(tmp_path, 'ek100_verb', **{'EPIC_100_train.csv': '\ufeff' + table})
    (clip,) = read_annotations('ek100_verb', tmp_path, 'train').clips
    assert (clip.start, clip.end) == (3599.1, 3601.25)


@pytest.mark.parametrize('format', FILES)
def test_read_missing_annotation_file_lists_search_paths(tmp_path, format):
    with pytest.raises(InputError, match='cannot find the annotation file') as exception_info:
        read_annotations(format, tmp_path, 'train')
    assert str(tmp_path / 'annotations') in str(exception_info.value)


@pytest.mark.parametrize(
    ('format', 'name', 'text', 'message'),
    [
        ('ucf101', 'testlist01.txt', 'Fly/v.avi', "line 1: there is no class 'Fly'"),
        ('hmdb51', 'hop_test_split1.txt', 'a.avi 3', 'line 1: expected a line like'),
        ('hmdb51', 'fly_test_split2.txt', 'a.avi 1', 'cannot read .*fly_test_split1.txt'),
        ('arid', 'ARID_split1_test.txt', '0 0 A/a.avi\n1 0 B/b.avi', 'line 2: .* used twice'),
        ('egtea', 'test_split1.txt', 'P1-R1-Tea-1 0 1 1', 'line 1: there is no class 0'),
        ('ssv2', 'something-something-v2-validation.json', '[\n{', 'line 2: invalid JSON'),
        ('ssv2', 'something-something-v2-validation.json', '[{"id": "1"}]', 'entry 1: expected'),
        ('ssv2', 'something-something-v2-labels.json', '{"Waving": "0"}', 'entry 1: .* no class'),
        ('ek100_verb', 'EPIC_100_validation.csv', 'id\n1', 'no narration_id column'),
        ('ek100_verb', 'EPIC_100_validation.csv', EK_HEADER + 'a,b', 'line 2: .* is empty'),
        (
            'ek100_verb',
            'EPIC_100_validation.csv',
            EK_HEADER + 'a,b,1,2,0',
            'line 2: expected times',
        ),
        ('ek100_verb', 'EPIC_100_validation.csv', EK_HEADER + 'a,b,0:00:02,0:00:01,0', 'empty'),
    ],
)
def test_read_malformed_annotation_file_reports_cause(tmp_path, format, name, text, message):
    write_files(tmp_path, format, **{name: text})
    with pytest.raises(InputError, match=message):
        read_annotations(format, tmp_path, 'test')


@pytest.mark.parametrize(
    ('format', 'subset', 'options', 'message'),
    [
        (
            'ucf',
            'test',
            {},
            "unknown dataset format 'ucf'; choose from folder, class_folders, list",
        ),
        ('ucf101', 'val', {}, "must be 'train' or 'test'"),
        ('ucf101', 'test', {'split': 4}, 'split must be one of 1, 2, 3, not 4'),
        ('ucf101', 'test', {'fold': 1}, 'no option fold; it takes split'),
        ('ssv2', 'test', {'split': 1}, 'no option split; it takes none'),
    ],
)
def test_read_annotations_rejects_invalid_arguments(tmp_path, format, subset, options, message):
    with pytest.raises(InputError, match=message):
        read_annotations(format, tmp_path, subset, **options)


@pytest.mark.parametrize(
    ('format', 'split', 'class_count', 'clip_counts'),
    [
        ('ucf101', 1, 101, (9537, 3783)),
        ('ucf101', 2, 101, (9586, 3734)),
        ('ucf101', 3, 101, (9624, 3696)),
        *(('hmdb51', split, 51, (3570, 1530)) for split in (1, 2, 3)),
        ('arid', 1, 11, (2288, 823)),
        ('arid', 2, 11, (2252, 859)),
        ('arid', 3, 11, (2259, 852)),
        ('egtea', 1, 106, (8299, 2022)),
    ],
)
def test_read_official_splits(shared_data, format, split, class_count, clip_counts):
    root = shared_data / 'annotations' / format
    train_annotations, test_annotations = (
        read_annotations(format, root, subset, split=split) for subset in ('train', 'test')
    )
    assert train_annotations.classes == test_annotations.classes
    assert (
        len(train_annotations.classes)
        == len({clip.label for clip in train_annotations.clips})
        == class_count
    )
    assert (len(train_annotations.clips), len(test_annotations.clips)) == clip_counts
    assert len({clip.name for clip in train_annotations.clips + test_annotations.clips}) == sum(
        clip_counts
    )
    check_no_shared_files(draw_shots(train_annotations, 16, seed=0), test_annotations.clips)


@pytest.mark.parametrize(
    ('format', 'directory', 'class_count', 'clip_count', 'name', 'class_name'),
    [
        ('ssv2', 'ssv2', 174, 24777, '116154', 'Showing something on top of something'),
        ('ek100_verb', 'epic100', 97, 9668, 'P01_11_1', 'put'),
    ],
)
def test_read_official_validation_sets(
    shared_data, format, directory, class_count, clip_count, name, class_name
):
    test_annotations = read_annotations(format, shared_data / 'annotations' / directory, 'test')
    assert (
        len(test_annotations.classes),
        len(test_annotations.clips),
        len(map_clips_to_classes(test_annotations)),
    ) == (
        class_count,
        clip_count,
        clip_count,
    )
    assert map_clips_to_classes(test_annotations)[name] == class_name
