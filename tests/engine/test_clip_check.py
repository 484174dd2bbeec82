import shutil

import pytest

from mmvp.engine import clip_check
from mmvp.engine.config import disable_validation
from mmvp.engine.runner import build_runner, evaluate_model
from mmvp.errors import InputError
from tests.annotations.files import remux_video


@pytest.fixture
def root(clips, tmp_path):
    return shutil.copytree(clips, tmp_path / 'clips')


def collect_error_lines(function, config):
    with pytest.raises(InputError) as exception_info:
        function(config)
    return str(exception_info.value).splitlines()


def build_train_loop(config):
    return build_runner(config).train_loop


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_training_lists_each_clip_error_once(tiny_config, root):
    truncate_file(root / 'train/Bouncing/train_1.mp4')
    (root / 'train/Spinning/empty.mp4').touch()
    (root / 'test/Waving/text.mp4').write_text('not a video')
    shutil.copy(root / 'train/Spinning/train_0.mp4', root / 'train/Waving/copy.mp4')
    remux_video(root / 'train/Waving/train_2.mp4', root / 'test/Waving/leak.mkv')
    lines = collect_error_lines(build_train_loop, tiny_config(data_root=root, shots=9))
    names = ['Bouncing/train_1.mp4', 'empty.mp4', 'text.mp4', 'copy.mp4', 'leak.mkv']
    assert [name in line for name, line in zip(names, lines, strict=True)] == [True] * 5
    assert lines[3].endswith('in two classes') and lines[4].endswith('in train and test')


def test_training_opens_only_selected_clips_once(tiny_config, monkeypatch):
    opened_paths, reader_class = [], clip_check.VideoReader
    monkeypatch.setattr(
        clip_check, 'VideoReader', lambda *args: opened_paths.append(args[0]) or reader_class(*args)
    )
    monkeypatch.setattr('hashlib.file_digest', None)
    shot_paths = [clip.path for clip in build_train_loop(tiny_config(shots=1)).dataset.clips]
    assert opened_paths[:3] == shot_paths
    assert [path.name for path in opened_paths[3:]] == ['test_0.mp4'] * 3


def test_official_split_keeps_and_logs_duplicates(tiny_config, clips, tmp_path, capsys):
    root = tmp_path / 'ucf'
    annotation_directory = root / 'ucfTrainTestlist'
    annotation_directory.mkdir(parents=True)
    (annotation_directory / 'classInd.txt').write_text('1 Waving\n2 Spinning\n')
    for subset, group_index in (('train', 8), ('test', 1)):
        names = [f'{name}/v_{name}_g0{group_index}_c01.avi' for name in ('Waving', 'Spinning')]
        (annotation_directory / f'{subset}list01.txt').write_text('\n'.join(names))
        for name in names:
            path = root / 'UCF-101' / name
            path.parent.mkdir(parents=True, exist_ok=True)
            source = 'train' if path.parent.name == 'Waving' else subset
            shutil.copy(clips / source / path.parent.name / f'{source}_0.mp4', path)
    assert (
        len(build_train_loop(tiny_config(name='wm_tm/ucf101_8shot', data_root=root)).dataset) == 2
    )
    (line,) = (line for line in capsys.readouterr().out.splitlines() if 'same video' in line)
    assert 'v_Waving_g08_c01.avi and ' in line and 'v_Waving_g01_c01.avi are' in line


def test_unreadable_test_clips_fail_only_evaluation(tiny_config, root, capsys):
    for name in ('Bouncing', 'Waving'):
        truncate_file(root / 'test' / name / 'test_0.mp4')
    build_train_loop(disable_validation(tiny_config(data_root=root)))
    assert '2 test clips cannot be read' in capsys.readouterr().out
    options = {'model.data_preprocessor.type': 'Prompter', 'model.cls_head.type': 'MeanPoolingHead'}
    first_error, second_error = collect_error_lines(
        evaluate_model, tiny_config(options, data_root=root)
    )
    assert 'Bouncing/test_0.mp4' in first_error and 'Waving/test_0.mp4' in second_error


def test_evaluation_rejects_drop_last(tiny_config):
    options = {'model.data_preprocessor.type': 'Prompter', 'model.cls_head.type': 'MeanPoolingHead'}
    options |= {'test_dataloader.batch_size': 2, 'test_dataloader.drop_last': True}
    (line,) = collect_error_lines(evaluate_model, tiny_config(options))
    assert 'only 2 of 3 clips' in line
