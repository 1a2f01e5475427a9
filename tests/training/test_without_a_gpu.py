"""Meta tensors have a device but no values. So what would break a CUDA graph fails on them too."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from depthscene import config
from depthscene.inference.network import Network
from depthscene.inference.novelty import Novelty, Threshold
from depthscene.methods.acm.backbones.blueprint import Blueprint
from depthscene.methods.acm.learner import Step
from depthscene.methods.acm.objective import Objective
from depthscene.methods.acm.optimiser import Optimiser
from depthscene.methods.acm.trunk import Trunk, trunk_shape
from depthscene.numerics import hha, sift
from depthscene.numerics.geometry import resize_depth, surface_normals

META = torch.device("meta")
VIT = ["method.backbone=test_vit", "method.crop_size=64", "method.image_size=72"]
RECIPES = {
    "alexnet": ["acm-paper", "method.backbone=alexnet"],
    "resnet": ["acm-paper", "method.backbone=test_resnet"],
    "fine-tuned vit": ["acm", *VIT],
    "frozen vit": ["acm-frozen", *VIT],
    "smaller depth": ["acm-fast", *VIT, "method.graph_nodes=4"],
    "names and alignment": [
        *("acm-text", *VIT, "method.graph_nodes=4"),
        "method.depth_backbone=test_resnet",
    ],
    "tiny, colour alone": ["acm-tiny", "method.modalities=[rgb]", "method.graph_nodes=0"],
}


class NothingFromTheHost(TorchDispatchMode):
    """torch lets some operations mix devices, by a copy that a graph cannot hold."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [each for each in tree_leaves((arguments, options)) if torch.is_tensor(each)]
        assert not any(each.is_cpu and each.ndim for each in tensors), operation
        if operation is not torch.ops.aten._fused_adamw_.tensor_lr:  # it has no meta kernel
            return operation(*arguments, **options or {})
        return None


@pytest.fixture(autouse=True)
def autocast_passes_over_meta(monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(
        torch, "autocast", lambda kind, *a, **k: autocast(kind.replace("meta", "cpu"), *a, **k)
    )


def method_of(recipe, *settings):
    return config.load(recipe, ["data=x", *settings]).method


def empty(*shape, dtype=torch.float32):
    return torch.empty(2, *shape, dtype=dtype, device=META)


def prepared(method):
    side = method.image_size
    images = {m: empty(3, side, side, dtype=torch.uint8) for m in method.modalities}
    return images | {f"{m}_present": empty(dtype=torch.bool) for m in method.modalities}


def network_of(method):
    encoder, model = method.encoder(pretrained=False), method.model(3)
    threshold = Threshold(lead_weight=1, nearness_weight=1, least_familiarity=0, false_alarms=0.05)
    centres = None
    if getattr(method, "frozen", False):
        centres = torch.empty(3, trunk_shape(method, "rgb").summary)
    return Network(encoder, model, 1.0, Novelty(threshold, centres)).to(META)


@pytest.mark.parametrize(
    "fault",
    [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x[torch.tensor([0])]],
    ids=["a value on the host", "a shape from data", "a tensor on the CPU"],
)
def test_each_kind_of_fault_is_seen(fault):
    with pytest.raises((RuntimeError, AssertionError)), NothingFromTheHost():
        fault(empty(4))


@pytest.mark.parametrize("words", RECIPES.values(), ids=RECIPES)
def test_a_training_step_and_a_prediction_of_acm(words):
    network = network_of(method := method_of(*words))
    optimiser = Optimiser(network.model, META)
    objective = Objective(network.model, torch.ones(3, device=META))
    step = Step(objective, optimiser, torch.zeros((), device=META))
    with NothingFromTheHost():
        with torch.no_grad():
            encoded = network.encoder.eval()(prepared(method))
        optimiser.set_progress(0.5)
        step(encoded | {"label": empty(dtype=torch.int64)})
        assert network.eval()(prepared(method)).scores.shape == (2, 3)


@pytest.mark.parametrize(
    "words",
    [
        ["dmp", "method.depth_clusters=4"],
        ["dmp-paper", "method.depth_clusters=1", "method.feature_clusters=3"],
    ],
)
def test_a_prediction_of_dmp(words, monkeypatch):
    from depthscene.numerics.codebook import SCORES_AT_ONCE

    monkeypatch.setitem(SCORES_AT_ONCE, "meta", SCORES_AT_ONCE["cuda"])
    network = network_of(method_of(*words, "method.codewords=16"))
    columns = {"sift": empty(50, 128, dtype=torch.uint8), "places": empty(50, 3)}
    columns |= {f"shape_{name}": column for name, column in columns.items()}
    with NothingFromTheHost():
        assert network(columns | {"rgb_present": empty(dtype=torch.bool)}).scores.shape == (2, 3)


def test_depth_becomes_a_picture():
    depth, camera = empty(48, 64), empty(4)
    with NothingFromTheHost():
        assert hha._encode(depth, camera, radii=(1, 2), robust=True).shape == (2, 3, 48, 64)
        assert surface_normals(resize_depth(depth, (24, 32)), camera, 1).shape == (2, 3, 24, 32)


def test_an_image_becomes_descriptors():
    sift.dense_sift(empty(48, 64), (16,), 8)  # its window is copied to the device once
    with NothingFromTheHost():
        histograms = sift.dense_sift(empty(48, 64), (16,), 8)
        assert sift.to_bytes(histograms, root=True, contrast_floor=1).shape == (2, 35, 128)


@pytest.mark.parametrize("backbone", ["alexnet", "test_vit"])
def test_a_trunk_compiles_as_one_graph(backbone):
    trunk, images = Trunk(Blueprint(backbone, 64), True, "random"), torch.rand(2, 3, 64, 64)
    with torch.autocast("cpu", torch.bfloat16):
        whole = torch.compile(trunk, fullgraph=True, backend="eager")(images)
        torch.testing.assert_close(whole, trunk(images))
