import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmvp.annotations.formats.classes import read_label_file
from mmvp.errors import InputError
from tests.annotations.files import write_file


@pytest.mark.parametrize(
    'text',
    [
        'Run\nPut trash,bin\n',
        '\ufeffclass name\r\nRun;;\r\n\r\n"Put trash,bin";;\r\n',
        'id,name\n1,"Put trash,bin"\n0,Run\n',
        '"0";"Run"\n"1";"Put trash,bin"\n',
        '0\tRun\n1\tPut trash,bin\n',
        '0.0;Run\n1.0;Put trash,bin\n',
        '"Put trash,bin",1\nRun,0\n',
        'Class name,Note,Class ID\n"Put trash,bin",,1\nRun,fast,0\n',
        'Our classes\n# Saved in 2024\n\nid;name\n0;Run\n1;Put trash,bin\n',
        'sep=;\n0;Run\n1;Put trash,bin\n',
        '1 Run\n2 Put trash,bin\n',
    ],
)
def test_read_label_file_accepts_each_layout(tmp_path, text):
    assert read_label_file(write_file(tmp_path / 'labels', text)).names == ('Run', 'Put trash,bin')


@settings(derandomize=True, database=None, deadline=None)
@given(
    names=st.lists(
        st.from_regex(r'[a-cé走]([a-c0-9 ,;"()]{0,6}[a-c)])?', fullmatch=True),
        min_size=1,
        max_size=5,
        unique_by=lambda name: tuple(name.split()),
    ),
    columns=st.sampled_from([['name'], ['id', 'name'], ['name', 'id']]),
    delimiter=st.sampled_from('\t,;'),
    newline=st.sampled_from(['\n', '\r\n', '\n\n']),
    first_id=st.integers(0, 1),
    has_header=st.booleans(),
)
def test_read_label_file_round_trips_csv_writer_output(
    tmp_path_factory, names, columns, delimiter, newline, first_id, has_header
):
    buffer = io.StringIO()
    writer = csv.DictWriter(
        buffer, columns, extrasaction='ignore', delimiter=delimiter, lineterminator=newline
    )
    if has_header:
        writer.writeheader()
    writer.writerows(dict(id=class_id, name=name) for class_id, name in enumerate(names, first_id))
    path = write_file(tmp_path_factory.getbasetemp() / 'labels', '\ufeff' + buffer.getvalue())
    assert read_label_file(path).names == tuple(' '.join(name.split()) for name in names)


def test_read_label_file_keeps_leading_number_in_name(tmp_path):
    names = ('2 point shot', '3 point shot')
    assert read_label_file(write_file(tmp_path / 'labels', '\n'.join(names))).names == names


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('Run\nWalk\nrun', "line 3: the class 'run' is already listed as 'Run'"),
        ('0,Run\n0,Walk', 'line 2: the class ID 0 is used twice'),
        ('0,Run\nWalk\n2,Jump', 'line 2: expected an ID and a class name'),
        ('0,Run,fast', 'line 1: expected an ID and a class name'),
        ('0\n1', 'numbers but no class names'),
        ('id,name\n', 'a header but no rows'),
    ],
)
def test_read_invalid_input_reports_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_label_file(write_file(tmp_path / 'labels', text))


@pytest.mark.parametrize(
    ('path', 'class_count'),
    [
        ('ucf/ucf_101_labels.csv', 101),
        ('hmdb/hmdb_51_labels.csv', 51),
        ('ssv2/ssv2_labels.csv', 174),
    ],
)
def test_read_published_label_files(shared_data, path, class_count):
    assert (
        len(read_label_file(shared_data / 'annotations/published_shots' / path).names)
        == class_count
    )
