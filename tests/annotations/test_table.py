"""Tests the table reader behaviour that all annotation formats share."""

import re

import pytest

from mmvp.annotations.formats.classes import read_label_file
from mmvp.annotations.formats.spans import read_span_table
from mmvp.datasets.formats import read_annotations, read_class_directories
from mmvp.errors import InputError
from tests.annotations.files import map_clips_to_classes, touch_files, write_file

HEADER = 'video,start,end,label\n'
SPELLINGS = [
    'waving\u200b',
    '\ufeffwaving',
    'wav\xading',
    'waving\u200d',
    '\u202awaving\u202c',
    'waving.',
    'Waving !',
    'waving。',
    'ｗａｖｉｎｇ！',
]


@pytest.fixture
def read_table(tmp_path):
    def read_text_as(format, text):
        path = write_file(tmp_path / 'train.txt', text)
        if format == 'spans':
            rows, errors = read_span_table(path)
            if errors:
                raise InputError('\n'.join(errors))
            return [(row.start, row.end, row.label) for row in rows]
        if format == 'labels':
            return read_label_file(path).names
        return map_clips_to_classes(read_annotations('list', tmp_path, 'train'))

    return read_text_as


@pytest.mark.parametrize(
    ('format', 'text', 'columns'),
    [
        ('spans', 'video,start,end,class,action\nm.mp4,2,4,Year 5,waving', ('class', 'action')),
        ('spans', 'video,start,end,label,start,end,label\nm.mp4,2,4,a,6,8,b', ('start', 'start')),
        ('spans', 'video,start,end,label,label.1\nm.mp4,2,4,a,b', ('label', 'label.1')),
        ('spans', 'file,path,start,end,label\nm.mp4,x,2,4,a', ('file', 'path')),
        ('spans', 'video,start,end,label,scene,person\nm.mp4,2,4,a,b,c', ('scene', 'person')),
        ('list', 'path,class,action\nm.mp4,Year 5,waving', ('class', 'action')),
        ('list', 'path;label;Label\nm.mp4;a;b', ('label', 'Label')),
        ('labels', 'id,class,category\n0,run,sport', ('class', 'category')),
        ('labels', 'id,name,id\n0,run,1', ('id', 'id')),
    ],
)
def test_ambiguous_columns_are_reported_by_name(read_table, format, text, columns):
    with pytest.raises(InputError, match="line 1: .* ambiguous: '{}' .*, '{}' ".format(*columns)):
        read_table(format, text)


@pytest.mark.parametrize(
    'value',
    ['#N/A', '#REF!', '#DIV/0!', '#NAME?', '#GETTING_DATA', '#¡VALOR!', '#ЗНАЧ!', 'Err:502', '###'],
)
@pytest.mark.parametrize(
    ('format', 'template'),
    [
        ('spans', HEADER + 'm.mp4,2,4,tea\nm.mp4,5,7,{}'),
        ('spans', 'm.mp4,1,2,tea,ann\nm.mp4,2,4,tea,bob\nm.mp4,5,7,tea,{}'),
        ('list', 'path,label\na.mp4,tea\nb.mp4,{}'),
        ('list', 'a.mp4 tea\nb.mp4 tea\nc.mp4 {}'),
        ('labels', 'id,name\n0,tea\n1,{}'),
        ('labels', 'tea\nwaving\n{}'),
    ],
)
def test_spreadsheet_error_value_is_reported_by_line(read_table, format, template, value):
    with pytest.raises(InputError, match=f"line 3: '{re.escape(value)}' is a spreadsheet error"):
        read_table(format, template.format(value))


@pytest.mark.parametrize('label', ['N/A', 'nan', '<NA>', '\u200b'])
def test_missing_value_marker_is_not_class(read_table, label):
    with pytest.raises(InputError, match=r'line 2: .* is not a class name'):
        read_table('spans', f'{HEADER}m.mp4,2,4,{label}')
    with pytest.raises(InputError, match=r'line 1: .* is not a class name'):
        read_table('list', f'm.mp4,{label}')


@pytest.mark.parametrize('spelling', SPELLINGS)
def test_spellings_of_one_class_are_merged_or_reported(read_table, tmp_path, spelling):
    assert read_table('list', f'a.mp4,{spelling}\nb.mp4,waving') == {'a': 'waving', 'b': 'waving'}
    with pytest.raises(InputError, match=r"line 2: .* already listed as 'waving'"):
        read_table('labels', f'waving\n{spelling}')
    touch_files(tmp_path / 'clips', 'waving/a.mp4', f'{spelling}/b.mp4')
    with pytest.raises(InputError, match='name the same class') as exception_info:
        read_class_directories(tmp_path / 'clips')
    assert repr(spelling) in str(exception_info.value)


def test_class_name_normalization_preserves_significant_characters(read_table):
    names = ('C', 'C#', 'C++', 'grade A-', 'run (fast)', '#1 serve', 'stop!', 'می\u200cدود')
    assert read_table('labels', '\n'.join(names)) == names


@pytest.mark.parametrize(
    ('format', 'rows', 'message'),
    [
        ('spans', HEADER + 'm.mp4,soon,11,tea\nm.mp4,2,4,tea', "'soon' is not a time"),
        ('spans', HEADER + 'm.mp4,soon,later,tea', "'soon' is not a time"),
        ('list', 'path,label\nb,\na.mp4,tea', "the column 'label' is empty"),
        ('labels', 'id,name\nfirst,tea\n1,run', "expected a class ID, found 'first'"),
    ],
)
def test_invalid_first_row_after_preamble_is_reported_by_line(read_table, format, rows, message):
    with pytest.raises(InputError, match=f'line 3: {message}'):
        read_table(format, f'Kitchen study\n{rows}')


@pytest.mark.parametrize(
    'text',
    [
        'm.mp4;1.000;1.030;tea',
        'm.mp4;1.000;1.030;tea\nm.mp4;2,5;4;tea',
        'm.mp4\t1.000\t1.030\ttea\nm.mp4\t2,5\t4\ttea',
        'm.mp4;1,000;1,030;tea\nm.mp4;2.5;4;tea',
        'm.mp4,"1,000","1,030",tea',
    ],
)
def test_possible_thousands_separator_is_rejected(read_table, text):
    with pytest.raises(InputError, match=r'line 1: .* decimals or thousands; write .* or 1000'):
        read_table('spans', text)


@pytest.mark.parametrize(
    'text',
    ['m.mp4,1.000,1.030,tea', 'm.mp4;1,000;1,030;tea', 'm.mp4;1.000;1.030;tea\nm.mp4;0.5;1;tea'],
)
def test_three_decimals_are_accepted_with_consistent_decimal_mark(read_table, text):
    assert read_table('spans', text)[0] == (1, 1.03, 'tea')


def test_class_id_with_possible_thousands_separator_is_rejected(read_table):
    with pytest.raises(InputError, match=r"line 3: expected a class ID, found '1\.000'"):
        read_table('labels', 'id;name\n0;run\n1.000;walk')


@pytest.mark.parametrize('encoding', ['cp1252', 'utf-16', 'utf-16-le'])
def test_non_utf8_encoding_error_recommends_utf8(tmp_path, encoding):
    path = tmp_path / 'table.csv'
    path.write_text(HEADER + 'm.mp4,2,4,café', encoding=encoding)
    with pytest.raises(InputError, match=r'table\.csv is not UTF-8 text; save it as UTF-8'):
        read_span_table(path)


def test_multiline_cells_and_repeated_headers_add_no_rows(read_table):
    text = 'path,label,note\na.mp4,run,"first\nsecond\n"\npath,label,note\nb.mp4,walk,'
    assert read_table('list', text) == {'a': 'run', 'b': 'walk'}


def test_padded_preamble_with_number_is_not_data_row(read_table):
    assert read_table('spans', f'Season,2024,,\n{HEADER}m.mp4,2,4,tea') == [(2, 4, 'tea')]


def test_headerless_list_may_mix_delimiters(read_table):
    text = 'drinking (31).mp4 drink\nkitchen\\take 2.mp4;Pour tea\nframes/take3 150 wave'
    expected = {'drinking (31)': 'drink', 'kitchen/take 2': 'Pour tea', 'frames/take3': 'wave'}
    assert read_table('list', text) == expected
