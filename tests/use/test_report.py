import base64
import csv
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import depthscene
from depthscene.contracts import Panel
from depthscene.report import charts, examples
from depthscene.report.page import write_report
from depthscene.report.pictures import COLOURS, drawn
from depthscene.report.repeating import repeating_commands
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions

QUICK = {"scaling.workers": 0, "method.epochs": 2}


def visit(page, file) -> str:
    """The page's text, once it is seen to be whole in itself."""
    page.goto(address := Path(str(file)).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert {each for each in page.requested if not each.startswith("data:")} == {address}
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("script").count() == 0
    page.requested.clear()
    return page.inner_text("body")


def test_a_report_shows_its_run(trained, evaluated, page):
    run, result = Run.find(trained), evaluated.evaluation()
    text = visit(page, run.report)

    figures = (result, trained.validation)
    expected = [f"{x:.1%}" for f in figures for x in (f.mean_class_accuracy, f.overall_accuracy)]
    assert page.locator(".headline b").all_inner_texts() == expected
    cells = page.locator(".confusion").first.locator("g text").all_text_contents()
    assert cells == [str(count) for row in result.confusion for count in row if count]
    again = f"{run.name}-again"
    commands = page.inner_text("pre").splitlines()
    assert commands[0] == f"{run.record().command} name={again}"
    assert any(line.startswith(f"depthscene evaluate {again}") for line in commands)
    terms = ["Nodes", "leaf", "sub-centres", "centre", "HHA"] if "ACM" in text else ["Depth planes"]
    assert page.locator(".key b").all_inner_texts() == terms
    for part in ("Calibration", "Accuracy by class", "Time by stage", "Where the model looks"):
        assert part in text
    assert page.locator("img").count() >= len(result.classes)
    assert ("How that moved" in text) == ("Training loss" in text) == (len(run.history()) > 2)
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_stay_text_and_a_moved_data_set_costs_only_pictures(rooms_manifest, page, tmp_path):
    names = {"bedroom": "<script>alert(1)<\\script>", "kitchen": "=1+1", "library": '"><img src=x>'}
    with rooms_manifest.open() as file:
        rows = list(csv.DictReader(file))[::3]
    for place, row in enumerate(rows):
        shutil.copyfile(rooms_manifest.parent / row["rgb"], tmp_path / f"<script>{place}.jpg")
        row["rgb"], row["depth"] = f"<script>{place}.jpg", rooms_manifest.parent / row["depth"]
        row["label"] = names.get(row["label"], row["label"])
    with (tmp_path / "manifest.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    data = tmp_path / "<b>data"
    depthscene.ingest(tmp_path / "manifest.csv", data, depth_unit="mm", workers=0)
    run = Run.find(depthscene.train("acm-tiny", data, QUICK | {"method.learning_rate": 1e-9}))

    text = visit(page, run.report)
    assert all(name in text for name in [*names.values(), "<b>data"])
    assert page.locator(".mistake figcaption").first.inner_text().startswith("<script>")
    assert page.locator(".mistake img").count() == 2 * page.locator(".mistake").count()

    explained = tmp_path / "explained.html"
    result = depthscene.predict(run.folder.path, tmp_path / "<script>0.jpg", explain=explained)
    shares = result.predictions[0].probabilities
    runner_up = sorted(shares, key=shares.get, reverse=True)[1]
    text = visit(page, explained)
    assert all(part in text for part in ("<script>0.jpg", run.name, f"runner-up is {runner_up},"))
    assert page.locator("img").count() == 2

    data.rename(tmp_path / "moved")
    write_report(run)
    text = visit(page, run.report)
    assert "has moved or changed" in text and "Confusion" in text
    assert page.locator(".mistake img").count() == 0


@pytest.mark.real_data
def test_a_report_of_nyuv2(real_data, page, tmp_path):
    data = tmp_path / "nyu"
    depthscene.ingest(real_data / "nyuv2" / "manifest.csv", data, depth_unit="mm", workers=0)
    small = {"codewords": 32, "depth_clusters": 3, "svm_c": 1, "sift.image_side": 64}
    result = depthscene.train("dmp-paper", data, {"scaling.workers": 0, "method": small})
    text = visit(page, Run.find(result).report)

    assert all(name in text for name in result.validation.classes)
    assert page.locator(".mistake img").count() == 2 * examples.MOST_MISTAKES


def predictions_of(probabilities, labels):
    count = len(labels)
    names = list(map(str, range(count)))
    scores = np.log(np.array(probabilities, np.float32))
    return Predictions(("a", "b"), "/gone", "", np.arange(count), names, names, labels, scores)


def test_calibration_and_mistakes_by_hand():
    shares = [[0.95, 0.05]] * 3 + [[0.35, 0.65], [0.05, 0.95], [0.62, 0.38]]
    predictions = predictions_of(shares, np.array([0, 0, 0, 0, 0, 0]))
    found = charts.calibration(predictions)

    np.testing.assert_allclose(found.points, [(0.635, 0.5), (0.95, 0.75)], 1e-5)
    assert found.error == pytest.approx(0.135 / 3 + 0.2 * 2 / 3)
    mistakes = examples.confident_mistakes(predictions)
    assert [(m.name, m.label, m.predicted) for m in mistakes] == [("4", "a", "b"), ("3", "a", "b")]


def test_each_evaluation_is_repeated_on_its_own_split_and_data(trained):
    scored = replace(predictions_of([[0.5, 0.5]], np.array([0])), data="/new rooms")
    run = Run.find(trained)
    assert repeating_commands(run, {"val-0a1b2c3d": scored})[1:] == [
        f"depthscene evaluate {run.name}-again --data '/new rooms' --split val"
    ]


def test_other_frames_in_the_same_place_are_not_shown(trained):
    validation = Predictions.load(Run.find(trained).validation)
    wrong = replace(validation, scores=-validation.scores)
    assert all(m.pictures for m in examples.confident_mistakes(wrong))
    assert not any(m.pictures for m in examples.confident_mistakes(replace(wrong, fingerprint="")))


@pytest.mark.parametrize("losses", [[3, 2, 1], [0, 0], [1e9, 1e9], [1, float("nan"), 1e-9]])
def test_any_curve_is_drawn(losses):
    history = [
        {"phase": "refit", "round": number, "metrics": {"loss": loss}}
        for number, loss in enumerate(losses, 1)
    ]
    (picture,) = charts.curves(history).values()
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(picture.partition(",")[2]))))
    assert (pixels[..., :3] == tuple(bytes.fromhex(charts.BLUE[1:]))).all(2).any()


def test_a_point_is_drawn_at_its_place_in_its_colour():
    black = np.zeros((50, 100, 3), np.uint8)
    picture = drawn(Panel("", black, np.array([[0.75, 0.25]]), np.array([2]))).picture
    image = Image.open(io.BytesIO(base64.b64decode(picture.partition(",")[2])))

    assert image.size == (320, 160)
    assert image.getpixel((240, 40)) == pytest.approx(tuple(bytes.fromhex(COLOURS[2][1:])), abs=16)
    assert image.getpixel((80, 120)) == (0, 0, 0)
