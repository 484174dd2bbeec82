"""`mmvp show`: visualises a model's input and prediction for one clip."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image

from mmvp import PathLike
from mmvp.datasets.transforms import build_transform
from mmvp.errors import InputError
from mmvp.file_utils import atomic_path, check_output_path
from mmvp.inference.predictor import Predictor, Video, build_source_info
from mmvp.models import CLIPRecognizer, Features
from mmvp.models.backend import TorchBackend
from mmvp.models.heads import RidgeFusionHead
from mmvp.transforms.decoding import VideoReaderInit
from mmvp.transforms.spec import NamedArrays
from mmvp.video import write_video
from mmvp.visualization.figures import render_image, render_video
from mmvp.visualization.inspection import inspect_clip
from mmvp.visualization.tracing import trace_pipeline


def write_visualization(
    model: Predictor, recognizer: CLIPRecognizer, video: Video, out: PathLike, overwrite: bool
) -> None:
    """Write a .png or .mp4 file. The input clip is never replaced, even with `overwrite`."""
    data_info, name = build_source_info(video), 'Frames in memory'
    if 'filename' in data_info:
        source, target = Path(data_info['filename']), Path(out).expanduser().resolve()
        name = source.absolute().name
        for path, role in ((target, 'the input clip'), (target.parent, "in the clip's frames")):
            if source.exists() and path.exists() and path.samefile(source):
                raise InputError(f'{out} is {role}: use another output path')
    output_path = check_output_path(out, ('.png', '.mp4'), overwrite)
    (features,) = model.extract_features([video])
    scores = dict(zip(model.classes, model.compute_scores(features).tolist(), strict=True))
    sample, frames = trace_pipeline(map(build_transform, model.pipeline.spec.configs), data_info)
    inspection = inspect_clip(recognizer, sample, frames, name, scores)._replace(
        margins=compute_margins(recognizer, features), is_rejected=model.is_rejected(features)
    )
    with atomic_path(output_path) as partial_path:
        if output_path.suffix.lower() == '.png':
            Image.fromarray(render_image(inspection)).save(partial_path, 'PNG')
            return
        with VideoReaderInit()(data_info)['video_reader'] as reader, TemporaryDirectory() as name:
            # The writer selects the container by the suffix, which `partial_path` lacks.
            write_video(Path(name, 'clip.mp4'), *render_video(inspection, reader))
            shutil.copyfile(Path(name, 'clip.mp4'), partial_path)


@torch.no_grad()
def compute_margins(recognizer: CLIPRecognizer, features: NamedArrays) -> dict[str, float] | None:
    """Split the logit margin between the top two classes by feature, if the head is additive."""
    if not isinstance(recognizer.cls_head, RidgeFusionHead):
        return None
    batch = recognizer.prepare_head_input(Features(**TorchBackend(recognizer).to_tensors(features)))
    terms = recognizer.cls_head.decompose_logits(batch, recognizer.get_text_embeddings())
    first, second = torch.stack(list(terms.values())).sum(dim=(0, 1)).topk(2).indices
    return {name: (term[:, first] - term[:, second]).mean().item() for name, term in terms.items()}
