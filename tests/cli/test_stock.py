"""MMAction2's scripts and inference APIs with mmvp's configs."""

import mmengine
import pytest
import torch
from mmaction.apis import inference_recognizer, init_recognizer
from mmaction.apis.inferencers import ActionRecogInferencer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmvp.cli import openmmlab, stock
from mmvp.file_utils import get_config_path

HEAD_ONLY_OPTIONS = {'model.data_preprocessor.type': 'Prompter', 'train_cfg.max_epochs': 1}


def test_mmaction_tools_and_apis_give_same_scores(tiny_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny_config(HEAD_ONLY_OPTIONS, shots=1, views=(1, 1))
    assert 'randomness' not in mmengine.Config.fromfile(get_config_path('wm_tm/folder_8shot'))
    config.pop('randomness')
    config.dump('config.py')
    stock.main(['train', 'config.py', '--seed', '3', '--amp', '--no-validate'])
    assert torch.load('run/epoch_1.pth')['meta']['seed'] == 3

    output_flags = ['--dump', 'scores.pkl', '--show-dir', 'figures', '--interval', '3']
    stock.main(['test', 'config.py', 'run/epoch_1.pth', *output_flags])
    assert len(list(tmp_path.glob('figures/*.png'))) == 1
    samples = mmengine.load('scores.pkl')
    stock.main(['confusion_matrix', 'config.py', 'scores.pkl', '--out', 'matrix.pkl'])
    predicted_labels = torch.cat([sample['pred_label'] for sample in samples])
    assert mmengine.load('matrix.pkl').tolist() == torch.eye(3)[predicted_labels].tolist()

    video, scores = samples[0]['filename'], samples[0]['pred_score'].tolist()
    model = init_recognizer('config.py', 'run/epoch_1.pth', 'cpu')
    assert inference_recognizer(model, video).pred_score.tolist() == pytest.approx(scores, abs=1e-5)
    inferencer = ActionRecogInferencer('config.py', 'run/epoch_1.pth', input_format='dict')
    (result,) = inferencer(dict(filename=video, start_index=0))['predictions']
    assert result['pred_scores'] == pytest.approx(scores, abs=1e-5)

    pytest.importorskip('decord')
    (result,) = ActionRecogInferencer('config.py', 'run/epoch_1.pth')(video)['predictions']
    assert result['pred_scores'] == pytest.approx(scores, abs=1e-2)


def test_tensorboard_records_losses_and_metrics(tiny_config, tmp_path):
    tiny_config(HEAD_ONLY_OPTIONS, shots=1).dump(tmp_path / 'config.py')
    openmmlab.train_main([str(tmp_path / 'config.py'), '--tensorboard'])
    (log_directory,) = tmp_path.glob('run/*/vis_data')
    assert (log_directory / 'scalars.json').exists()
    assert {'loss', 'lr', 'acc/top1'} <= set(
        EventAccumulator(str(log_directory)).Reload().Tags()['scalars']
    )


def test_missing_tool_or_package_exits_with_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"^error: no scripts are named 'missing'"):
        stock.main(['missing'])
    (tmp_path / 'tool.py').write_text('import no_such_package')
    with pytest.raises(
        SystemExit, match=r'tool\.py requires no_such_package, which is not installed'
    ):
        stock.main([str(tmp_path / 'tool.py')])
