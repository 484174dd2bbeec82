import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmvp.annotations.formats.spans import read_span_table
from mmvp.annotations.validation import validate_clips
from mmvp.cli.main import main
from mmvp.datasets.dataset import FewShotDataset
from mmvp.datasets.sources import MAX_BACKGROUND_SEGMENTS, read_sources
from mmvp.detection.writers import format_timestamp
from mmvp.errors import InputError
from mmvp.video import demuxer, write_video

HEADER = 'video,start,end,label\n'


@pytest.fixture(scope='module')
def recording(tmp_path_factory):
    """The path of a 300 s video at 2 fps."""
    path = tmp_path_factory.mktemp('long') / 'day.mp4'
    write_video(path, (np.full((16, 16, 3), n % 256, np.uint8) for n in range(600)), 2)
    return path


@pytest.fixture
def write_table(recording, tmp_path):
    (tmp_path / 'cam').mkdir()
    shutil.copy(recording, tmp_path / 'cam/day (1).mp4')
    shutil.copy(recording, tmp_path / 'day.mp4')

    def write_file(text):
        (tmp_path / 'table.csv').write_bytes(text.encode())
        return tmp_path / 'table.csv'

    return write_file


def list_spans(annotations):
    return [(annotations.classes[clip.label], clip.start, clip.end) for clip in annotations.clips]


@pytest.mark.parametrize(
    'text',
    [
        HEADER + 'cam/day (1).mp4,5,7.5,Café\ncam/day (1).mp4,65,70,waving\n',
        'Monday\n\n' + HEADER + 'cam/day (1).mp4,5,7.5,Café\ncam/day (1).mp4,65,70,waving\n',
        'cam/day (1).mp4,5,7.5,Café\ncam/day (1).mp4,65,70,waving',
        '\ufeffVideo;Start;End;Label\r\ncam\\day (1).mp4;5;7,5;Cafe\u0301\r\n;;;\r\n'
        'cam\\day (1).mp4;0:01:05;0:01:10;waving;\r\n',
        'notes\tAction\tStart time (s)\tEnd time (s)\tFile name\n'
        'a, b\tCafé\t0:05\t0:07.5\tcam/day (1).mp4\n\n\twaving \t1:05\t1:10\tcam/day (1).mp4\n',
        'recording,video,start,end,class,label,notes\n1,cam/day (1).mp4,5,7.5,x,Café,"two\nlines"\n'
        '2,cam/day (1).mp4,65,70,y,waving,\n',
        'video,start (h:mm:ss),end [sec],label,notes; if any\ncam/day (1).mp4,5,7.5,Café\n'
        'cam/day (1).mp4,65,70,waving',
        '"video","start","end","label"\n"cam/day (1).mp4", 65, 70, "waving"\n'
        '"cam/day (1).mp4",00:00:05,"00:00:07,500","Café"\n',
    ],
)
def test_read_sources_accepts_spreadsheet_exports(write_table, text):
    assert list_spans(read_sources(write_table(text), 'train')) == [
        ('Café', 5, 7.5),
        ('waving', 65, 70),
    ]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(milliseconds=st.integers(1, 10**8))
def test_read_span_table_parses_timestamp_and_seconds_equally(tmp_path_factory, milliseconds):
    path, seconds = tmp_path_factory.getbasetemp() / 'times.csv', milliseconds / 1000
    path.write_text(f'a.mp4,0,{seconds},x\na.mp4,0,{format_timestamp(seconds)},x')
    assert [row.end for row in read_span_table(path)[0]] == [seconds, seconds]


def test_read_sources_reports_line_of_every_invalid_row(write_table):
    rows = {
        'day.mp4,10,20,waving': None,
        'day.mp4,soon,20,waving': "'soon' is not a time",
        'day.mp4,30,25,waving': 'the end, 25, is not after the start, 30',
        'day.mp4,40,45': "the column 'label' is empty",
        'day.mp4,50,55,3': "the label '3' is not a class name",
        'day.mp4,1:75,200,waving': "'1:75' is not a time: minutes",
        'day.mp4,100,"1,234",waving': "the ',' in '1,234'",
        'day.mp4,290,400,waving': 'it ends at 400 s, but day.mp4 is 300 s long',
        'day.mp4,60.1,60.2,waving': 'day.mp4: no frames from 60.1',
        'cam/day (1).mp4,19,22,sitting': 'it overlaps line 2',  # This file is a copy of day.mp4.
        'gone.mp4,1,2,waving': 'gone.mp4: No such file',
        'day.mp4,70,72,waving, slowly': 'expected 4 columns',
        'day.mp4,22,24,sitting': None,
    }
    with pytest.raises(InputError) as exception_info:
        read_sources(write_table(HEADER + '\n'.join(rows)), 'train')
    actual = {
        int(line.split('line ')[1].split(':')[0]): line
        for line in str(exception_info.value).split('\n')
    }
    expected = {
        line_number: message for line_number, message in enumerate(rows.values(), 2) if message
    }
    assert actual.keys() == expected.keys()
    assert [n for n, message in expected.items() if message not in actual[n]] == []


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('video,start,length,label\nday.mp4,1,2,a', 'line 1: no end column'),
        ('video,start (ms),end (ms),label\nday.mp4,1,200,a', 'must be in seconds'),
        ('video,start (hh:mm),end (hh:mm),label\nday.mp4,0:01,0:02,a', 'must be in seconds'),
        (HEADER + 'day.mp4,1,2,"a\nday.mp4,3,4,b', 'line 2: a quotation mark is not closed'),
        (HEADER, 'no rows'),
    ],
)
def test_read_sources_rejects_invalid_header(write_table, text, message):
    with pytest.raises(InputError, match=message):
        read_sources(write_table(text), 'train')


def test_background_is_stable_sample_of_unlabelled_time(write_table):
    rows = HEADER + 'day.mp4,10,12,waving\nday.mp4,100,102,waving\n'

    def read_background_spans(text):
        actual = list_spans(read_sources(write_table(text), 'train', fully_annotated=True))
        return {(start, end) for name, start, end in actual if name == '_background'}

    initial_spans = read_background_spans(rows)
    assert len(initial_spans) == MAX_BACKGROUND_SEGMENTS
    assert all(1 <= end - start <= 2 for start, end in initial_spans)
    assert all(
        end <= event_start - 1 or start >= event_start + 3
        for start, end in initial_spans
        for event_start in (10, 100)
    )
    assert len(read_background_spans(rows + 'day.mp4,290,292.5,sitting\n') - initial_spans) <= 5


@pytest.mark.parametrize('subset', ['train', 'test'])
def test_background_sample_includes_every_background_row(write_table, subset):
    background_spans = [(start, start + 0.6) for start in range(10, 40, 3)]
    rows = ''.join(
        f'day.mp4,{start},{end},_background\n' for start, end in [*background_spans, (50, 55)]
    )
    actual = list_spans(
        read_sources(write_table(f'day.mp4,1,2,waving\n{rows}'), subset, fully_annotated=True)
    )
    assert {('_background', *span) for span in background_spans} < set(actual)
    assert any(50 <= start < end <= 55 for _, start, end in actual)
    assert len(actual) <= 1 + len(background_spans) + 1 + MAX_BACKGROUND_SEGMENTS


def test_read_sources_merges_classes_and_shots_do_not_limit_background(
    write_table, recording, tmp_path
):
    for name in ('Waving', '_background'):
        (tmp_path / 'clips' / name).mkdir(parents=True)
    write_video(tmp_path / 'clips/Waving/a.mp4', np.zeros((8, 16, 16, 3), np.uint8), 2)
    background_path = shutil.copy(recording, tmp_path / 'clips/_background')
    path = write_table(
        'video,start,end,label,person_id\nday.mp4,1,5,waving,Ann\nday.mp4,9,13,sitting,\n'
    )
    with pytest.raises(InputError, match=r'line 2: day\.mp4 is also the whole clip'):
        read_sources([tmp_path / 'clips', path], 'train')
    write_video(background_path, np.ones((600, 16, 16, 3), np.uint8), 2)
    annotations = read_sources([tmp_path / 'clips', tmp_path / 'cam/../clips', path], 'train')
    assert len(annotations.clips) == MAX_BACKGROUND_SEGMENTS + 3
    assert annotations.classes == ('_background', 'sitting', 'Waving')
    assert [(clip.label, clip.group) for clip in annotations.clips[-3:]] == [
        (1, None),
        (2, None),
        (2, 'ann'),
    ]
    sampled_clips = FewShotDataset('sources', tmp_path / 'clips', more=[path], shots=1).clips
    assert np.bincount([clip.label for clip in sampled_clips]).tolist() == [
        MAX_BACKGROUND_SEGMENTS,
        1,
        1,
    ]


def test_check_prints_span_count_and_durations(write_table, capsys):
    main(['check', str(write_table(HEADER + 'day.mp4,1,5,waving\nday.mp4,9,11,waving\n'))])
    assert '| waving | 2     | 2.0 s    | 3.0 s  | 4.0 s   |' in capsys.readouterr().out


def test_validate_clips_does_not_reopen_recording(write_table, monkeypatch):
    annotations = read_sources(write_table('day.mp4,1,5,waving\nday.mp4,9,11,waving'), 'train')
    monkeypatch.setattr(demuxer, 'open_container', None)
    assert list(validate_clips(annotations).durations.values()) == [4, 2]


@pytest.mark.parametrize(
    ('name', 'message'), [('a.xlsx', 'save it as CSV'), ('a.mp4', 'is a video')]
)
def test_read_sources_rejects_workbooks_and_videos(tmp_path, name, message):
    (tmp_path / name).write_bytes(b'PK')
    with pytest.raises(InputError, match=message):
        read_sources(tmp_path / name, 'train')


def test_read_sources_merges_spellings_of_one_label(write_table):
    labels = ['waving.', 'waving\u200b', 'waving', 'tea']
    rows = [f'day.mp4,{3 * index},{3 * index + 2},{label}' for index, label in enumerate(labels)]
    annotations = read_sources(write_table('\n'.join(rows)), 'train')
    assert annotations.classes == ('tea', 'waving')
    assert [clip.label for clip in annotations.clips] == [0, 1, 1, 1]


def test_read_sources_accepts_small_overlap_only(write_table):
    annotations = read_sources(write_table('day.mp4,2,4.12,tea\nday.mp4,4,7,waving'), 'train')
    assert list_spans(annotations) == [('tea', 2, 4.12), ('waving', 4, 7)]
    for rows in ('day.mp4,2,4.6,a\nday.mp4,4,7,b', 'day.mp4,2,2.3,a\nday.mp4,2,2.3,a'):
        with pytest.raises(InputError, match='line 2: it overlaps line 1 by 0'):
            read_sources(write_table(rows), 'train')
