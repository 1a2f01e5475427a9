import pytest
import timm
import torch
import torchvision

from depthscene import UserError
from depthscene.methods.acm.backbones.blueprint import Blueprint
from depthscene.methods.acm.backbones.loading import build_backbone
from depthscene.methods.acm.settings import AcmSettings
from depthscene.methods.acm.trunk import Trunk, trunk_shape


def save_as_places365(network, file, rename):
    state = {rename(key): value for key, value in network.state_dict().items()}
    state = {key: value for key, value in state.items() if "num_batches" not in key}
    content = {"epoch": 90, "arch": "any", "state_dict": state, "best_prec1": 53.2}
    torch.save(content, file, _use_new_zipfile_serialization=False)
    return str(file)


@pytest.mark.parametrize("side", [224, 227, 97])
def test_alexnet_from_a_places365_file_equals_torchvisions(tmp_path, side):
    reference = torch.nn.ModuleDict({"features": torchvision.models.alexnet().features})
    file = save_as_places365(
        reference, tmp_path / "a.pth.tar", lambda k: k.replace(".", ".module.", 1)
    )
    ours, images = build_backbone(Blueprint("alexnet", side), file), torch.randn(2, 3, side, side)
    expected, output = reference["features"](images), ours.forward_features(images)
    torch.testing.assert_close(output, expected, atol=1e-5, rtol=1e-4)
    (expected.sum() + output.sum()).backward()
    gradients = ours.features[0].weight.grad, reference["features"][0].weight.grad
    assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[1].norm()


def test_resnet_from_a_places365_file_equals_torchvisions(tmp_path):
    reference = torchvision.models.resnet18(num_classes=365).eval()
    file = save_as_places365(reference, tmp_path / "r.pth.tar", lambda key: f"module.{key}")
    images = torch.randn(1, 3, 64, 64)
    expected = torch.nn.Sequential(*list(reference.children())[:-2])(images)
    output = build_backbone(Blueprint("resnet18", 64), file).eval().forward_features(images)
    torch.testing.assert_close(output, expected)


def test_weights_that_cannot_be_loaded_are_an_error(tmp_path):
    other = save_as_places365(timm.create_model("test_resnet"), tmp_path / "other.pth", str)
    (garbage := tmp_path / "garbage.pth").write_bytes(b"not a checkpoint")
    for name, weights, cause in [
        ("resnet18", other, "tensors are missing"),
        ("alexnet", str(garbage), "Could not load"),
        ("alexnet", str(tmp_path / "absent.pth"), "no file"),
        ("tiny", "pretrained", "none are published"),
        ("resnet81", "random", "Did you mean"),
    ]:
        with pytest.raises(UserError, match=cause):
            build_backbone(Blueprint(name, 224), weights)


@pytest.mark.parametrize(
    ("backbone", "side", "cells"),
    [("tiny", 56, 49), ("alexnet", 224, 36), ("test_resnet", 96, 9), ("test_vit", 64, 16)],
)
def test_every_kind_of_backbone_gives_a_grid_of_cells(backbone, side, cells):
    settings = AcmSettings(backbone=backbone, weights="random", crop_size=side)
    shape = trunk_shape(settings, "rgb")
    features = Trunk.of(settings, "rgb", pretrained=False)(torch.rand(2, 3, side, side) * 255)
    assert features.cells_BNC.shape == (2, cells, shape.channels)
    assert features.summary_BS.shape == (2, shape.summary)
    assert shape.cells == cells


def test_layers_that_only_a_backbones_own_classifier_uses_are_left_out_of_training():
    trunk = Trunk(Blueprint("test_convnext", 64), pool=True, weights="random")
    trunk.freeze_unused()
    trunk(torch.rand(2, 3, 64, 64)).summary_BS.sum().backward()
    assert {p.requires_grad for p in trunk.parameters()} == {True, False}
    assert all((p.grad is not None) == p.requires_grad for p in trunk.parameters())
