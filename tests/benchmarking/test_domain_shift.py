import math

import pytest
import torch
from PIL import Image

from mmvp.benchmarking.domain_shift import measure_reference_distances, measure_shift
from mmvp.cli.analyze_shift import main


def test_measure_shift_matches_analytic_distances():
    # The first clip rotates from the x axis to the y axis. The second clip stays on the y axis.
    frames = torch.tensor([[[1.0, 0], [0, 1]], [[0, 3], [0, 3]]])
    shift = measure_shift(frames, torch.tensor([0, 1]), torch.tensor([[2.0, 0], [-3, 4]]))
    diagonal_distance = 1 - math.sqrt(0.5)
    assert shift == pytest.approx(((diagonal_distance + 0.2) / 2, diagonal_distance, 1.6, 0.5, 100))


def test_analyze_shift_prints_table_and_saves_plot(clips, tiny_clip, tmp_path, capsys):
    (tmp_path / 'a|$b_$').symlink_to(clips)
    sources = [str(clips), str(tmp_path / 'a|$b_$')]
    main([*sources, '--backbone', tiny_clip, '--out', str(tmp_path / 'shift.png')])
    header, _, first_row, second_row = capsys.readouterr().out.splitlines()
    assert 'Motion dynamics' in header
    assert r'a\|$b_$' in second_row
    assert first_row.split(' | ')[1:] == second_row.split(' | ')[1:]
    assert Image.open(tmp_path / 'shift.png').width > 1000


def test_reference_distances_match_analytic_values():
    frames = torch.tensor([[[1.0, 0]], [[0, 1]], [[-1, 0]]])
    texts = torch.tensor([[1.0, 0], [0.6, 0.8], [-1, 0]])
    distances = measure_reference_distances(frames, torch.tensor([0, 0, 2]), texts)
    assert distances[:4] == pytest.approx(((0.4 + 0.2 + 1.6) / 3, 1, 4 / 3, 0.4))
    assert distances[4:] == ((0, 1), (0, 2))


def test_analyze_shift_replaces_plot_only_with_overwrite(clips, tiny_clip, tmp_path):
    path = tmp_path / 'shift.svg'
    path.write_text('existing')
    with pytest.raises(SystemExit, match=r'shift\.svg already exists.*--overwrite'):
        main(['missing_config.py', '--out', str(path)])
    assert path.read_text() == 'existing'
    main([str(clips), '--backbone', tiny_clip, '--out', str(path), '--overwrite'])
    assert '<svg' in path.read_text()
