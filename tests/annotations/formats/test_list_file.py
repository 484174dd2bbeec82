import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmvp.annotations import text
from mmvp.datasets.formats import read_annotations
from mmvp.errors import InputError
from tests.annotations.files import map_clips_to_classes, write_file

CLASSES = ('brush hair', 'drink', 'Put trash,bin')
deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def read_list(root, rows, labels=CLASSES):
    write_file(root / 'train.txt', rows)
    if labels:
        write_file(root / 'labels.txt', '\n'.join(labels))
    return read_annotations('list', root, 'train')


@pytest.mark.parametrize(
    'rows',
    [
        'x/drinking (31).mp4 1\na,b;c.AVI 0\n',
        '\ufeffpath;label\r\n\r\nx\\drinking (31).mp4;1;;\r\n;;;\r\n"a,b;c.avi";0;;\r\n',
        'Video file,Class\n./x/drinking (31).mp4, Drink\n"a,b;c.avi",brush hair',
        'x/drinking (31).mp4\t1.0\na,b;c.avi\t0.0',
        '  x/drinking (31).mp4   drink \n"a,b;c.avi" brush hair',
        'x/drinking (31) 150 1\na,b;c 75 0',
        'dir frames label\nx/drinking (31)/ 150 drink\na,b;c 75 brush hair',
        'x/drinking (31),150,1\n"a,b;c",75,0',
        ',class name,note,file name\n0,drink,,x/drinking (31).mp4\n1,brush hair,ok,"a,b;c.avi"',
        'x/drinking (31)\t1\na,b;c\t0',
        'sep=;\npath;label\nx/drinking (31).mp4;1\n"a,b;c.avi";brush\xa0hair',
        'Video classes,\nSaved,2024\n\nlabel,path\n1,x/drinking (31).mp4\n0,"a,b;c.avi"',
    ],
)
def test_read_list_accepts_each_layout(tmp_path, rows):
    assert map_clips_to_classes(read_list(tmp_path, rows)) == {
        'x/drinking (31)': 'drink',
        'a,b;c': 'brush hair',
    }


@deterministic_settings
@given(
    labels=st.dictionaries(
        st.from_regex(r'[a-cé走(#][a-c0-9é ,;()]{0,8}[a-c0-9)]', fullmatch=True),
        st.integers(0, 2),
        min_size=1,
        max_size=5,
    ),
    delimiter=st.sampled_from(' \t,;'),
    newline=st.sampled_from(['\n', '\r\n', '\r', '\n\n']),
    suffix=st.sampled_from(['.mp4', '.AVI', '']),
    bom=st.sampled_from(['', '\ufeff']),
    has_header=st.booleans(),
    use_names=st.booleans(),
)
def test_read_list_round_trips_csv_writer_output(
    tmp_path_factory, labels, delimiter, newline, suffix, bom, has_header, use_names
):
    # Without a suffix to mark the end of the path, a comma in an unquoted class name is ambiguous.
    use_names = use_names and (bool(suffix) or delimiter != ' ')
    rows = [['path', *([] if suffix else ['frames']), 'label']] * has_header + [
        [name + suffix, *([] if suffix else ['30']), CLASSES[label] if use_names else str(label)]
        for name, label in labels.items()
    ]
    buffer = io.StringIO()
    if delimiter == ' ':
        buffer.writelines(' '.join(row) + newline for row in rows)
    else:
        csv.writer(buffer, delimiter=delimiter, lineterminator=newline).writerows(rows)
    root = tmp_path_factory.getbasetemp() / 'list'
    clips = read_list(root, bom + buffer.getvalue()).clips
    assert [(clip.name, clip.path, clip.label) for clip in clips] == [
        (name, root / (name + suffix), label) for name, label in labels.items()
    ]


@deterministic_settings
@given(st.lists(st.sampled_from([*'a01² \t,;"\n\\\0', '.mp4', 'drink'])).map(''.join))
def test_read_list_returns_valid_clips_or_input_error_for_any_text(tmp_path_factory, rows):
    try:
        clips = read_list(tmp_path_factory.getbasetemp() / 'list', rows).clips
    except InputError as error:
        assert 'train.txt' in str(error)
    else:
        assert {clip.label for clip in clips} <= {0, 1, 2}
        assert len({clip.name for clip in clips}) == len(clips) > 0


def test_read_list_resolves_options_against_root(tmp_path):
    write_file(tmp_path / 'lists/val.csv', 'a.mp4,7')
    write_file(tmp_path / 'names.csv', 'id,name\n3,run\n7,walk')
    options = {'ann_file': 'lists/val.csv', 'label_file': 'names.csv', 'video_dir': 'videos'}
    annotations = read_annotations('list', tmp_path, 'test', **options)
    assert map_clips_to_classes(annotations) == {'a': 'walk'}
    assert annotations.clips[0].path == tmp_path / 'videos/a.mp4'


def test_read_list_requires_label_file_only_for_class_ids(tmp_path):
    annotations = read_list(tmp_path, 'a.mp4 walk\nb.mp4 Run\nc.mp4 WALK', labels=None)
    assert annotations.classes == ('Run', 'walk')
    assert [clip.label for clip in annotations.clips] == [1, 0, 1]
    with pytest.raises(InputError, match=r'line 1: .* map IDs to names with label_file'):
        read_list(tmp_path, 'a.mp4 0', labels=None)


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ('b.mp4', "expected 'path label'"),
        ('b.mp4,0,1', "expected 'path label'"),
        ('b.mp4 0 1', "there is no class '0 1'"),
        ('b.mp4 3', 'there is no class 3 in .*labels.txt, whose IDs range from 0 to 2'),
        ('b.mp4 -1', "there is no class '-1'"),
        ('b.mp4 swim', "there is no class 'swim'"),
        ('0,b.mp4', "expected 'path label'"),
        ('./a.mp4 1', 'a.mp4 is already listed on line 1'),
        pytest.param('b' * 5000, 'the line exceeds the limit of 4096 characters', id='long'),
    ],
)
def test_read_list_reports_file_and_line_of_invalid_row(tmp_path, row, message):
    with pytest.raises(InputError, match=rf'train\.txt, line 3: {message}'):
        read_list(tmp_path, f'a.mp4 0\n\n{row}\n')


@pytest.mark.parametrize(
    ('rows', 'message'),
    [
        ('path,start_time,label\na.mp4,3,0', 'a list file contains whole clips'),
        ('path,label\na.mp4,', "line 2: the column 'label' is empty"),
        ('path,label\na,b.mp4,0', 'line 2: expected 2 columns, found 3'),
        ('path label\n', 'has a header but no rows'),
    ],
)
def test_read_list_rejects_invalid_table_with_header(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_list(tmp_path, rows)


def test_read_list_rejects_missing_utf16_and_oversized_files(tmp_path):
    path = tmp_path / 'train.txt'
    with pytest.raises(InputError, match=r'cannot read .*train\.txt: No such file'):
        read_annotations('list', tmp_path, 'train')
    path.write_text('a.mp4 run', encoding='utf-16')
    with pytest.raises(InputError, match=r'train\.txt is not UTF-8'):
        read_annotations('list', tmp_path, 'train')
    with path.open('wb') as sparse_file:
        sparse_file.truncate(text.MAX_MEGABYTES * 2**20 + 1)
    with pytest.raises(InputError, match='limit of 128 MB'):
        read_annotations('list', tmp_path, 'train')


def test_read_list_keeps_data_row_before_header_like_row(tmp_path):
    assert len(read_list(tmp_path, 'take wave\nvideo action\nother wave', labels=None).clips) == 3
