"""Classes' names: how far they are trusted, and models that are made from them alone."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import transformers

import depthscene
from acm.hub_models import normalised, save_model
from depthscene import UserError
from depthscene.contracts import World
from depthscene.methods.acm.backbones.text import PROMPTS, prompts_for
from depthscene.methods.acm.names import Names

SMALL = {"method.image_size": 64, "method.crop_size": 64, "scaling.workers": 0}


def validated(meaningful):
    """Six classes, of which the first few are named after what their frames show."""
    torch.manual_seed(0)
    centres, labels = torch.randn(6, 256), torch.arange(6).repeat(20)
    frames, names = centres[labels] + 2 * torch.randn(120, 256), Names(6, 256, 0.2)
    named = torch.cat([centres[:meaningful], torch.randn(6 - meaningful, 256)])
    names.embeddings_CE.copy_(F.normalize(named))
    names.validate(names.likeness(frames), labels, World(torch.device("cpu")))
    return names, frames, labels


@pytest.mark.parametrize("meaningful", [0, 3, 6])
def test_only_names_that_fit_their_frames_are_trusted(meaningful):
    names, frames, labels = validated(meaningful)
    assert names.trusted_C.tolist() == [place < meaningful for place in range(6)]
    predicted, named = names(torch.zeros(120, 6), frames).argmax(1), labels < meaningful
    assert torch.equal(predicted[named], labels[named])
    right = 3.0 * F.one_hot(labels)
    assert torch.equal(names(right, frames).argmax(1), labels)


def test_meaningless_names_change_no_score():
    (names, frames, _), learnt = validated(0), torch.randn(120, 6)
    assert torch.equal(names(learnt, frames), learnt)


@pytest.mark.parametrize("name", ["living_room", "living-room", "livingRoom", " living  room"])
def test_a_name_is_read_as_words(name):
    assert prompts_for(name, {})[0].lower() == "a photo of a living room."


@pytest.mark.onnx
def test_names_alone_give_a_model_that_needs_no_text_model_and_says_what_it_is(tmp_path):
    reference = save_model("siglip", folder := tmp_path / "model")
    tokenize = transformers.AutoTokenizer.from_pretrained(folder)
    settings = {"method.backbone": folder, "classes": ["kitchen", "corridor", "office"]}
    settings |= SMALL | {"method.descriptions": {"kitchen": "a Stove"}}
    run = depthscene.train("acm-text", settings=settings)
    shutil.rmtree(folder)
    assert run.validation is None

    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    texts = [["a stove"], *([p.format(n) for p in PROMPTS] for n in ("corridor", "office"))]
    with torch.no_grad():
        pixels = normalised(torch.tensor(image).permute(2, 0, 1)[None])
        cosines = []
        for own in texts:
            ids = torch.tensor(tokenize(own, padding="max_length", max_length=12)["input_ids"])
            both = reference(ids, pixels)
            cosines.append(F.cosine_similarity(both.text_embeds.mean(0), both.image_embeds[0], 0))
    expected = (100 * torch.stack(cosines)).softmax(0).numpy()
    prediction = depthscene.load(run)(image)
    assert list(prediction.probabilities.values()) == pytest.approx(expected, abs=1e-3)
    assert "neither validated nor calibrated" in prediction.notice

    graph = depthscene.export(
        run, tmp_path / "names.onnx", format="onnx", size=image.shape[1::-1]
    ).path
    session = onnxruntime.InferenceSession(graph)
    feed = {"rgb": image[None], "depth": np.zeros((1, *image.shape[:2]), np.float32)}
    feed["intrinsics"] = np.ones((1, 4), np.float32)
    assert session.run(None, feed)[0][0] == pytest.approx(expected, abs=1e-3)
    assert "neither validated" in session.get_modelmeta().custom_metadata_map["notice"]
    with pytest.raises(UserError, match="--data"):
        depthscene.evaluate(run)


def test_two_backbones_train_and_score_under_poor_conditions(tmp_path, rooms):
    save_model("siglip", colour := tmp_path / "colour"), save_model("resnet", tmp_path / "depth")
    settings = SMALL | {"method.backbone": colour, "method.depth_backbone": tmp_path / "depth"}
    run = depthscene.train("acm-text", rooms, settings | {"method.learning_rate": 0.003})
    classes = run.validation.classes
    names = depthscene.train("acm-text", settings=settings | {"classes": classes})
    assert depthscene.evaluate(names, rooms, workers=0).seen_in_training == 0
    shutil.rmtree(colour)

    scored = depthscene.evaluate(run, under="light,holes", workers=0)
    found = {(each.kind, each.level): each for each in scored.conditions}
    assert found["light", "normal"].mean_class_accuracy == scored.mean_class_accuracy > 0.3
    black, blind = found["light", "black"], found["holes", "100%"]
    assert black.mean_class_accuracy == found["light", "normal"].by_sensor["depth"] > 0.3
    assert blind.mean_class_accuracy == found["light", "normal"].by_sensor["rgb"]
    assert "In dim light" in Path(run, "report.html").read_text()


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("dmp", {"classes": ["a", "b"]}, "needs data"),
        ("acm-tiny", {"classes": ["a", "b"]}, "needs data"),
        ("acm-text", {"classes": ["a", "A"]}, "named twice"),
        ("acm-text", {"classes": ["a"]}, "at least 2"),
        ("acm-text", {"classes": ["a", "b"], "method.descriptions": {"c": "d"}}, "no class 'c'"),
    ],
)
def test_names_that_cannot_make_a_model_are_refused(tmp_path, recipe, settings, cause):
    if recipe == "acm-text":
        save_model("siglip", tmp_path)
        settings = settings | SMALL | {"method.backbone": tmp_path}
    with pytest.raises(UserError, match=cause):
        depthscene.train(recipe, settings=settings)


def test_classes_are_not_taken_beside_data_or_by_a_search(rooms):
    with pytest.raises(UserError, match="brings its own"):
        depthscene.train("acm-tiny", rooms, {"classes": ["a", "b"]})
    with pytest.raises(UserError, match="No data set"):
        depthscene.tune("acm-text", settings={"classes": ["a", "b"]})


def test_a_model_without_its_tokenizer_is_refused(tmp_path, rooms):
    save_model("clip", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(UserError, match=r"no tokenizer\.json"):
        depthscene.train("acm-text", rooms, SMALL | {"method.backbone": tmp_path})


@pytest.mark.ray
def test_two_workers_measure_what_one_does(tmp_path, rooms, cluster):
    save_model("clip", tmp_path)
    settings = SMALL | {"method.backbone": tmp_path, "method.depth_backbone": None}
    settings |= {"method.epochs": 1, "validation.refit": False}
    runs = [depthscene.train("acm-text", rooms, settings | {"scaling.workers": n}) for n in (0, 2)]
    alone, shared = (depthscene.load(run).bundle.network.model for run in runs)
    for part in ("names", "standardise"):
        states = (model.get_submodule(part).state_dict() for model in (alone, shared))
        torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)


def test_a_search_keeps_the_descriptions(tmp_path, rooms):
    save_model("siglip", tmp_path)
    described = {"kitchen": ["a stove", "a kitchen"]}
    settings = SMALL | {"method.backbone": tmp_path, "method.depth_backbone": None}
    settings |= {"method.epochs": 1, "method.descriptions": described}
    search = depthscene.tune(
        "acm-text", rooms, settings | {"search.space": {"method.name_weight": [0, 0.5]}}
    )
    assert [trial.status for trial in search.trials] == ["finished"] * 2
    assert depthscene.config.load(search.recipe).method.descriptions == {
        "kitchen": ("a stove", "a kitchen")
    }
