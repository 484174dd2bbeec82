import shutil

import cv2
import numpy as np
import pytest
from mmaction.registry import DATASETS

from mmvp.datasets.dataset import FewShotDataset
from mmvp.engine.config import load_config
from mmvp.errors import InputError
from mmvp.file_utils import get_config_path
from mmvp.video import write_video


def make_gray_frames(levels):
    return [np.full((48, 64, 3), level, np.uint8) for level in levels]


@pytest.mark.parametrize('layout', ['videos', 'rawframes'])
def test_dataset_reads_ucf101_from_default_root(layout, tmp_path, monkeypatch):
    annotation_directory = tmp_path / 'data/ucf101/annotations'
    annotation_directory.mkdir(parents=True)
    (annotation_directory / 'classInd.txt').write_text('1 Archery\n2 Biking\n')
    (annotation_directory / 'trainlist01.txt').write_text('Biking/v_Biking_g08_c01.avi 2\n')
    clip = annotation_directory.parent / layout / 'Biking/v_Biking_g08_c01'
    clip.parent.mkdir(parents=True)
    if layout == 'videos':
        write_video(clip.with_suffix('.avi'), make_gray_frames([100] * 8), 25)
    else:
        clip.mkdir()
        for frame_number, frame in enumerate(make_gray_frames([100] * 8), 1):
            cv2.imwrite(str(clip / f'img_{frame_number:05d}.jpg'), frame)
    monkeypatch.chdir(tmp_path)
    config = load_config(get_config_path('wm_tm/ucf101_8shot'))
    (sample,) = DATASETS.build(config.train_dataloader.dataset)
    assert sample['data_samples'].gt_label == 1
    assert sample['inputs'].float().mean() == pytest.approx(100, abs=2)


def test_dataset_decodes_span_and_requires_video_reader_init(tmp_path):
    (tmp_path / 'EPIC_100_verb_classes.csv').write_text('id,key\n0,take\n')
    (tmp_path / 'EPIC_100_validation.csv').write_text(
        'narration_id,participant_id,video_id,start_timestamp,stop_timestamp,verb_class\n'
        'P01_01_0,P01,P01_01,00:00:02.00,00:00:03.00,0\n'
    )
    (tmp_path / 'P01/videos').mkdir(parents=True)
    write_video(
        tmp_path / 'P01/videos/P01_01.MP4', make_gray_frames([0] * 20 + [200] * 10 + [0] * 20), 10
    )
    config = load_config(get_config_path('zero_shot/ek100_verb'), data_root=tmp_path)
    dataset = config.test_dataloader.dataset
    assert DATASETS.build(dataset)[0]['inputs'].min() > 190
    dataset.pipeline[0] = dict(type='DecordInit')
    with pytest.raises(InputError, match='time spans'):
        DATASETS.build(dataset)


def test_dataset_uses_and_logs_classes_smaller_than_shots(clips, monkeypatch):
    log_messages = []
    monkeypatch.setattr(
        'mmvp.datasets.dataset.print_log', lambda text, logger: log_messages.append(text)
    )
    assert len(FewShotDataset('folder', clips, shots=5)) == 9
    assert 'fewer than 5' in log_messages[0] and 'Waving (3)' in log_messages[0]


def test_dataset_reports_missing_clip(tmp_path):
    (tmp_path / 'train.txt').write_text('gone.mp4 wave\n')
    with pytest.raises(InputError, match=r'do not exist.*gone\.mp4'):
        FewShotDataset('list', tmp_path)


def test_use_classes_relabels_against_superset(clips, tmp_path):
    shutil.copytree(clips / 'test/Waving', tmp_path / 'test/waving')
    dataset = FewShotDataset('folder', tmp_path, test_mode=True)
    dataset.use_classes(('Bouncing', 'Spinning', 'Waving'))
    assert dataset[0]['label'] == 2
    with pytest.raises(InputError, match='unknown classes'):
        dataset.use_classes(('Bouncing',))
