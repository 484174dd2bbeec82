from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmvp.annotations.formats.names import make_unique_clip_names
from mmvp.annotations.types import Annotations, Clip
from mmvp.datasets.formats import read_annotations
from mmvp.datasets.shots import draw_shots, select_shots, write_shots
from mmvp.errors import InputError
from tests.annotations.files import touch_files, write_file

CLASSES = ('Jump', 'Run', 'Walk')
deterministic_settings = settings(derandomize=True, database=None, deadline=None)
labels_by_name = st.dictionaries(st.text(min_size=1), st.integers(0, 2), min_size=1, max_size=30)


def make_annotations(labels):
    return Annotations(CLASSES, tuple(Clip(name, Path(name), n) for name, n in labels.items()))


def make_annotations_from_names(*names):
    return make_annotations({name: CLASSES.index(name.partition('/')[0]) for name in names})


def select_names(tmp_path, annotations, text):
    return [
        clip.name for clip in select_shots(annotations, write_file(tmp_path / 'shots.txt', text))
    ]


def test_draw_shots_matches_pinned_order():
    """Clips are sorted by the SHA-256 of `seed:name`, e.g. `printf 0:Run/3 | sha256sum`."""
    annotations = make_annotations_from_names(*(f'Run/{index}' for index in range(10)))
    assert [clip.name for clip in draw_shots(annotations, 3, seed=0)] == ['Run/4', 'Run/2', 'Run/8']


@deterministic_settings
@given(labels_by_name, st.integers(1, 12), st.integers(), st.randoms())
def test_draw_shots_is_balanced_order_independent_and_nested(labels, shots, seed, rng):
    sampled_clips = draw_shots(make_annotations(labels), shots, seed)
    class_sizes = Counter(labels.values())
    assert Counter(clip.label for clip in set(sampled_clips)) == {
        n: min(class_sizes[n], shots) for n in class_sizes
    }
    shuffled_labels = dict(rng.sample(list(labels.items()), len(labels)))
    assert draw_shots(make_annotations(shuffled_labels), shots, seed) == sampled_clips
    assert set(sampled_clips) <= set(draw_shots(make_annotations(labels), shots + 1, seed))


def test_draw_shots_is_uniform_across_seeds():
    annotations = make_annotations_from_names(*(f'Run/{index}' for index in range(10)))
    counts = Counter(clip for seed in range(1000) for clip in draw_shots(annotations, 2, seed))
    assert len(counts) == 10
    assert all(150 < count < 250 for count in counts.values())


@pytest.mark.parametrize('shots', [0, -1, 2.5, '8', True])
def test_draw_shots_requires_positive_integer(shots):
    with pytest.raises(InputError, match='shots must be'):
        draw_shots(make_annotations_from_names('Run/a'), shots, seed=0)


@deterministic_settings
@given(st.lists(st.text('a1 ,"\\\n\ufeff\udcff', max_size=4), min_size=1), st.data())
def test_write_shots_round_trips_any_clip_name(tmp_path_factory, stems, data):
    suffixes = st.sampled_from(['', '.mp4', '.avi', '.mp4.mp4', ' 1'])
    paths = sorted({f'Run/{stem}{data.draw(suffixes)}' for stem in stems})
    annotations = make_annotations_from_names(*make_unique_clip_names(paths))
    sampled_clips = draw_shots(annotations, 4, seed=0)
    path = tmp_path_factory.getbasetemp() / 'shots.txt'
    write_shots(sampled_clips, path)
    assert select_shots(annotations, path) == sampled_clips


def test_write_shots_round_trips_names_differing_in_suffix(tmp_path):
    touch_files(tmp_path / 'train/Run', 'a.mp4', 'a.avi', 'a/1.jpg', 'b.mp4', 'b.mp4.avi', 'b.avi')
    annotations = read_annotations('folder', tmp_path, 'train')
    write_shots(annotations.clips, tmp_path / 'shots.txt')
    assert select_shots(annotations, tmp_path / 'shots.txt') == annotations.clips


@pytest.mark.parametrize(
    'entry',
    [
        'take 2',
        'take 2.avi 1',
        'take 2 150 1',
        '/data/videos/run/take 2.MP4\t1',
        'Run\\take 2.mp4;1;;',
        '\ufeff"take 2.mp4",1\r\n\r\n',
    ],
)
def test_select_shots_matches_by_stem(tmp_path, entry):
    assert select_names(tmp_path, make_annotations_from_names('Run/take', 'Run/take 2'), entry) == [
        'Run/take 2'
    ]


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('b.mp4 1\na.mp4 1', r'line 2: .* ambiguous; write one of Run/a, Walk/a'),
        ('b.mp4 1\nc.mp4 1', r"1 of 2 entries are not in the training set.*'c.mp4 1' \(line 2\)"),
        ('Walk/b.mp4 2', 'not in the training set'),
        ('Run/b\nb.mp4 1', 'line 2: Run/b is already listed on line 1'),
        ('\n', 'is empty'),
    ],
)
def test_select_shots_reports_invalid_entries(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        select_names(tmp_path, make_annotations_from_names('Run/a', 'Run/b', 'Walk/a'), text)


@pytest.mark.parametrize(('format', 'directory'), [('ucf101', 'ucf'), ('hmdb51', 'hmdb')])
def test_select_shots_matches_published_lists_to_split_1_only(shared_data, format, directory):
    root = shared_data / 'annotations'
    first_split, *other_splits = (
        read_annotations(format, root / format, 'train', split=n) for n in (1, 2, 3)
    )
    for shots in (2, 4, 8, 16):
        path = root / 'published_shots' / directory / f'train1_few_shot_{shots}.txt'
        labels = Counter(clip.label for clip in select_shots(first_split, path))
        assert labels == dict.fromkeys(range(len(first_split.classes)), shots)
        for other_split in other_splits:
            with pytest.raises(InputError, match='the list may be for another split'):
                select_shots(other_split, path)
