"""Trains watermark and trademark prompts on synthetic clips, with the pretrained CLIP ViT-B/32."""

from pathlib import Path

from mmvp.cli.common import report_input_errors
from mmvp.datasets.synthetic import ACTIONS, write_synthetic_clips
from mmvp.engine.checkpoints import get_final_checkpoint_path
from mmvp.engine.config import disable_validation, load_config
from mmvp.engine.runner import evaluate_model, train_model
from mmvp.file_utils import get_config_path

WORK_DIR = Path('work_dirs/demo')
SHOTS, TEST_CLIPS_PER_CLASS = 4, 6


@report_input_errors()
def main() -> None:
    write_synthetic_clips(WORK_DIR / 'clips', train=SHOTS, test=TEST_CLIPS_PER_CLASS)
    zero_shot_config, prompted_config = (
        load_config(
            get_config_path(name),
            data_root=WORK_DIR / 'clips',
            shots=SHOTS,
            views=(1, 1),
            options=dict(work_dir=str(WORK_DIR / name), log_level='WARNING'),
        )
        for name in ('zero_shot/folder', 'wm_tm/folder_8shot')
    )
    print('Testing zero-shot CLIP...', flush=True)
    zero_shot_metrics = evaluate_model(zero_shot_config)
    print(f'Training on {SHOTS} clips per class (one to two minutes on a CPU)...', flush=True)
    checkpoint = get_final_checkpoint_path(train_model(disable_validation(prompted_config)))
    trained_metrics = evaluate_model(prompted_config, checkpoint)
    print(
        f'\n{len(ACTIONS) * TEST_CLIPS_PER_CLASS} synthetic test clips of {len(ACTIONS)} classes '
        '(a smoke test on rendered shapes, not a benchmark)\n'
        f'  top-1 before training: {zero_shot_metrics["acc/top1"]:.1%}\n'
        f'  top-1 after training:  {trained_metrics["acc/top1"]:.1%}\n'
        f'  watermark PSNR:        {trained_metrics["prompt/psnr"]:.1f} dB\n'
        f'  checkpoint:            {checkpoint}'
    )


if __name__ == '__main__':
    main()
