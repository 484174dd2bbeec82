"""Benchmark datasets, read from their publishers' annotation files."""

import json
from pathlib import Path
from typing import Any

from mmvp.annotations.formats.classes import ClassIndex, parse_class_id, read_label_file
from mmvp.annotations.formats.layout import ClipFinder, find_file, glob_visible_files
from mmvp.annotations.formats.spans import parse_time
from mmvp.annotations.table import Column, parse_table
from mmvp.annotations.text import Line, read_lines, read_text
from mmvp.annotations.types import Annotations, Clip, Subset, check_class_count
from mmvp.errors import InputError

_UCF101_DIRECTORIES = ('ucfTrainTestlist', 'UCF101TrainTestSplits-RecognitionTask/ucfTrainTestlist')
_HMDB51_DIRECTORIES = ('testTrainMulti_7030_splits', 'test_train_splits/testTrainMulti_7030_splits')
_SSV2_DIRECTORIES = ('labels', '20bn-something-something-download-package-labels/labels')
_EK100_COLUMNS = ('narration_id', 'video_id', 'start_timestamp', 'stop_timestamp', 'verb_class')
# The test labels of Something-Something V2 and EPIC-KITCHENS-100 are not public.
_VALIDATION_AS_TEST = {'train': 'train', 'test': 'validation'}
_MAX_JSON_VALUES = 5_000_000


def read_ucf101(root: Path, subset: Subset, *, split: int = 1) -> Annotations:
    _check_split(split)
    lines = read_lines(find_file(root, _UCF101_DIRECTORIES, f'{subset}list{split:02d}.txt'))
    classes = read_label_file(find_file(root, _UCF101_DIRECTORIES, 'classInd.txt'))
    finder = ClipFinder(root, ['UCF-101', 'UCF101/UCF-101'], '.avi')
    clips = []
    for line in lines:
        # The test lists have no labels, so the directory determines the class.
        name, directory = line.match_groups(r'(([^/]+)/\S+)\.\w+(?:\s+\d+)?', 'Archery/v_g08.avi 3')
        clips.append(Clip(name, finder.find_clip(name), classes.get_label_by_name(directory, line)))
    return Annotations(classes.names, tuple(clips))


def read_hmdb51(root: Path, subset: Subset, *, split: int = 1) -> Annotations:
    _check_split(split)
    list_suffix = f'_test_split{split}.txt'
    directory = find_file(root, _HMDB51_DIRECTORIES, f'*{list_suffix}').parent
    # Classes come from all splits, so that a missing list raises instead of removing a class.
    list_paths = glob_visible_files(directory, '*_test_split?.txt')
    classes = sorted({path.name.rpartition('_test_split')[0] for path in list_paths})
    finder = ClipFinder(root, ['hmdb51_org'], '.avi')
    clips = []
    for label, class_name in enumerate(classes):
        for line in read_lines(directory / (class_name + list_suffix)):
            stem, subset_code = line.match_groups(r'(.+)\.\w+\s+([012])', 'brush_hair_0.avi 1')
            if subset_code == {'train': '1', 'test': '2'}[subset]:
                name = f'{class_name}/{stem}'
                clips.append(Clip(name, finder.find_clip(name), label))
    return Annotations(tuple(classes), tuple(clips))


def read_arid(root: Path, subset: Subset, *, split: int = 1) -> Annotations:
    """Read the lists of version 1 (splits 1 to 3) or version 1.5 (splits from 0)."""
    _check_split(split, (0, 1, 2, 3))
    list_names = f'split_{split}/split{split}_{subset}.txt', f'ARID_split{split}_{subset}.txt'
    lines = read_lines(find_file(root, ['list_cvt'], *list_names))
    pattern = r'\d+\s+(\d+)\s+(([^/]+)/.+)\.\w+'
    rows = {line: line.match_groups(pattern, '0 0 Drink/Drink_10_1.avi') for line in lines}
    # Every list contains all classes, so `mapping_table.txt` is not needed.
    last_lines = {(int(cells[0]), cells[2]): line for line, cells in rows.items()}
    classes = ClassIndex((line, *entry) for entry, line in last_lines.items())
    finder = ClipFinder(root, ['clips_v1.5', 'clips_v1', 'clips'], '.mp4')
    clips = tuple(
        Clip(name, finder.find_clip(name), classes.get_label_by_name(directory, line))
        for line, (_, name, directory) in rows.items()
    )
    return Annotations(classes.names, clips)


def read_egtea(root: Path, subset: Subset, *, split: int = 1) -> Annotations:
    _check_split(split)
    lines = read_lines(find_file(root, ['action_annotation'], f'{subset}_split{split}.txt'))
    class_lines = read_lines(find_file(root, ['action_annotation'], 'action_idx.txt'))
    actions = {line: line.match_groups(r'(.*\S)\s+(\d+)', 'Open fridge 2') for line in class_lines}
    classes = ClassIndex((line, int(class_id), name) for line, (name, class_id) in actions.items())
    finder = ClipFinder(root, ['cropped_clips', 'video_clips/cropped_clips'], '.mp4')
    clips = []
    for line in lines:
        # The action ID is followed by verb and noun IDs.
        name, session, action_id = line.match_groups(
            r'(([^-]+-[^-]+-[^-]+)-\S+)\s+(\d+)[\s\d]*', 'P01-R01-PastaSalad-10-20-F01-F02 1 1 1'
        )
        path = finder.find_clip(f'{session}/{name}', name)
        clips.append(Clip(name, path, classes.get_label_by_id(int(action_id), line)))
    return Annotations(classes.names, tuple(clips))


def read_ssv2(root: Path, subset: Subset) -> Annotations:
    path, entries = _load_ssv2_json(root, _VALIDATION_AS_TEST[subset])
    classes = _read_ssv2_classes(root)
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path}: expected a list of clips')
    labels = {name: label for label, name in enumerate(classes)}
    finder = ClipFinder(root, ['20bn-something-something-v2'], '.webm')
    clips = []
    for number, entry in enumerate(entries, start=1):
        match entry:
            case {'id': str() | int() as name, 'template': str(template)}:
                class_name = template.replace('[', '').replace(']', '')
            case _:
                raise InputError(f'{path}, entry {number}: expected an id and a template')
        if class_name not in labels:
            raise InputError(f'{path}, entry {number}: there is no class {class_name!r}')
        clips.append(Clip(str(name), finder.find_clip(str(name)), labels[class_name]))
    return Annotations(classes, tuple(clips))


def _read_ssv2_classes(root: Path) -> tuple[str, ...]:
    path, class_ids = _load_ssv2_json(root, 'labels')
    if not isinstance(class_ids, dict) or not all(
        str(value).isdecimal() for value in class_ids.values()
    ):
        raise InputError(f'{path}: expected an ID for each class name')
    check_class_count(len(class_ids), path)
    return tuple(sorted(class_ids, key=lambda name: int(class_ids[name])))


def _load_ssv2_json(root: Path, stem: str) -> tuple[Path, Any]:
    # The file names in the current release have no dataset prefix.
    names = f'something-something-v2-{stem}.json', f'{stem}.json'
    path = find_file(root, _SSV2_DIRECTORIES, *names)
    text = read_text(path)
    if text.count(',') > _MAX_JSON_VALUES:
        raise InputError(f'{path} exceeds the limit of {_MAX_JSON_VALUES:,} values')
    try:
        return path, json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f'{path}, line {error.lineno}: invalid JSON: {error.msg}') from error
    except (RecursionError, ValueError) as error:
        raise InputError(f'{path}: invalid JSON: nesting too deep or number too long') from error


def read_ek100(root: Path, subset: Subset) -> Annotations:
    rows = _read_ek100_rows(root, f'EPIC_100_{_VALIDATION_AS_TEST[subset]}.csv', *_EK100_COLUMNS)
    verbs = _read_ek100_rows(root, 'EPIC_100_verb_classes.csv', 'id', 'key')
    classes = ClassIndex((line, parse_class_id(line, cells[0]), cells[1]) for line, cells in verbs)
    finder = ClipFinder(root, ['EPIC-KITCHENS'], '.MP4')
    clips = []
    for line, (name, video, *times, verb_class) in rows:
        if any(time.count(':') != 2 for time in times):
            raise line.make_error(f'expected times like 00:01:02.50, found {", ".join(times)}')
        start, end = (parse_time(line, time) for time in times)
        if end <= start:
            raise line.make_error(f'the span from {times[0]} to {times[1]} is empty')
        participant = video.partition('_')[0]
        path = finder.find_clip(f'{participant}/videos/{video}', f'{participant}/{video}', video)
        label = classes.get_label_by_id(parse_class_id(line, verb_class), line)
        clips.append(Clip(name, path, label, start, end))
    return Annotations(classes.names, tuple(clips))


def _read_ek100_rows(
    root: Path, file_name: str, *column_names: str
) -> list[tuple[Line, list[str]]]:
    lines = read_lines(find_file(root, ['epic-kitchens-100-annotations'], file_name))
    table = parse_table(lines, [Column(name) for name in column_names], require_header=True)
    return [(row, table.read_cells(row)) for row in table.rows]


def _check_split(split: int, choices: tuple[int, ...] = (1, 2, 3)) -> None:
    if type(split) is not int or split not in choices:
        raise InputError(f'split must be one of {", ".join(map(str, choices))}, not {split!r}')
