"""Rooms that are of none of a model's classes."""

import csv
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

import depthscene
from depthscene import UserError
from depthscene.inference.novelty import NOT_CHECKED, Novelty, Threshold, lead, nearness
from depthscene.inference.prediction import Prediction
from depthscene.inference.smoothing import Smoother, stretches_of
from depthscene.methods.acm.backbones.blueprint import Blueprint
from depthscene.methods.acm.backbones.loading import build_backbone
from depthscene.runs.folder import Run
from depthscene.runs.rejection import are_known, auroc
from depthscene.runs.seen_frames import WITHOUT_INIT


@pytest.fixture(scope="module")
def rows(rooms_manifest):
    with rooms_manifest.open() as file:
        rows = list(csv.DictReader(file))
    return [row | {k: rooms_manifest.parent / row[k] for k in ("rgb", "depth")} for row in rows]


@pytest.fixture(scope="module")
def of_three_classes(rows, tmp_path_factory):
    folder, left_out = tmp_path_factory.mktemp("three") / "rooms", rows[-1]["label"]
    depthscene.ingest([row for row in rows if row["label"] != left_out], folder, depth_unit="mm")
    settings = {"method.frozen": True, "method.epochs": 3, "validation.folds": 3}
    torch.manual_seed(0)
    tiny = build_backbone(Blueprint("tiny", 56), "random")
    save_file(tiny.state_dict(), weights := folder.with_name("tiny.safetensors"))
    settings["method.weights"] = str(weights)
    return depthscene.train("acm-tiny", folder, settings | {"scaling.workers": 0})


def test_the_threshold_gives_the_stated_share_of_false_alarms():
    random, alarms = torch.Generator().manual_seed(0), []
    for _ in range(200):
        scores, new = torch.randn(2, 79, 4, generator=random)
        threshold = Threshold.fitted(scores, torch.zeros(79), 0.05)
        alarms.append(
            (Novelty(threshold, None)(new, None, [torch.tensor(True)]) > 0).float().mean()
        )
    assert threshold.false_alarms == 0.05
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.007)
    assert Threshold.fitted(scores[:8], lead(scores[:8]), 0.05) is None


def test_a_frame_with_no_depth_has_that_share_whatever_its_scores():
    random, centres, alarms = torch.Generator().manual_seed(0), torch.eye(4), []
    for _ in range(200):
        scores, features, new = torch.randn(3, 79, 4, generator=random)
        novelty = Novelty(Threshold.fitted(9 * scores, nearness(features, centres), 0.05), centres)
        found = novelty(0 * scores, new, [torch.tensor(True), torch.tensor(False)])
        alarms.append((found > 0).float().mean())
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.007)


def test_another_models_scores_set_no_threshold(of_three_classes, rooms):
    settings = {"init": of_three_classes, "method.epochs": 1, "scaling.workers": 0}
    settings["method.weights"] = Run.find(of_three_classes).experiment().method.weights
    added = depthscene.train("acm-tiny", rooms, settings | {"method.frozen": True})
    assert WITHOUT_INIT in added.validation.notices
    threshold = depthscene.load(added).bundle.network.novelty.threshold
    assert threshold.lead_weight == 0 < threshold.nearness_weight


def test_evaluate_says_what_it_could_not_judge(rows, tmp_path):
    kept = [row for row in rows if row["label"] != rows[-1]["label"] or row["split"] == "test"]
    kept = [row | {"depth": ""} if row["split"] == "test" else row for row in kept]
    depthscene.ingest(kept, tmp_path / "set", depth_unit="mm")
    run = depthscene.train("acm-tiny", tmp_path / "set", {"method.epochs": 1, "scaling.workers": 0})
    notices = depthscene.evaluate(run).notices
    assert f"{NOT_CHECKED} So 24 frames count as known." in notices
    assert any(f"no training frames of {rows[-1]['label']}," in notice for notice in notices)


def test_auroc_is_scikit_learns():
    higher, lower = np.array([np.inf, 2, 1, 1, -np.inf]), np.array([1, 0, 3, -np.inf])
    expected = roc_auc_score([1] * 5 + [0] * 4, np.r_[higher, lower].clip(-9, 9))
    assert auroc(higher, lower) == pytest.approx(expected)


def test_evaluate_scores_other_classes_as_predict_calls_them(of_three_classes, rows, rooms):
    test = [row for row in rows if row["split"] == "test"]
    said = depthscene.predict(of_three_classes, test, depth_unit="mm").predictions
    unknown, new = np.array([p.unknown for p in said]), rows[-1]["label"]
    is_new = np.array([row["label"] == new for row in test])
    assert all(each.label == max(each.probabilities, key=each.probabilities.get) for each in said)

    result = depthscene.evaluate(of_three_classes, rooms)
    assert (result.count, result.unknown.count) == (18, 6)
    assert result.unknown.per_class == {new: unknown[is_new].mean()}
    assert result.unknown.false_alarms == unknown[~is_new].mean()
    assert f"classes that the model lacks: {new}" in result.notices[-1]
    with open(f"{of_three_classes.run}/report.html") as report:  # noqa: PTH123
        assert "Rooms called unknown" in report.read()


def test_a_frame_that_is_no_room_is_unknown(of_three_classes):
    stripes = np.zeros((96, 128, 3), np.uint8)
    stripes[:, ::8, 1] = stripes[::8, :, 2] = 255
    prediction = depthscene.load(of_three_classes)(stripes)
    assert prediction.unknown and prediction.sensors == ["rgb"]


def test_a_bundle_is_evaluated_even_on_other_classes_alone(of_three_classes, rows, rooms, tmp_path):
    bundle = shutil.copytree(f"{of_three_classes.run}/bundle", tmp_path / "bundle")
    with pytest.raises(UserError, match="--data"):
        depthscene.evaluate(bundle)
    apart, own = depthscene.evaluate(bundle, rooms), depthscene.evaluate(of_three_classes, rooms)
    assert (apart.confusion, apart.unknown) == (own.confusion, own.unknown)
    assert any("no record of its training frames" in notice for notice in apart.notices)

    others = [row | {"label": f"new_{place % 2}"} for place, row in enumerate(rows[-6:])]
    depthscene.ingest(others, tmp_path / "others", depth_unit="mm")
    result = depthscene.evaluate(of_three_classes, tmp_path / "others")
    assert (result.count, result.unknown.false_alarms, result.unknown.auroc) == (0, None, None)
    assert result.unknown.caught == own.unknown.caught


def test_a_class_that_is_spelled_another_way_is_not_taken_for_unknown():
    with pytest.raises(UserError, match=r"'Living Room' and the model has 'living_room'"):
        are_known(np.array(["kitchen", "Living Room"]), ("kitchen", "living_room"))


def test_a_stay_in_an_unknown_room_is_one_stretch():
    def frame(label, unknown=False):
        return Prediction(None, label, {"a": 0.5, "b": 0.5}, unknown, ["rgb"], None)

    tour = [frame("a", unknown=place == 20) for place in range(40)]
    tour += [frame("ab"[place // 30 % 2], unknown=True) for place in range(90)] + [frame("b")] * 40
    smoother = Smoother()
    stays = list(stretches_of("tour", (smoother(each, n / 10) for n, each in enumerate(tour))))
    assert [(stay.label, stay.unknown) for stay in stays] == [
        ("a", False),
        ("a", True),
        ("b", False),
    ]
    assert 4 < stays[1].start < 6 and 13 < stays[2].start < 15
