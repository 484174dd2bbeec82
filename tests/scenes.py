"""Synthetic clips whose action and background vary independently."""

import cv2
import numpy as np

from mmvp.video import write_video

# Each trajectory maps a time in [-1, 1] to the foreground's x, y and scale.
TRAJECTORIES = {
    'slide': lambda t: (45 * t, 0, 1),
    'fall': lambda t: (0, 30 * t, 1),
    'grow': lambda t: (0, 0, 1.6 + 0.8 * t),
    'circle': lambda t: (30 * np.cos(np.pi * t), 30 * np.sin(np.pi * t), 1),
}


def draw_clip(trajectory, scene, seed=0, reverse=False, colour=(240, 240, 240), frames=16):
    scene_rng, clip_rng = np.random.default_rng(scene), np.random.default_rng([scene, seed])
    background_colours = scene_rng.normal(0, 30, (6, 8, 3)) + scene_rng.uniform(70, 180, 3)
    texture = cv2.GaussianBlur(scene_rng.normal(0, 30, (120, 160)), (0, 0), 1.5)[..., None]
    background = cv2.resize(background_colours, (160, 120), interpolation=cv2.INTER_CUBIC) + texture
    (left, top), radius = clip_rng.uniform(-12, 12, 2), clip_rng.uniform(9, 15)
    clip = []
    for time in np.linspace(-1, 1, frames)[:: -1 if reverse else 1]:
        x, y, size = TRAJECTORIES[trajectory](time)
        centre = int(80 + left + x), int(60 + top + y)
        frame = cv2.circle(background.copy(), centre, int(radius * size), colour, -1)
        clip.append(np.clip(frame + clip_rng.normal(0, 2, frame.shape), 0, 255))
    return np.array(clip, np.uint8)


def write_class_directory(directory, clips):
    directory.mkdir(parents=True)
    for index, clip in enumerate(clips):
        write_video(directory / f'{index}.mp4', clip, 25)


def write_recording(video, labels, seed=0):
    """Write an 8 fps video with 4 s of idle frames around each 2 s action, and its annotations."""
    trajectories = {'falling': 'fall', 'sliding': 'slide', 'growing': 'grow'}
    rng = np.random.default_rng(seed)
    background = np.median(draw_clip('circle', scene=1), axis=0)

    def generate_idle_frames():
        return np.clip(background + rng.normal(0, 2, (32, *background.shape)), 0, 255).astype(
            np.uint8
        )

    frames, rows = [*generate_idle_frames()], ['video,start,end,label']
    for index, label in enumerate(labels):
        rows.append(f'{video.name},{len(frames) / 8},{len(frames) / 8 + 2},{label}')
        frames += [
            *draw_clip(trajectories[label], scene=1, seed=seed + index),
            *generate_idle_frames(),
        ]
    write_video(video, frames, 8)
    video.with_suffix('.csv').write_text('\n'.join(rows) + '\n')
