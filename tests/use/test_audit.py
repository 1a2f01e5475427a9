import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import depthscene
from depthscene import UserError, config
from depthscene.numerics.label_doubt import believe
from depthscene.runs.folder import Run

FORMULA, MARKUP = "=1+1", "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def planted(rooms_manifest, tmp_path_factory):
    """Three wrong labels, a copy under another label, and a class with a single room."""
    folder = tmp_path_factory.mktemp("planted")
    shutil.copytree(rooms_manifest.parent, folder, dirs_exist_ok=True)
    with rooms_manifest.open() as file:
        rows = list(csv.DictReader(file))
    first, second, *_ = classes = sorted({row["label"] for row in rows})
    for row in rows:
        row["label"] = {first: FORMULA, second: MARKUP}.get(row["label"], row["label"])
    training = [row for row in rows if row["split"] == "train"]
    changed = set()
    for label, wrong in ((FORMULA, MARKUP), (MARKUP, classes[2]), (classes[3], FORMULA)):
        row = next(row for row in training if row["label"] == label and row["rgb"] not in changed)
        changed.add(row["rgb"])
        row["label"] = wrong
    lone = [row for row in rows if row["split"] == "test"][-1]["group"]
    for row in (row for row in rows if row["group"] == lone):
        row |= {"label": "lone", "split": "train"}
    original = next(row for row in training if row["label"] == classes[3])
    shutil.copyfile(folder / original["rgb"], folder / "@copy.jpg")
    rows.append(original | {"rgb": "@copy.jpg", "label": MARKUP, "split": "test", "group": "other"})
    with (folder / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    depthscene.ingest(folder / "manifest.csv", folder / "data", depth_unit="mm", workers=0)
    return folder / "data", changed, original["rgb"]


@pytest.fixture(scope="module")
def audit(cluster, planted):
    run = depthscene.train("acm-tiny", planted[0], {"method.epochs": 8, "scaling.workers": 0})
    return depthscene.audit(run, workers=1)


@pytest.mark.ray
def test_wrong_labels_lead_the_ranking(planted, audit):
    _, wrong, original = planted
    assert len(audit.suspects) == 72
    assert wrong <= {each.rgb for each in audit.suspects[:7]}
    assert wrong <= {each.rgb for each in audit.disputed}
    scores = [each.score for each in audit.suspects]
    assert scores == sorted(scores, reverse=True)
    assert "training frames of lone are not ranked" in audit.notices[-1]
    sets = [{each.rgb: each.split for each in copies} for copies in audit.duplicates]
    assert {original: "train", "@copy.jpg": "test"} in sets
    assert all(len({each.label for each in copies}) > 1 for copies in audit.duplicates)


@pytest.mark.ray
def test_a_users_text_stays_text_in_the_page_and_the_csv(audit, page):
    with Path(audit.csv).open() as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[-1]["rgb"], rows[-1]["score"]) == (73, "'@copy.jpg", "")
    assert [row["duplicate_set"] for row in rows].count(rows[-1]["duplicate_set"]) == 2
    assert f"'{FORMULA}" in {row["label"] for row in rows}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(address := Path(audit.page).as_uri())
    assert MARKUP in page.inner_text("main")
    assert [each for each in page.requested if not each.startswith("data:")] == [address]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_run_with_five_folds_is_not_trained_again(rooms):
    settings = {"method.epochs": 1, "validation.folds": 5, "scaling.workers": 0}
    audit = depthscene.audit(run := depthscene.train("acm-tiny", rooms, settings))
    assert (len(audit.suspects), audit.duplicates) == (72, [])
    assert {file.name for file in Path(run.run, "audit").iterdir()} == {"audit.csv", "audit.html"}


def test_an_unfinished_run_is_refused():
    run = Run.create(config.load("dmp", {"data": "/frames"}), "dmp", "train", "f00d", "")
    run.update(status="failed")
    with pytest.raises(UserError, match="has not finished"):
        depthscene.audit(run.name)


def test_a_group_does_not_vouch_for_its_own_wrong_label():
    truth = np.repeat([0, 1, 0, 1, 0, 1], 10)
    groups, labels, scores = np.arange(60) // 10, truth.copy(), 5.0 * np.eye(2)[truth]
    labels[:10], labels[10], scores[59] = 1, 0, 0
    belief = believe(scores, labels, groups)
    assert belief.suggested.tolist() == truth.tolist()
    assert belief.probability[:11].max() < belief.probability[11:59].min()
    assert belief.group_share[[0, 10, 11]].tolist() == [1, 0.1, 0.9]
