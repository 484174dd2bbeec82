"""Seeded inputs and the results that `expected.json` stores for them.

The weights and scores are those of commit cb9fcbd. Scores are log-probabilities, which do not
saturate. Videos are lossless, so that no encoder version affects a result.
"""

import av
import numpy as np
import torch

import mmvp
from mmvp.plugin import Features, models
from tests.scenes import draw_clip

TRAJECTORIES = {'falling': 'fall', 'sliding': 'slide', 'growing': 'grow'}


def write_lossless_video(path, frames, fps=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, 'w') as container:
        stream = container.add_stream('ffv1', fps, pix_fmt='bgr0', width=160, height=120)
        for frame in [*(av.VideoFrame.from_ndarray(frame, 'rgb24') for frame in frames), None]:
            container.mux(stream.encode(frame))
    return path


def write_lossless_recording(path, labels, seed):
    """Write 2 s of each action between 3 s of idle video, and return the annotation table."""
    background = np.median(draw_clip('circle', scene=1), axis=0)
    noise = np.random.default_rng(seed).normal(0, 2, (len(labels) + 1, 24, *background.shape))
    idle_clips = np.clip(background + noise, 0, 255).astype(np.uint8)
    frames, rows = [*idle_clips[0]], ['video,start,end,label']
    for index, label in enumerate(labels):
        rows.append(f'{path.name},{len(frames) / 8},{len(frames) / 8 + 2},{label}')
        frames += [*draw_clip(TRAJECTORIES[label], 1, seed + index), *idle_clips[index + 1]]
    write_lossless_video(path, frames)
    path.with_suffix('.csv').write_text('\n'.join(rows))
    return path.with_suffix('.csv')


def compute_log_scores(model):
    clips = [draw_clip(name, scene=9, seed=5) for name in ('circle', 'grow', 'fall')]
    clips.append(draw_clip('slide', scene=8, reverse=True) // 6)  # Underexposed.
    scores = [model.predict(clip).scores for clip in clips]
    return np.log(
        [[clip_scores[name] for name in model.classes] for clip_scores in scores]
    ).tolist()


def compute_segments(model, directory):
    write_lossless_recording(directory / 'scanned.mkv', ['sliding', 'falling'], seed=100)
    segments = model.scan(directory / 'scanned.mkv')
    return {
        'segment_times': [[segment.start, segment.end] for segment in segments],
        'segment_labels': [model.classes.index(segment.label) for segment in segments],
        'segment_scores': [segment.score for segment in segments],
    }


def summarize_head(head):
    """Reduce the weight matrix by a fixed random projection, to store fewer values."""
    state = {name: value.double().numpy() for name, value in head.state_dict().items()}
    state['weight'] = state['weight'] @ np.random.default_rng(0).normal(
        size=(state['weight'].shape[1], 8)
    )
    return {name: value.tolist() for name, value in state.items()}


def fit_head_on_random_features():
    """Fit overlapping classes of unequal sizes, one of which has a single scene."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), [9, 6, 7, 3])
    scenes = np.where(labels == 3, 0, np.arange(len(labels)) // 2)

    def sample_features(centres, *shape):
        return torch.tensor(centres + rng.normal(size=(len(labels), *shape))).float()

    text_embeddings = rng.normal(size=(4, 32))
    features = Features(
        frames=sample_features(0.1 * text_embeddings[labels, None], 8, 32),
        motion=sample_features(0.3 * rng.normal(size=(4, 138))[labels], 138),
        background=torch.tensor(rng.random((13, 144))[scenes]).float(),
    )
    head = models.heads.CueFusionHead(dim=32)
    head.set_num_classes(4)
    head.fit(features, torch.tensor(labels), torch.tensor(text_embeddings).float())
    return summarize_head(head)


def fit_clips(directory):
    for label_index, (label, trajectory) in enumerate(TRAJECTORIES.items()):
        for index in range(3):
            frames = draw_clip(trajectory, scene=index + label_index, seed=index)
            write_lossless_video(directory / 'clips' / label / f'{index}.mkv', frames)
    model = mmvp.fit(directory / 'clips', preset='small')
    return summarize_head(model.recognizer.cls_head) | {'log_scores': compute_log_scores(model)}


def fit_recording(directory):
    table = write_lossless_recording(directory / 'train.mkv', ['falling', 'sliding'] * 2, seed=0)
    model = mmvp.fit(table, fully_annotated=True)
    return summarize_head(model.recognizer.cls_head) | compute_segments(model, directory)


def run_released_model(path, directory):
    model = mmvp.load(path)
    segments = {} if model.detector is None else compute_segments(model, directory)
    return {'log_scores': compute_log_scores(model)} | segments
