import shutil

import pytest
import torch
import torch.nn.functional as F

from mmvp.annotations.labels import split_label_words
from mmvp.errors import InputError
from tests.conftest import CLASSES
from tests.helpers import build_model, generate_random_frames


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('ApplyEyeMakeup', 'apply eye makeup'),
        ('brush_hair', 'brush hair'),
        ('turn-on', 'turn on'),
        ('WatchTVShow', 'watch tv show'),
        ('sort DVDs', 'sort dvds'),
        ('TürÖffnen', 'tür öffnen'),
        ('Take eating_utensil', 'take eating utensil'),
    ],
)
def test_split_label_words_normalizes_class_names(name, expected):
    assert split_label_words(name) == expected


def test_model_rejects_classes_with_equal_normalized_names(tiny_model):
    with pytest.raises(InputError, match="'PushUps' and 'push_ups'"):
        tiny_model(classes=['PushUps', 'push_ups'])


def test_templates_are_averaged_and_labels_are_not_formatted(tiny_model):
    text = dict(type='TemplateText', templates=['a {label}', '{label}!'])
    model = tiny_model(classes=['{0} x'], text=text)
    expected = F.normalize(model.backbone.encode_texts(['a {0} x', '{0} x!']).mean(dim=0), dim=0)
    torch.testing.assert_close(
        model.get_text_embeddings()[0] / model.backbone.logit_scale, expected
    )


def test_template_requires_label_placeholder(tiny_model):
    with pytest.raises(InputError, match='must contain'):
        tiny_model(text=dict(type='TemplateText', templates=['a video']))


def test_labels_are_encoded_once(tiny_model):
    model, calls = tiny_model().train(), []
    model.text.register_forward_hook(lambda *args: calls.append(args))
    for _ in range(3):
        model(generate_random_frames())
    assert len(calls) == 1


def test_text_embedding_cache_key_covers_all_inputs(
    tiny_model, make_tiny_clip, tiny_clip, tmp_path, monkeypatch
):
    def encode_labels(model):
        """Return the embeddings, and whether the tokenizer was built."""
        return model.get_text_embeddings(), 'tokenizer' in vars(model.backbone)

    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    with torch.autocast('cpu', torch.bfloat16):
        encode_labels(tiny_model())
    model = tiny_model()
    cached_embeddings, is_cache_miss = encode_labels(model)
    assert not is_cache_miss
    expected = model.backbone.encode_texts([f'A video of {name.lower()}' for name in CLASSES])
    torch.testing.assert_close(cached_embeddings, expected * model.backbone.logit_scale)

    directory = shutil.copytree(tiny_clip.removeprefix('local-dir:'), tmp_path / 'quick_gelu')
    config = directory / 'open_clip_config.json'
    config.write_text(config.read_text().replace('"embed_dim"', '"quick_gelu": true, "embed_dim"'))
    for other_model in (
        tiny_model(classes=CLASSES[::-1]),
        tiny_model(text=dict(type='TemplateText', templates=['{label}'])),
        tiny_model().double(),
        build_model(make_tiny_clip(seed=1), classes=CLASSES),
        build_model(f'local-dir:{directory}', classes=CLASSES),
    ):
        assert encode_labels(other_model)[1]


def test_coop_tokens_replace_word_embeddings_and_invalidate_cache(tiny_model):
    model = tiny_model(classes=['wave'], text=dict(type='CoOpText', num_tokens=3))
    model.eval().get_text_embeddings()
    assert model.train().get_text_embeddings().requires_grad
    backbone = model.backbone
    model.text.tokens.data = backbone.network.token_embedding(
        backbone.tokenizer('a video of')[0, 1:4]
    )
    expected = backbone.encode_texts(['a video of wave.']) * backbone.logit_scale
    torch.testing.assert_close(model.eval().get_text_embeddings(), expected)
