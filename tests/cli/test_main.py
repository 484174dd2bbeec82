import json
import shutil

import pytest

from mmvp.cli.main import main
from tests.helpers import run_program

CONSOLE_SCRIPT = 'from mmvp.cli.main import run_console_script; run_console_script()'


def test_fit_prints_only_its_result(clips, tiny_clip, tmp_path):
    flags = [
        '--out',
        tmp_path / 'model',
        '--backbone',
        tiny_clip,
        '--shots',
        1,
        '--preset',
        'small',
    ]
    result = run_program('-c', CONSOLE_SCRIPT, 'fit', clips, *flags)
    assert result.stdout.splitlines() == [
        f'Saved {tmp_path / "model"}: 3 classes from 3 clips.',
        'Cannot estimate top-1 on new scenes: too many classes have only one scene.',
        'Add clips from a second scene to these classes: Bouncing, Spinning, Waving',
    ]
    assert result.stderr == ''
    assert sorted(path.name for path in tmp_path.rglob('*')) == [
        'model',
        'model.json',
        'model.safetensors',
    ]


def test_eval_agrees_with_predict(fitted, clips, capsys):
    flags = [str(clips / 'test'), '--model', str(fitted[1]), '--trust', '--json']
    main(['predict', *flags])
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert list(lines[0]) == ['video', 'label', 'scores']
    correct_count = sum(f'/{line["label"]}/' in line['video'] for line in lines)
    main(['eval', *flags])
    assert json.loads(capsys.readouterr().out) == pytest.approx(
        dict(top1=100 * correct_count / 3, top5=100, clips=3)
    )


def test_zero_shot_predict_continues_after_missing_file(shared_data, tmp_path, capsys):
    video = sorted((shared_data / 'ucf14/test/Surfing').iterdir())[0]
    labels = 'playing drums, "surfing, on a wave",push ups'
    with pytest.raises(SystemExit, match=r'^1$'):
        main(['predict', str(tmp_path / 'missing.mp4'), str(video), '--labels', labels])
    output = capsys.readouterr()
    assert output.out.startswith(f'{video}: surfing, on a wave ')
    assert 'missing.mp4' in output.err


def test_eval_without_model_uses_class_names(clips, tiny_clip, capsys):
    main(['eval', str(clips), '--backbone', tiny_clip])
    assert capsys.readouterr().out.endswith('top-5 100.0%, 3 clips\n')


def test_check_counts_clips_and_detects_duplicate_in_test_set(clips, tmp_path, capsys):
    main(['check', str(clips)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].replace(' ', '') == '|Bouncing|3|1|1.6s|1.6s|1.6s|'
    assert lines[-1] == 'No problems found.'
    root = shutil.copytree(clips, tmp_path / 'clips')
    shutil.copy(root / 'train/Waving/train_1.mp4', root / 'test/Waving/again.mp4')
    with pytest.raises(SystemExit, match=r'train_1\.mp4 and .*again\.mp4 .* in train and test'):
        main(['check', str(root)])


def test_unencodable_class_name_is_escaped(clips, tmp_path):
    (tmp_path / '跳').symlink_to(clips / 'train/Waving')
    result = run_program(
        '-c', 'from mmvp.cli.main import main; main()', 'check', tmp_path, PYTHONIOENCODING='cp1252'
    )
    assert r'\u8df3' in result.stdout


@pytest.mark.parametrize(
    ('command', 'name'),
    [
        ('eval {test} --report', 'index.html'),
        ('show {video} --out', 'photo.png'),
        ('show {video} --out', 'clip.mp4'),
        ('scan {video} --out', 'corrected.csv'),
        ('export --out', 'model.onnx'),
    ],
)
def test_existing_output_is_replaced_only_with_overwrite(command, name, fitted, clips, tmp_path):
    content = b'start,end,label,score\n1,2,corrected,1\n'
    (tmp_path / name).write_bytes(content)
    paths = dict(test=clips / 'test', video=clips / 'test/Waving/test_0.mp4')
    arguments = [argument.format(**paths) for argument in command.split()]
    options = ['--model', str(fitted[1]), '--trust']
    for path in (tmp_path / name, tmp_path / 'new/..' / name):
        with pytest.raises(SystemExit, match='already exists; pass --overwrite'):
            main([*arguments, str(path), *options])
    assert (tmp_path / name).read_bytes() == content
    main([*arguments, str(tmp_path / name), *options, '--overwrite'])
    assert (tmp_path / name).read_bytes() != content


def test_console_script_keeps_exit_status_and_buffered_output(clips, tmp_path):
    result = run_program('-c', CONSOLE_SCRIPT, 'check', clips, PYTHONUNBUFFERED='')
    assert result.stdout.endswith('No problems found.\n')
    result = run_program('-c', CONSOLE_SCRIPT, 'check', tmp_path, check=False)
    assert (result.returncode, result.stderr[:7]) == (1, 'error: ')
