import json
import pickle
import shutil

import pytest
import torch
from mmaction.apis import inference_recognizer, init_recognizer

from mmvp.cli import openmmlab
from mmvp.cli.main import main
from mmvp.engine.config import load_config
from mmvp.engine.runner import evaluate_model
from mmvp.file_utils import get_config_path
from tests.helpers import run_program

CONFIG = 'configs/wm_tm/folder_8shot.py'
ZERO_SHOT_OPTIONS = {
    'model.data_preprocessor.type': 'Prompter',
    'model.cls_head.type': 'MeanPoolingHead',
}


def test_tools_train_and_test_pretrained_clip_on_real_videos(shared_data, tmp_path):
    for subset in ('train', 'test'):
        for name in ('Biking', 'Drumming'):
            (tmp_path / subset / name).mkdir(parents=True)
            for clip in sorted((shared_data / 'ucf14' / subset / name).iterdir())[:2]:
                (tmp_path / subset / name / clip.name).symlink_to(clip)
    work_dir = tmp_path / 'work'
    flags = ['--data-root', tmp_path, '--work-dir', work_dir, '--shots', 1]
    schedule_flags = ['--cfg-options', 'train_cfg.max_epochs=1', 'train_cfg.warm_start.steps=5']
    run_program('tools/train.py', CONFIG, *flags, '--no-validate', '--amp', *schedule_flags)

    path = work_dir / 'epoch_1.pth'
    assert path.stat().st_size <= 12 * 1_091_304 + 2e6
    meta = torch.load(path, weights_only=True)['meta']
    assert meta['format_version'] == 1
    assert meta['dataset_meta']['classes'] == ('Biking', 'Drumming')
    assert 'TrademarkSummarizer' in meta['cfg']

    output_flags = [
        '--dump',
        work_dir / 'scores.pkl',
        '--show-dir',
        work_dir / 'figures',
        '--interval',
        '2',
    ]
    openmmlab.test_main([CONFIG, str(path), *map(str, flags + output_flags)])
    (metrics,) = (
        json.loads(file.read_text())
        for file in work_dir.glob('*/2*.json')
        if file.parent.name == file.stem
    )
    assert metrics['acc/top1'] == 1
    assert 40 < metrics['prompt/psnr'] < 80
    assert len(list((work_dir / 'figures').glob('*.png'))) == 2
    dumped_sample = pickle.loads((work_dir / 'scores.pkl').read_bytes())[0]
    result = inference_recognizer(
        init_recognizer(CONFIG, str(path), 'cpu'), dumped_sample['filename']
    )
    torch.testing.assert_close(result.pred_score, dumped_sample['pred_score'])


def test_zero_shot_accuracy_with_paper_preprocessing(shared_data, tmp_path):
    config = load_config(
        get_config_path('zero_shot/folder'), data_root=shared_data / 'ucf14', views=(1, 1)
    )
    config.work_dir = str(tmp_path)
    assert 100 * evaluate_model(config)['acc/top1'] == pytest.approx(80.3, abs=2)


def test_input_errors_exit_with_one_line(tiny_config, clips, tmp_path):
    root = shutil.copytree(clips, tmp_path / 'clips')
    (root / 'train/Waving/broken.mp4').write_text('not a video')
    config = str(tmp_path / 'config.py')
    tiny_config({'train_dataloader.num_workers': 1}, shots=4).dump(config)
    for tool, arguments, message in [
        (openmmlab.train_main, [config, '--data-root', str(root)], r'broken\.mp4'),
        (openmmlab.train_main, ['configs/zero_shot/folder.py'], 'has no train_cfg'),
        (openmmlab.train_main, ['nowhere.py'], 'no such config'),
        (openmmlab.test_main, [config], 'specify a checkpoint'),
    ]:
        with pytest.raises(SystemExit, match=f'^error: [^\n]*{message}[^\n]*$'):
            tool(arguments)


def test_slurm_script_forwards_arguments(tmp_path):
    (tmp_path / 'srun').write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / 'srun').chmod(0o755)
    arguments = ['gpu', 'my job', 'a b.py', '--shots', '4']
    process = run_program(
        'tools/slurm_train.sh', *arguments, PATH=f'{tmp_path}:/usr/bin:/bin', GPUS='4'
    )
    srun_arguments = process.stdout.splitlines()
    assert srun_arguments[:8] == [
        '--partition',
        'gpu',
        '--job-name',
        'my job',
        '--gres',
        'gpu:4',
        '--ntasks',
        '4',
    ]
    assert srun_arguments[-6:] == [
        'tools/train.py',
        'a b.py',
        '--shots',
        '4',
        '--launcher',
        'slurm',
    ]


def test_downloaded_weights_load_without_network(capsys, monkeypatch):
    main(['download', 'configs/ev_clip/folder_8shot.py'])
    names = capsys.readouterr().out.splitlines()
    assert sorted(name.split()[0] for name in names) == ['TIMMBackbone', 'ViT-B-32-quickgelu']

    from huggingface_hub import close_session

    close_session()  # A pooled connection would skip the DNS lookup.
    dns_lookups = []
    monkeypatch.setattr('socket.getaddrinfo', lambda *args, **_: dns_lookups.append(args) or [])
    main(['download', 'configs/ev_clip/folder_8shot.py'])
    assert capsys.readouterr().out.splitlines() == names
    assert not dns_lookups


@pytest.mark.parametrize(
    ('flag', 'value', 'output'),
    [('--dump', 'scores.pkl', 'scores.pkl'), ('--show-dir', '.', '00000_test_0.png')],
)
def test_test_tool_replaces_output_only_with_overwrite(flag, value, output, tiny_config, tmp_path):
    tiny_config(ZERO_SHOT_OPTIONS, views=(1, 1)).dump(tmp_path / 'config.py')
    (tmp_path / output).write_bytes(b'existing')
    arguments = [str(tmp_path / 'config.py'), flag, str(tmp_path / value), '--interval', '3']
    with pytest.raises(SystemExit, match=f'{output} already exists.*--overwrite'):
        openmmlab.test_main(arguments)
    assert not (tmp_path / 'run').exists()
    assert (tmp_path / output).read_bytes() == b'existing'
    openmmlab.test_main([*arguments, '--overwrite'])
    assert (tmp_path / output).read_bytes() != b'existing'
