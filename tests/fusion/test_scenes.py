import numpy as np

from mmvp.fusion.scenes import Origins, count_groups_per_class, find_scenes

LABELS = np.arange(20) // 10
IDENTICAL_FEATURES = np.ones((20, 1)), np.zeros((20, 4))
UNSPECIFIED_GROUPS = np.full(20, -1)


def test_annotated_groups_override_clustering_and_share_folds():
    groups = np.arange(20) % 10 // 4
    scenes = find_scenes(*IDENTICAL_FEATURES, LABELS, Origins(groups, np.arange(20)))
    assert count_groups_per_class(scenes.scene_ids, LABELS).tolist() == [3, 3]
    assert scenes.fold_indices.tolist() == groups.tolist()
    assert not scenes.are_time_blocks


def test_single_scene_is_split_into_time_blocks():
    scenes = find_scenes(
        *IDENTICAL_FEATURES, LABELS, Origins(UNSPECIFIED_GROUPS, np.arange(20)[::-1])
    )
    assert scenes.are_time_blocks
    assert scenes.fold_indices.tolist() == [4, 4, 3, 3, 2, 2, 1, 1, 0, 0] * 2


def test_one_group_per_class_is_not_split_into_time_blocks():
    scenes = find_scenes(*IDENTICAL_FEATURES, LABELS, Origins(LABELS, np.arange(20)))
    assert not scenes.are_time_blocks
    assert count_groups_per_class(scenes.scene_ids, LABELS).tolist() == [1, 1]
