"""End-to-end tests of `fit` and `scan` on synthetic recordings from one fixed camera."""

import csv
import json
import re
import shutil

import av
import numpy as np
import pytest

import mmvp
from mmvp.cli.main import main
from mmvp.errors import InputError
from mmvp.models import CLIPRecognizer
from tests.helpers import run_ffmpeg
from tests.scenes import write_recording

TRAIN_LABELS = ['falling', 'sliding'] * 5
TEST_LABELS = ['sliding', 'falling', 'falling']


@pytest.fixture(scope='module')
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp('camera')
    write_recording(directory / 'train.mp4', TRAIN_LABELS)
    write_recording(directory / 'test.mp4', TEST_LABELS, seed=100)
    return directory


@pytest.fixture(scope='module')
def model(directory, tiny_clip):
    return mmvp.fit(
        directory / 'train.csv', directory / 'model', backbone=tiny_clip, fully_annotated=True
    )


def assert_detects_test_events(segments):
    assert [segment.label for segment in segments] == TEST_LABELS
    times = [(segment.start, segment.end) for segment in segments]
    assert np.array(times) == pytest.approx(np.array([(4, 6), (10, 12), (16, 18)]), abs=0.7)


def test_fit_learns_background_and_validates_on_time_blocks(model, directory):
    assert model.classes == ('_background', 'falling', 'sliding')
    assert model.report['clips_by_class'] == {'_background': 13, 'falling': 5, 'sliding': 5}
    assert model.report['summary'].startswith('Expected top-1 at other times in this scene')
    assert model.report['expected_top1'] > 90
    assert len(list(directory.glob('*.mp4'))) == 2  # No clip files were written.


def test_scan_encodes_each_frame_once(model, directory, monkeypatch):
    frame_counts, encode = [], CLIPRecognizer.encode

    def record_frames(self, frames, *args):
        frame_counts.append(frames.shape[2])
        return encode(self, frames, *args)

    monkeypatch.setattr(CLIPRecognizer, 'encode', record_frames)
    assert_detects_test_events(model.scan(directory / 'test.mp4'))
    assert sum(frame_counts) == 22 / 2 * 8  # 22 s of video, at 8 frames per 2 s window.


def test_idle_video_is_rejected_without_background_class(directory, tiny_clip):
    model = mmvp.fit(directory / 'train.csv', backbone=tiny_clip)
    assert model.classes == ('falling', 'sliding')
    assert_detects_test_events(model.scan(directory / 'test.mp4'))


def test_scan_command_prints_json_and_writes_subtitles(model, directory, tmp_path, capsys):
    arguments = [
        'scan',
        str(directory / 'test.mp4'),
        '--model',
        str(directory / 'model'),
        '--trust',
    ]
    main([*arguments, '--json', '--out', str(tmp_path / 'segments.vtt')])
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [list(line) for line in lines] == [['start', 'end', 'label', 'score']] * 3
    assert (tmp_path / 'segments.vtt').read_text().splitlines()[3::3] == TEST_LABELS
    main([*arguments, '--min-duration', '4'])
    assert capsys.readouterr().out == ''
    with pytest.raises(InputError, match='one video at a time'):
        model.scan(directory)


@pytest.mark.parametrize(
    ('suffix', 'parse_labels'),
    [
        ('.json', lambda text: [segment['label'] for segment in json.loads(text)]),
        ('.jsonl', lambda text: [json.loads(line)['label'] for line in text.splitlines()]),
        ('.csv', lambda text: [row['label'] for row in csv.DictReader(text.splitlines())]),
        ('.txt', lambda text: text.split()[2::4]),
    ],
)
def test_scan_writes_each_format(suffix, parse_labels, model, directory, tmp_path):
    model.scan(directory / 'test.mp4', out=tmp_path / f'segments{suffix}')
    assert parse_labels((tmp_path / f'segments{suffix}').read_text()) == TEST_LABELS


def test_scan_continues_after_damage_and_reports_interval(model, directory, tmp_path, caplog):
    path = tmp_path / 'damaged.ts'
    run_ffmpeg('-i', directory / 'test.mp4', '-c:v', 'libx264', '-crf', 10, '-g', 8, '-bf', 0, path)
    with av.open(path) as container:  # Drop a transport packet of the keyframe at 8 s.
        position = [packet.pos for packet in container.demux(video=0)][8 * 8] + 2 * 188
    data = path.read_bytes()
    path.write_bytes(data[:position] + data[position + 188 :])
    assert_detects_test_events(model.scan(path))
    (message,) = caplog.messages
    assert re.fullmatch(
        r'.*damaged\.ts: skipped damaged video from 00:00:0[78].* to 00:00:09.*', message
    )


def test_timestamp_gap_is_not_encoded_and_contains_no_event(model, directory, tmp_path):
    path, batches = tmp_path / 'gap.mkv', []
    delay = ['-vf', r'setpts=PTS+gte(T\,8)*39600/TB', '-fps_mode', 'passthrough']
    run_ffmpeg('-i', directory / 'test.mp4', *delay, '-c:v', 'ffv1', path)
    with model.recognizer.backbone.register_forward_hook(lambda *args: batches.append(args)):
        segments = model.scan(path)
    assert len(batches) <= 22 / 2 + 1
    times = np.array([(segment.start, segment.end) for segment in segments])
    assert times == pytest.approx(np.array([(4, 6), (39610, 39612), (39616, 39618)]), abs=0.7)


def test_directory_of_frames_is_scanned(model, directory, tmp_path):
    run_ffmpeg('-i', directory / 'test.mp4', '-r', 30, '-t', 9, tmp_path / '%04d.png')
    (segment,) = model.scan(tmp_path)
    assert segment.label == 'sliding'
    assert (segment.start, segment.end) == pytest.approx((4, 6), abs=0.7)


def test_interrupted_scan_saves_segments_without_replacing_a_file(model, directory, tmp_path):
    def raise_interrupt_near_end(stage, completed, total):
        if completed > 19:
            raise KeyboardInterrupt

    (tmp_path / 'segments.incomplete.csv').write_text('corrected by the user')
    with pytest.raises(KeyboardInterrupt, match=r'segments\.incomplete-2\.csv'):
        model.scan(
            directory / 'test.mp4', out=tmp_path / 'segments.csv', progress=raise_interrupt_near_end
        )
    assert 'sliding' in (tmp_path / 'segments.incomplete-2.csv').read_text()
    assert (tmp_path / 'segments.incomplete.csv').read_text() == 'corrected by the user'
    assert not (tmp_path / 'segments.csv').exists()


def test_eval_counts_events_and_false_alarms(model, directory, capsys):
    lines = (directory / 'test.csv').read_text().splitlines()
    (directory / 'partial.csv').write_text('\n'.join(lines[:-1]))
    options = [
        '--model',
        str(directory / 'model'),
        '--trust',
        '--report',
        str(directory / 'page.html'),
    ]
    main(['eval', str(directory / 'partial.csv'), *options, '--json'])
    assert '<td>100%</td><td>50%</td><td>163.6</td>' in (directory / 'page.html').read_text()
    result = json.loads(capsys.readouterr().out)
    assert (result['top1'], result['clips']) == (100, 2)
    falling = result['events']['by_class']['falling']
    assert (falling['recall'], falling['precision']) == (100, 50)
    assert falling['false_alarms_per_hour'] == pytest.approx(3600 / 22)


def test_only_unseen_part_of_training_recording_is_evaluated(directory, tiny_clip):
    header, *rows = (directory / 'train.csv').read_text().splitlines()
    for name, table_rows in (
        ('early', rows[:8]),
        ('late', rows[8:]),
        ('inside', ['train.mp4,7,9,falling']),
    ):
        (directory / f'{name}.csv').write_text('\n'.join([header, *table_rows]))
    model = mmvp.fit(directory / 'early.csv', backbone=tiny_clip)
    events = model.evaluate(directory / 'late.csv').events
    assert (events.overall.found, events.overall.false_alarms) == (2, 0)
    assert events.hours * 3600 == pytest.approx(64 - (48 - 4))
    with pytest.raises(InputError, match='data leakage'):
        model.evaluate(directory / 'inside.csv')


def test_refit_encodes_only_new_clips_and_reports_changes(
    model, directory, tiny_clip, tmp_path, monkeypatch, capsys
):
    model_copy = shutil.copytree(directory / 'model', tmp_path / 'model')
    table = (directory / 'train.csv').read_text().replace('falling', 'sliding', 1)
    (directory / 'corrected.csv').write_text(table)
    write_recording(directory / 'more.mkv', ['growing'] * 2, seed=50)
    rows = (directory / 'more.csv').read_text().splitlines()[1:]
    for index, row in enumerate(rows):  # Add a class directory as a second data source.
        with mmvp.video.VideoReader(
            directory / 'more.mkv', *map(float, row.split(',')[1:3])
        ) as clip:
            (tmp_path / 'clips/growing').mkdir(parents=True, exist_ok=True)
            frames = clip.read(range(len(clip)))
        mmvp.video.write_video(tmp_path / f'clips/growing/{index}.mp4', frames, clip.fps)

    batch_sizes, encode = [], CLIPRecognizer.encode
    monkeypatch.setattr(
        CLIPRecognizer,
        'encode',
        lambda m, f, *args: batch_sizes.append(len(f)) or encode(m, f, *args),
    )
    sources = [str(directory / 'corrected.csv'), str(tmp_path / 'clips'), '--fully-annotated']
    main(['fit', *sources, '--out', str(model_copy), '--overwrite', '--backbone', tiny_clip])
    assert sum(batch_sizes) == 2
    assert '| falling     | 5            | 4 ' in capsys.readouterr().out
    changes = mmvp.load(model_copy, trust=True).report['changes']
    assert list(changes) == ['_background', 'falling', 'sliding']
    assert changes['sliding']['clips'] == [5, 6]
    previous_top1, current_top1 = changes['sliding']['held_out_top1']
    assert current_top1 < previous_top1  # The mislabelled row lowers the out-of-fold accuracy.


@pytest.mark.parametrize('frames', [1, 5])
def test_video_shorter_than_a_window_is_scanned(model, tmp_path, frames):
    mmvp.video.write_video(tmp_path / 'short.mp4', np.zeros((frames, 48, 32, 3), np.uint8), 25)
    assert model.scan(tmp_path / 'short.mp4') == []


@pytest.mark.parametrize('options', [(0, None), (50, None), (np.nan, None), (None, -1)])
def test_invalid_threshold_or_min_duration_is_rejected(model, directory, options):
    with pytest.raises(InputError, match='must be'):
        model.scan(directory / 'test.mp4', *options)
