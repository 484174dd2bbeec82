"""Validation and leakage checks on generated videos."""

import shutil

import cv2
import numpy as np
import pytest

from mmvp.annotations.duplicates import find_copies
from mmvp.annotations.fingerprint import compute_content_digest
from mmvp.annotations.formats.folder import find_videos
from mmvp.annotations.recordings import read_recordings, read_timeline
from mmvp.annotations.training_record import TrainingRecord
from mmvp.annotations.types import Clip
from mmvp.apis.check import check_sources
from mmvp.datasets.sources import read_sources
from mmvp.errors import InputError
from tests.annotations.files import generate_video, remux_video, write_file

TS_PACKET_SIZE = 188


def write_rows(video, *spans):
    rows = ''.join(f'{video.name},{start},{end},waving\n' for start, end in spans)
    return write_file(video.with_suffix('.csv'), 'video,start,end,label\n' + rows)


def list_background_spans(annotations):
    assert annotations.classes[0] == '_background'
    return [(clip.start, clip.end) for clip in annotations.clips if clip.label == 0]


def test_check_finds_unlisted_suffixes_and_logs_skipped_files(tmp_path, caplog):
    directory = tmp_path / 'waving'
    generate_video(directory / '1.mp4', 1)
    generate_video(directory / '2.dav', 2, '-f', 'mpegts')
    generate_video(directory / '3.insv', 3, '-f', 'mp4')
    generate_video(directory / '1.LRV', 1, '-f', 'mp4')
    for name in ('4.braw', '5.tif', 'Thumbs.db', '1.jpg'):
        write_file(directory / name, '\0\1')
    write_file(directory / 'notes.md', 'Filmed on Monday')
    assert [path.name for path in find_videos(tmp_path)] == ['1.mp4', '2.dav', '3.insv']
    assert [record.args[0].name for record in caplog.records] == ['1.LRV', '4.braw', '5.tif']
    _, result = check_sources(tmp_path)
    assert (list(result.durations.values()), result.errors) == (pytest.approx([1, 2, 3]), [])


@pytest.mark.parametrize('directory', ['waving', 'waving/stacks'])
def test_check_reports_multipage_tiff_files(tmp_path, directory):
    (tmp_path / directory).mkdir(parents=True)
    for name in ('a.tif', 'b.tif'):
        cv2.imwritemulti(str(tmp_path / directory / name), [np.zeros((16, 16, 3), np.uint8)] * 4)
    with pytest.raises(InputError, match=r'a\.tif, b\.tif'):
        check_sources(tmp_path)[1].raise_errors()


def test_check_reports_undecodable_frame(tmp_path):
    directory = tmp_path / 'waving/frames'
    directory.mkdir(parents=True)
    for index in range(9):
        cv2.imwrite(str(directory / f'{index}.png'), np.zeros((16, 16, 3), np.uint8))
    write_file(directory / '6.png', 'not an image')
    (error,) = check_sources(tmp_path)[1].errors
    assert '6.png is not a readable image' in error


def test_timestamp_gap_adds_no_duration_or_background(tmp_path):
    gap_options = ['-vf', r'setpts=PTS+gte(T\,12)*39600/TB', '-fps_mode', 'passthrough']
    video = generate_video(tmp_path / 'jump.mp4', 16, *gap_options)
    subsets, result = check_sources(write_rows(video, (1, 3), (4, 6)), fully_annotated=True)
    assert result.errors == []
    expected = [(7, 9), (9, 11), (11, 12), (39612, 39614), (39614, 39616)]
    np.testing.assert_allclose(sorted(list_background_spans(subsets['clips'])), expected)
    assert list(result.durations.values())[-2:] == pytest.approx([2, 2])
    assert read_timeline(video).recorded_duration == pytest.approx(16)


def test_packet_loss_affects_only_rows_on_damaged_interval(tmp_path):
    video = generate_video(tmp_path / 'loss.ts', 20, '-crf', 5)
    data = video.read_bytes()
    offsets = range(0, len(data), TS_PACKET_SIZE)
    video_offsets = [offset for offset in offsets if data[offset + 1 : offset + 3] == b'\1\0']
    offset = video_offsets[len(video_offsets) * 3 // 4]
    video.write_bytes(data[:offset] + data[offset + TS_PACKET_SIZE :])
    ((damage_start, damage_end),) = read_timeline(video).damaged_intervals
    assert 13 < damage_start < damage_end < 17

    subsets, result = check_sources(write_rows(video, (1, 3), (4, 6)), fully_annotated=True)
    spans = list_background_spans(subsets['clips'])
    assert result.errors == []
    assert min(spans)[1] < damage_start and max(spans)[0] > damage_end
    assert all(end < damage_start or start > damage_end for start, end in spans)
    with pytest.raises(InputError, match=r'^\S+, line 3: loss\.ts: truncated or damaged from 1'):
        read_sources(write_rows(video, (1, 3), (13, 17)), 'train')


@pytest.mark.parametrize(
    ('name', 'conflict'),
    [('train/b/copy.mkv', 'two classes'), ('test/a/copy.ts', 'train and test')],
)
def test_check_reports_remuxed_duplicate(tmp_path, name, conflict):
    original_path = generate_video(tmp_path / 'train/a/1.mp4', 1)
    generate_video(tmp_path / 'test/a/2.mp4', 2)
    copy_path = remux_video(original_path, tmp_path / name)
    expected = f'{original_path} and {copy_path} are the same video, in {conflict}'
    assert check_sources(tmp_path)[1].errors == [expected]


def test_find_copies_hashes_only_clips_with_equal_span_and_directory_size(tmp_path, monkeypatch):
    for name, content in [('a', 'x'), ('b', 'x'), ('c', 'xx')]:
        write_file(tmp_path / name / '1.jpg', content)
    clips = [Clip(name, tmp_path / name, label) for label, name in enumerate('abc')]
    clips += [Clip(str(end), tmp_path / 'long.mp4', 0, 0, end) for end in (1, 2)]
    hashed_names = []
    monkeypatch.setattr(
        'mmvp.annotations.duplicates.compute_video_digest',
        lambda path: hashed_names.append(path.name) or compute_content_digest(path),
    )
    assert find_copies(clips, (), dict.fromkeys(clips)) == [(clips[0], clips[1], False)]
    assert hashed_names == ['a', 'b']


def test_remuxed_recordings_are_merged(tmp_path):
    original_path = generate_video(tmp_path / 'day.mp4', 8)
    copy_path = remux_video(original_path, tmp_path / 'copy.mkv')
    (recording,) = read_recordings(
        [write_rows(original_path, (1, 3)), write_rows(copy_path, (4, 6))]
    )
    assert [row.start for row in recording.rows] == [1, 4]
    remux_video(original_path, tmp_path / 'clips/tea/whole.mov')
    with pytest.raises(InputError, match=r'day\.mp4 is also the whole clip'):
        read_sources([tmp_path / 'clips', tmp_path / 'day.csv'], 'train')


def test_training_record_detects_remuxed_clip_and_recording(tmp_path):
    original_path = generate_video(tmp_path / 'a.mp4', 8)
    copy_path = remux_video(original_path, tmp_path / 'copy.mkv')
    with pytest.raises(InputError, match=r'leakage.*: copy$'):
        TrainingRecord.from_clips([Clip('a', original_path, 0)]).check_no_leakage(
            [Clip('copy', copy_path, 0)]
        )
    record = TrainingRecord.from_clips(
        [Clip('a', original_path, 0, 1, 2), Clip('b', original_path, 0, 3, 4)]
    )
    assert record.find_interval(copy_path) == (1, 4)
    with pytest.raises(InputError, match=r'leakage.*: inside$'):
        record.check_no_leakage(
            [Clip('inside', copy_path, 0, 2, 3), Clip('after', copy_path, 0, 4, 6)]
        )


def test_training_record_with_only_content_digests_detects_copy(tmp_path):
    original_path = generate_video(tmp_path / 'a.mp4', 1)
    copy_path, digest = tmp_path / 'copy.mp4', compute_content_digest(original_path)
    shutil.copy(original_path, copy_path)
    for record in (
        TrainingRecord(frozenset([digest]), {}),
        TrainingRecord(frozenset(), {digest: (0, 1)}),
    ):
        with pytest.raises(InputError, match='leakage'):
            record.check_no_leakage([Clip('copy', copy_path, 0)])
