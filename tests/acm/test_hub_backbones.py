"""Backbones from transformers and open_clip, beside those libraries' own outputs."""

import json

import pytest
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import save_file

from acm.hub_models import CONFIGS, normalised, save_model
from depthscene import UserError
from depthscene.contracts import DataFacts
from depthscene.methods.acm import Acm
from depthscene.methods.acm.backbones.text import class_embeddings
from depthscene.methods.acm.trunk import Trunk, trunk_shape


def suited(backbone, side=64, **more):
    method = Acm(backbone=str(backbone), crop_size=side, pool=True, graph_nodes=0, **more)
    return method.suited_to(DataFacts(9, 2, "metric"), print)


@pytest.mark.parametrize("side", [64, 48])
@pytest.mark.parametrize("family", CONFIGS)
@torch.no_grad()
def test_a_transformers_model_gives_what_it_gives_alone(tmp_path, family, side):
    reference, images = save_model(family, tmp_path), torch.rand(2, 3, side, side) * 255
    method = suited(tmp_path, side)
    cells, summary = Trunk.of(method, "rgb", pretrained=True).eval()(images)
    resized = {"interpolate_pos_encoding": True} if family in ("siglip", "clip", "vit") else {}
    output = getattr(reference, "get_image_features", reference)(normalised(images), **resized)
    last = output.last_hidden_state
    expected = last.flatten(2).mT if last.ndim == 4 else last[:, -((side // 8) ** 2) :]
    torch.testing.assert_close(cells, expected, atol=1e-4, rtol=1e-4)
    if family in ("siglip", "clip"):
        torch.testing.assert_close(summary, output.pooler_output, atol=1e-4, rtol=1e-4)
    assert trunk_shape(method, "rgb")[1:4] == (*cells.shape[1:], summary.shape[1])


def test_a_folder_that_is_no_such_model_is_refused_with_the_cause(tmp_path):
    save_model("dinov2", tmp_path)
    with pytest.raises(UserError, match="language-image backbone"):
        suited(tmp_path, name_weight=1)
    save_file({"other": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="tensors are missing"):
        suited(tmp_path).fetch()
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(UserError, match="model_type is none of siglip"):
        suited(tmp_path)


@pytest.mark.parametrize(
    ("name", "quick", "embeds"),
    [
        ("timm/vit_base_patch16_clip_224.openai", True, True),
        ("vit_base_patch32_clip_224.metaclip_400m", True, True),
        ("vit_base_patch16_clip_224.laion2b", False, True),
        ("vit_base_patch16_clip_224.openai_ft_in1k", False, False),
    ],
)
def test_a_clip_gets_the_activation_and_embedding_that_it_was_trained_with(name, quick, embeds):
    with torch.device("meta"):
        trunk = Trunk.of(suited(name, weights="random"), "rgb", pretrained=False)
        assert isinstance(trunk.network.blocks[0].mlp.act, timm.layers.QuickGELU) == quick
        assert trunk(torch.empty(1, 3, 64, 64)).summary_BS.shape == (1, 512 if embeds else 1536)


@pytest.mark.real_data
@torch.no_grad()
def test_openais_clip_gives_open_clips_embeddings():
    name = "timm/vit_base_patch16_clip_224.openai"
    if not isinstance(try_to_load_from_cache(name, "open_clip_model.safetensors"), str):
        pytest.skip(f"{name} has not been downloaded")
    import open_clip

    reference, preprocess = open_clip.create_model_from_pretrained(f"hf-hub:{name}")
    method, images = suited(name, 224, descriptions={"k": "a kitchen"}), torch.rand(1, 3, 224, 224)
    summary = Trunk.of(method, "rgb", pretrained=True).eval()(images * 255).summary_BS
    expected = reference.encode_image(preprocess.transforms[-1](images))
    torch.testing.assert_close(summary, expected, atol=1e-3, rtol=1e-3)
    text = reference.encode_text(open_clip.tokenize("a kitchen"), normalize=True)
    torch.testing.assert_close(class_embeddings(method, ["k"]), text)
