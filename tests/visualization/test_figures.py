import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, rc_context

from mmvp.video.array import ArrayReader
from mmvp.visualization import figures, fonts
from mmvp.visualization.inspection import ClipInspection, PromptInspection
from mmvp.visualization.panels import build_panels, draw_flow
from mmvp.visualization.text import format_timestamp, truncate_middle
from mmvp.visualization.tracing import SampledFrames
from tests.scenes import draw_clip

pytestmark = pytest.mark.filterwarnings('error:Glyph')


def render_text_mask(text, **options):
    label = figures._build_label(text, 20, **options)
    return figures._rasterize([label]).min(axis=-1) < 128


def test_names_are_not_parsed_as_mathtext():
    assert render_text_mask(r'$\nonsense{ 5$').any()
    assert render_text_mask('$x$').sum() > render_text_mask('x').sum() + render_text_mask('$').sum()


def test_long_names_are_truncated_to_max_width_and_stay_distinct():
    first_mask, second_mask = (
        render_text_mask('a long name ' * 40 + suffix, max_width=300) for suffix in 'AB'
    )
    assert 250 < np.ptp(np.flatnonzero(first_mask.any(axis=0))) <= 300
    assert not np.array_equal(first_mask, second_mask)
    assert truncate_middle('e\u0301' * 9, 4) == 'e\u0301e\u0301…e\u0301'


@pytest.mark.parametrize('name', ['a', 'a long name ' * 40])
def test_scores_are_right_aligned_within_margin(name):
    inputs = np.zeros((1, 8, 8, 3), np.uint8)
    header = figures.render_image(ClipInspection(name, {name: 1.0}, inputs))[:60]
    right_edge = np.flatnonzero((header < 128).any(axis=(0, 2))).max()
    assert header.shape[1] - right_edge == pytest.approx(figures.MARGIN, abs=4)


def test_image_contains_exact_input_pixels_despite_user_rc_params():
    inputs = np.random.default_rng(0).integers(256, size=(1, 224, 224, 3), dtype=np.uint8)
    inputs[0, 0, 0] = marker = 255, 0, 255
    with rc_context({'image.origin': 'lower', 'text.usetex': True, 'figure.autolayout': True}):
        image = figures.render_image(ClipInspection('clip', {'a': 1.0}, inputs))
    top, left = np.argwhere((image == marker).all(axis=-1))[0]
    assert np.array_equal(image[top : top + 224, left : left + 224], inputs[0])


@pytest.mark.parametrize('attention', [None, np.array([0.5, 0.25])])
def test_render_video_pairs_original_frame_with_nearest_input_frame(attention):
    frames = np.zeros((5, 8, 8, 3), np.uint8) + np.uint8([0, 200, 0])
    frames[..., 0] = np.arange(5)[:, None, None]
    indices = np.array([1, 4])
    sampled_frames = SampledFrames(list(frames[indices]), indices)
    clip = ClipInspection(
        'clip', {'a': 1.0}, frames[indices] + 10, 1, sampled_frames, None, attention
    )
    video, fps = figures.render_video(clip, ArrayReader(frames))
    video = np.stack(list(video))
    assert len(video) / fps == pytest.approx(4)
    assert video.shape[1] % 2 == video.shape[2] % 2 == 0
    assert video[:, 400, 200, 0].tolist() == [1, 2, 3, 4]
    assert video[:, 400, 550, 0].tolist() == [11, 11, 14, 14]


def test_missing_glyphs_use_fallback_font_or_are_escaped(tmp_path, monkeypatch, caplog):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (0, 1000), (1000, 1000), (1000, 0):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder(['.notdef', 'block'])
    font.setupCharacterMap({ord('跳'): 'block'})
    font.setupGlyf({'.notdef': TTGlyphPen(None).glyph(), 'block': pen.glyph()})
    font.setupHorizontalMetrics({'.notdef': (1000, 0), 'block': (1000, 0)})
    font.setupHorizontalHeader(ascent=1000, descent=0)
    font.setupNameTable({'familyName': 'Blocks', 'styleName': 'Regular'})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / 'blocks.ttf')
    (tmp_path / 'broken.ttf').write_text('not a font')
    monkeypatch.setattr(font_manager, 'findSystemFonts', lambda: list(map(str, tmp_path.iterdir())))
    fonts._find_fallback_families.cache_clear()

    assert render_text_mask('跳', bold=True).sum() == pytest.approx(20 * 20, rel=0.1)
    assert 'No installed font' not in caplog.text
    assert fonts.resolve_fonts('é跳走\udcff')[0] == 'é跳\\u8d70\ufffd'
    assert 'No installed font' in caplog.text
    fonts._find_fallback_families.cache_clear()


@pytest.mark.parametrize(('reverse', 'sign'), [(False, 1), (True, -1)])
def test_flow_arrows_point_in_motion_direction(reverse, sign):
    image = draw_flow(draw_clip('slide', scene=0, reverse=reverse)[7:10])[0].astype(int)
    foreground_centroid = np.argwhere(image[..., 0] - image[..., 2] > 100).mean(axis=0)
    arrow_centroid = np.argwhere(image.min(axis=-1) > 240).mean(axis=0)
    dy, dx = arrow_centroid - foreground_centroid
    assert sign * dx > max(abs(dy), 8)


def test_static_clip_has_no_flow_overlay():
    (image,) = draw_flow(draw_clip('slide', scene=0)[[0, 0]])
    assert not np.ptp(image, axis=-1).any()


def test_watermark_panel_applies_gain_in_title():
    inputs = np.full((2, 8, 8, 3), 100, np.uint8)
    difference = np.full(inputs.shape, 0.0021)
    difference[:, 0] = -0.001
    prompt = PromptInspection(inputs / 255 + difference, psnr=54.0, is_watermark=True)
    _, prompted_panel, watermark_panel = build_panels(ClipInspection('', {}, inputs, prompt=prompt))
    assert 'PSNR 54.0 dB' in prompted_panel.caption
    assert watermark_panel.title == 'Watermark, amplified 200x'
    np.testing.assert_allclose(watermark_panel.images / 255, 0.5 + 200 * difference, atol=0.003)


def test_format_timestamp_adds_minutes_and_hours():
    assert [format_timestamp(t) for t in (3.254, 59.999, 3663.25)] == [
        '3.25 s',
        '1:00.00',
        '1:01:03.25',
    ]
