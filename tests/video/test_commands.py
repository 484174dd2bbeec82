"""Runs the commands on the edge-case videos and on invalid files, with the tiny CLIP."""

import json
import shutil

import pytest
from PIL import Image

import mmvp
from mmvp.cli.main import main
from mmvp.video import VideoReader
from mmvp.visualization.figures import render_image
from tests.video.test_images import save_frame
from tests.video.video_specs import VIDEOS, run_ffmpeg

VIDEO_NAMES = [*VIDEOS, '4k_portrait.mp4']


@pytest.fixture(scope='module')
def directory(video, tmp_path_factory):
    """A data set with one class, which contains every test video and an image directory."""
    root = tmp_path_factory.mktemp('formats')
    (root / 'Waving/frames').mkdir(parents=True)
    for name in VIDEO_NAMES:
        (root / 'Waving' / name).symlink_to(video(name))
    for index in range(5):
        save_frame(root / f'Waving/frames/{index}.jpg', index)
    return root


def test_check_accepts_all_formats(directory, capsys):
    main(['check', str(directory)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].replace(' ', '').startswith(f'|Waving|{len(VIDEO_NAMES) + 1}|')
    assert lines[-1] == 'No problems found.'


def test_predict_scores_match_between_file_and_array(fitted, directory, capsys):
    classifier, model_directory = fitted
    main(['predict', str(directory), '--model', str(model_directory), '--trust', '--json'])
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    scores = {line['video'].rpartition('/')[2]: line['scores'] for line in lines}
    assert scores.keys() == {*VIDEO_NAMES, 'frames'}
    for name in ['1_frame.mp4', 'edit_list.mp4', 'rotated_90.mp4', '4k_portrait.mp4', 'frames']:
        with VideoReader(directory / 'Waving' / name) as reader:
            frames = reader.read(range(len(reader)))
        assert scores[name] == pytest.approx(classifier.predict(frames).scores, abs=1e-3)


@pytest.fixture(scope='module')
def model(directory, clips, tiny_clip, tmp_path_factory):
    other_directory = tmp_path_factory.mktemp('other')
    (other_directory / 'Spinning').symlink_to(clips / 'train/Spinning')
    model_path = tmp_path_factory.mktemp('model') / 'model'
    options = ['--out', str(model_path), '--backbone', tiny_clip, '--preset', 'small']
    main(['fit', str(directory), str(other_directory), *options])
    return model_path


def test_fit_and_eval_use_all_formats(directory, model, fitted, capsys):
    results = mmvp.load(model, trust=True).predict_many(directory)
    assert [result.label for result in results] == ['Waving'] * (len(VIDEO_NAMES) + 1)
    main(['eval', str(directory), '--model', str(fitted[1]), '--trust', '--json'])
    assert json.loads(capsys.readouterr().out)['clips'] == len(VIDEO_NAMES) + 1


def test_scan_segment_covers_whole_video(directory, model):
    scanner = mmvp.load(model, trust=True)
    durations = {name: len(video.visible_indices) / video.fps for name, video in VIDEOS.items()}
    durations['variable_rate.mp4'] = 45 / 30 + 45 / 6
    for name, seconds in durations.items():
        segments = [
            (segment.label, segment.start, segment.end)
            for segment in scanner.scan(directory / 'Waving' / name, 1e-6, 0)
        ]
        assert segments == [('Waving', 0, pytest.approx(seconds, abs=0.2))], name


@pytest.mark.parametrize('name', [*VIDEO_NAMES, 'frames'])
def test_show_preserves_display_aspect_ratio(name, directory, fitted, tmp_path, monkeypatch):
    draw_calls = []
    monkeypatch.setattr(
        'mmvp.apis.show.render_image',
        lambda inspection: draw_calls.append(inspection) or render_image(inspection),
    )
    fitted[0].show(directory / 'Waving' / name, tmp_path / 'clip.png')
    with VideoReader(directory / 'Waving' / name) as reader:
        height, width, _ = reader.read([0])[0].shape
    sampled_frame = draw_calls[0].sampled.frames[0]
    assert sampled_frame.shape[0] / sampled_frame.shape[1] == pytest.approx(
        height / width, rel=0.02
    )
    assert Image.open(tmp_path / 'clip.png').format == 'PNG'


@pytest.mark.parametrize('command', ['check', 'fit', 'eval', 'predict', 'scan', 'show'])
def test_command_prints_one_error_per_invalid_file(command, video, fitted, clips, tmp_path, capsys):
    invalid_directory = shutil.copytree(clips / 'test', tmp_path / 'clips') / 'Waving'
    (invalid_directory / 'empty.mp4').touch()
    (invalid_directory / 'text.mp4').write_text('no video')
    (invalid_directory / 'cut.mkv').write_bytes(video('h264.mkv').read_bytes()[:-2000])
    run_ffmpeg('-f', 'lavfi', '-i', 'sine=duration=1', invalid_directory / 'sound.mp4')
    expected_messages = {
        'cut.mkv': 'truncated',
        'empty.mp4': 'the file is empty',
        'sound.mp4': 'no video stream',
        'text.mp4': 'not a video',
    }
    model_flags = ['--model', fitted[1], '--trust']
    arguments_by_command = {
        'check': [[invalid_directory.parent]],
        'fit': [[invalid_directory.parent, '--out', tmp_path / 'out']],
        'eval': [[invalid_directory.parent, *model_flags]],
        'predict': [[invalid_directory, *model_flags]],
        'scan': [
            [invalid_directory / name, *model_flags, '--out', tmp_path / 'out.vtt']
            for name in expected_messages
        ],
        'show': [
            [invalid_directory / name, *model_flags, '--out', tmp_path / 'out.png']
            for name in expected_messages
        ],
    }
    output = ''
    for arguments in arguments_by_command[command]:
        with pytest.raises(SystemExit) as exit_info:
            main([command, *map(str, arguments)])
        assert exit_info.value.code
        output += f'{exit_info.value.code}\n{capsys.readouterr().err}\n'
    errors = [line.partition('error: ')[2] for line in output.splitlines() if 'error: ' in line]
    for error, (name, message) in zip(errors, expected_messages.items(), strict=True):
        assert error.startswith(f'{invalid_directory / name}: {message}')
    assert not list(tmp_path.glob('out*'))
