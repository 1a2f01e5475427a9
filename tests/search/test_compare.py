import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import depthscene
from depthscene import config
from depthscene.cli import app
from depthscene.cli.training import print_evaluation
from depthscene.errors import UserError
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions

CLASSES = ("hall", "[b]$\\oops$", "shed")
ROOMS, VIEWS = 300, 4


def predictions(hits, rooms=ROOMS):
    """`hits` has one entry a room, and all views of a room fare alike."""
    room = np.repeat(np.arange(rooms), VIEWS)
    labels = np.digitize(room, [rooms * 0.6, rooms * 0.85])
    scores = np.eye(3, dtype=np.float32)[np.where(hits[room], labels, (labels + 1) % 3)]
    rows = np.arange(len(room))
    names, groups = list(map(str, rows)), list(map(str, room))
    return Predictions(CLASSES, "/frames", "f", rows, names, groups, labels, scores)


def run_with(scored, fingerprint="f", **settings):
    experiment = config.load("dmp", {"data": "/frames"} | settings)
    run = Run.create(experiment, "dmp", "train", fingerprint, "")
    scored.save(run.validation)
    return str(run.folder)


@pytest.fixture(scope="module")
def hits():
    return np.random.default_rng(0).random(ROOMS) < 0.7


def test_intervals_agree_with_scipys_bootstrap_over_rooms(hits):
    scored = predictions(hits)
    labels = scored.labels[::VIEWS]

    def mean_class(hit, label):
        return np.mean([hit[label == c].mean() for c in range(3)])

    options = {"method": "percentile", "n_resamples": 3000, "rng": 0}
    by_class = stats.bootstrap((hits, labels), mean_class, paired=True, vectorized=False, **options)
    overall = stats.bootstrap((hits,), np.mean, **options)
    intervals = scored.evaluation()
    assert intervals.groups == ROOMS
    assert intervals.interval == pytest.approx(tuple(by_class.confidence_interval), abs=0.008)
    assert intervals.overall_interval == pytest.approx(
        tuple(overall.confidence_interval), abs=0.008
    )


def test_few_rooms_give_no_interval_and_rooms_that_fare_alike_give_no_point(capsys):
    few = predictions(np.zeros(4, bool), rooms=4).evaluation()
    assert (few.groups, few.interval, few.overall_interval) == (4, None, None)
    print_evaluation(few)
    assert "16 frames in 4 group(s), which are too few" in capsys.readouterr().out
    for hits in (0, 12):
        exact = stats.binomtest(hits, 12).proportion_ci()
        result = predictions(np.full(12, bool(hits)), rooms=12).evaluation()
        assert result.interval == result.overall_interval == pytest.approx(tuple(exact))


def test_pairing_shows_a_gain_that_separate_intervals_hide(hits, tmp_path, capsys):
    better = hits.copy()
    better[np.flatnonzero(~hits)[:12]] = True  # all of them halls, of which there are 180
    runs = run_with(predictions(hits)), run_with(predictions(better), seed=1)
    result = depthscene.compare(*runs, plot=tmp_path / "gain.png")
    (difference,) = result.differences
    assert (result.split, result.settings, result.notes) == ("validation", {"seed": [0, 1]}, [])
    assert difference.per_class == pytest.approx(dict(zip(CLASSES, (12 / 180, 0, 0), strict=True)))
    assert difference.mean_class_accuracy == pytest.approx(12 / 180 / 3)
    assert difference.overall_accuracy == pytest.approx(12 / ROOMS)
    assert difference.overall_interval[0] > 0
    assert [low > 0 for low, _ in difference.per_class_intervals.values()] == [True, False, False]
    assert result.runs[0].overall_interval[1] > result.runs[1].overall_interval[0]
    assert (tmp_path / "gain.png").read_bytes().startswith(b"\x89PNG")

    app(["compare", *runs])
    output = capsys.readouterr().out
    assert "+4.0 (+" in output
    assert CLASSES[1] in output
    app(["compare", *runs, "--json"])
    assert json.loads(capsys.readouterr().out)["differences"][0]["paired_frames"] == ROOMS * VIEWS


def test_other_data_and_other_frames_are_pointed_out(hits):
    whole = predictions(hits)
    shifted = replace(whole, rows=np.where(whole.rows < 40, whole.rows, whole.rows + 5000))
    result = depthscene.compare(run_with(whole), run_with(whole, "other"), run_with(shifted))
    assert not result.same_data
    assert [each.paired_frames for each in result.differences] == [0, 40]
    assert result.differences[0].mean_class_interval is None
    assert "different data" in result.notes[0]
    assert "different frames" in result.notes[1]


def test_a_split_is_evaluated_when_asked_for_and_preferred_afterwards(searched):
    assert "flatters" in depthscene.compare(searched, searched, split="validation").notes[-1]
    result = depthscene.compare(searched, searched.mlflow_run_id, split="test")
    assert (result.runs[0].count, result.differences[0].mean_class_interval) == (24, None)
    assert depthscene.compare(searched, searched).split == "test"


def test_mistakes_are_explained(hits):
    finished = run_with(predictions(hits))
    unfinished = Run.create(config.load("dmp", {"data": "/frames"}), "dmp", "train", "f", "")
    with pytest.raises(UserError, match="two runs or more"):
        depthscene.compare(finished)
    with pytest.raises(UserError, match="no results yet"):
        depthscene.compare(finished, unfinished.name)
