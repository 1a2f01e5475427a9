"""DMP through the whole product."""

import numpy as np
import pytest

import depthscene

QUICK = {"method.codewords": 16, "method.depth_clusters": 2, "method.svm_c": 1}


@pytest.mark.ray
def test_two_streaming_workers_agree_with_one_process(rooms, cluster):
    alone = depthscene.train("dmp", rooms, QUICK | {"scaling.workers": 0})
    shared = depthscene.train(
        "dmp", rooms, QUICK | {"scaling.workers": 2, "scaling.resident_gb": 0}
    )
    assert shared.validation.confusion == alone.validation.confusion
    first, second = (depthscene.evaluate(each.run, workers=0) for each in (alone, shared))
    assert first.confusion == second.confusion
    assert np.trace(first.confusion) > 0.6 * first.count


@pytest.mark.real_data
def test_planes_help_a_small_codebook_on_nyuv2(real_data, tmp_path):
    depthscene.ingest(
        real_data / "nyuv2/manifest.csv", tmp_path / "nyu", depth_unit="mm", workers=0
    )
    settings = {
        "method.codewords": 64,
        "validation.folds": 3,
        "validation.refit": False,
        "scaling.workers": 0,
    }
    plain, planes = (
        depthscene.train("dmp-paper", tmp_path / "nyu", settings | {"method.depth_clusters": count})
        for count in (1, 4)
    )
    assert planes.validation.mean_class_accuracy > plain.validation.mean_class_accuracy + 0.03
