import errno
from pathlib import Path

import pytest
import torch
from mmaction.apis import inference_recognizer, init_recognizer

from mmvp.cli.common import report_input_errors
from mmvp.engine.checkpoints import read_checkpoint
from mmvp.engine.runner import build_runner, evaluate_model, train_model
from mmvp.errors import CheckpointError
from tests import plugins  # noqa: F401


def test_mmaction_inference_loads_checkpoint_with_external_prompter(tiny_config, clips, tmp_path):
    config = tiny_config({'model.data_preprocessor.type': 'GainPrompter'})
    trained_model = train_model(config).model.eval()
    trained_model.cfg = config
    assert (trained_model.data_preprocessor.gain != 1).all()
    loaded_model = init_recognizer(config, str(tmp_path / 'run/epoch_2.pth'), device='cpu')
    assert loaded_model.classes == ('Bouncing', 'Spinning', 'Waving')
    video = str(clips / 'test/Waving/test_0.mp4')
    scores = [
        inference_recognizer(model, video).pred_score for model in (loaded_model, trained_model)
    ]
    torch.testing.assert_close(*scores, atol=0, rtol=0)


def test_failed_save_keeps_last_checkpoint_resumable(tiny_config, tmp_path, monkeypatch):
    train_model(tiny_config({'train_cfg.max_epochs': 1}))

    def raise_disk_full(checkpoint, path, **options):
        Path(path).write_bytes(b'half')
        raise OSError(errno.ENOSPC, 'No space left on device')

    resume_options = {'resume': True, 'train_cfg.max_epochs': 4}
    message = r"^error: .*No space left on device: '.*epoch_2\.pth'$"
    with (
        monkeypatch.context() as patch,
        pytest.raises(SystemExit, match=message),
        report_input_errors(),
    ):
        patch.setattr('mmengine.runner.runner.save_checkpoint', raise_disk_full)
        train_model(tiny_config(resume_options))
    assert [path.name for path in (tmp_path / 'run').glob('*epoch*')] == ['epoch_1.pth']
    (tmp_path / 'run/.epoch_2.pth.0123abcd.partial').write_bytes(b'left by a killed process')
    assert train_model(tiny_config(resume_options)).epoch == 4
    file_names = sorted(path.name for path in (tmp_path / 'run').glob('*epoch*'))
    assert file_names == ['epoch_3.pth', 'epoch_4.pth']


def test_new_run_archives_previous_run(tiny_config, tmp_path):
    train_model(tiny_config())
    previous_files = {
        name: (tmp_path / 'run' / name).read_bytes() for name in ('epoch_2.pth', 'shots.txt')
    }
    train_model(tiny_config(shots=1))
    (archive_directory,) = (tmp_path / 'run').glob('before_*')
    assert {
        name: (archive_directory / name).read_bytes() for name in previous_files
    } == previous_files


def test_resume_with_different_seed_or_clips_raises(tiny_config):
    train_model(tiny_config({'train_cfg.max_epochs': 1}))
    with pytest.raises(CheckpointError, match='--seed 0'):
        train_model(tiny_config({'resume': True}, seed=1))
    with pytest.raises(CheckpointError, match='training clips'):
        train_model(tiny_config({'resume': True}, shots=1))


def test_resume_executes_no_code_from_checkpoint(tiny_config, tmp_path):
    train_model(tiny_config({'train_cfg.max_epochs': 1}))
    path, marker_path = tmp_path / 'run/epoch_1.pth', tmp_path / 'ran'
    checkpoint = torch.load(path)
    checkpoint['meta']['config'] = f'open({str(marker_path)!r}, "w").close()'
    torch.save(checkpoint, path)
    assert train_model(tiny_config({'resume': True})).epoch == 2
    assert not marker_path.exists()


def test_corrupt_or_missing_checkpoint_error_names_path(tiny_config, tmp_path):
    with pytest.raises(CheckpointError, match=r'truncated\.pth: no such'):
        evaluate_model(tiny_config(), tmp_path / 'truncated.pth')
    (tmp_path / 'truncated.pth').write_bytes(b'PK\x03\x04')
    with pytest.raises(CheckpointError, match=r'truncated\.pth: corrupt'):
        evaluate_model(tiny_config(), tmp_path / 'truncated.pth')


def test_checksum_or_model_mismatch_error_names_path(tiny_config, tmp_path):
    runner = build_runner(tiny_config())
    path, state = tmp_path / 'saved.pth', runner.model.state_dict()
    torch.save(dict(state_dict=state), path)
    other_config = tiny_config({'model.cls_head.type': 'MeanPoolingHead'})
    with pytest.raises(
        CheckpointError, match=r"^\S*saved\.pth: .*type is 'TrademarkSummarizer'.*$"
    ):
        evaluate_model(other_config, path)
    content = bytearray(path.read_bytes())
    content[content.index(state['cls_head.trademark'].numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(CheckpointError, match=r'saved\.pth: corrupt'):
        read_checkpoint(path)
