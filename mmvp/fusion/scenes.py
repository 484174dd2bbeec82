"""Clustering of training clips into scenes, and stratified group k-fold splits over them."""

from typing import NamedTuple

import numpy as np
import scipy

from mmvp.errors import InputError

# Two clips are linked by the cosine of their embeddings or the mean L1 distance of backgrounds.
MIN_COSINE_SIMILARITY, MAX_BACKGROUND_DISTANCE = 0.92, 0.03
FOLD_COUNT = 5
# Time blocks replace scenes if the largest cluster holds this fraction of every class.
MIN_MAIN_CLUSTER_FRACTION = 0.8


class Origins(NamedTuple):
    """Annotation metadata of N clips. -1 means unspecified."""

    group_ids: np.ndarray
    time_ranks: np.ndarray  # Rank by (recording, start time)
    background_label: int | None = None


class Scenes(NamedTuple):
    """A scene is a cluster of clips of one class, or a time block if all share one cluster."""

    scene_ids: np.ndarray  # (N,)
    fold_indices: np.ndarray  # (N,): split by scene, or by clip in a single-scene class
    shares_background: np.ndarray  # (N, C): whether the class has a clip on this background
    are_time_blocks: bool


def resolve_origins(origins: Origins | None, labels: np.ndarray, class_count: int) -> Origins:
    """Check that every class has a clip, and default to unspecified origins."""
    if class_count < 2 or len(np.unique(labels)) < class_count:
        raise InputError('a fit needs at least two classes, and a training clip of each')
    return origins or Origins(np.full(len(labels), -1), np.full(len(labels), -1))


def find_scenes(
    embeddings: np.ndarray, backgrounds: np.ndarray, labels: np.ndarray, origins: Origins
) -> Scenes:
    """Cluster by (N, D) unit `embeddings` and (N, B) `backgrounds`, unless `origins` has groups."""
    max_distance = MAX_BACKGROUND_DISTANCE * backgrounds.shape[1]
    is_same_background = (
        scipy.spatial.distance.cdist(backgrounds, backgrounds, 'cityblock') < max_distance
    )
    has_group = origins.group_ids >= 0
    adjacency = np.where(
        has_group[:, None] & has_group,
        origins.group_ids[:, None] == origins.group_ids,
        is_same_background | (embeddings @ embeddings.T > MIN_COSINE_SIMILARITY),
    )
    one_hot = np.eye(labels.max() + 1)[labels]
    shares_background = is_same_background.astype(float) @ one_hot > 0

    clusters = scipy.sparse.csgraph.connected_components(adjacency)[1]
    main_cluster_counts = (clusters == np.bincount(clusters).argmax()) @ one_hot
    is_one_cluster = (main_cluster_counts >= MIN_MAIN_CLUSTER_FRACTION * one_hot.sum(axis=0)).all()
    if is_one_cluster and (origins.time_ranks >= 0).any():
        blocks = _assign_time_blocks(origins.time_ranks, labels)
        folds = np.where(np.bincount(labels)[labels] > 1, blocks, -1)
        return Scenes(labels * FOLD_COUNT + blocks, folds, shares_background, True)

    scene_ids = scipy.sparse.csgraph.connected_components(adjacency & (labels[:, None] == labels))[
        1
    ]
    is_single_scene = count_groups_per_class(scene_ids, labels)[labels] == 1
    folds = assign_folds(np.where(is_single_scene, np.arange(len(labels)), scene_ids), labels)
    # An annotated group is held out across classes, unless that would hold out an entire class.
    for label in np.unique(labels[has_group]):
        class_mask = labels == label
        group_folds = np.where(has_group, origins.group_ids % FOLD_COUNT, folds)[class_mask]
        if len(np.unique(group_folds)) > 1:
            folds[class_mask] = group_folds
    return Scenes(scene_ids, folds, shares_background, False)


def _assign_time_blocks(time_ranks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Split each class into contiguous blocks, because adjacent clips are near duplicates."""
    blocks = np.zeros(len(labels), int)
    for label, count in enumerate(np.bincount(labels)):
        class_mask = labels == label
        blocks[class_mask] = (
            time_ranks[class_mask].argsort(stable=True).argsort() * FOLD_COUNT // count
        )
    return blocks


def assign_folds(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (N,) round-robin stratified group k-fold indices; -1 for a class's only sample."""
    folds, offset = np.full(len(group_ids), -1), 0
    for label in np.flatnonzero(np.bincount(labels) > 1):
        class_mask = labels == label
        ranks = np.unique(group_ids[class_mask], return_inverse=True)[1]
        folds[class_mask] = (offset + ranks) % FOLD_COUNT
        offset += ranks.max() + 1
    return folds


def count_groups_per_class(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the (C,) counts of distinct `group_ids`. No group may span classes."""
    return np.bincount(labels[np.unique(group_ids, return_index=True)[1]])
