"""The SVM and its cross-validation against scikit-learn."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from depthscene.methods.dmp.selection import Problem
from depthscene.numerics import svm
from depthscene.numerics.ranks import Share

FRAMES = 120


def unbalanced_problem(dimensions):
    random = np.random.default_rng(0)
    labels = random.choice(3, FRAMES, p=[0.6, 0.3, 0.1])
    features = random.random((FRAMES, dimensions)) + 0.3 * random.random((3, dimensions))[labels]
    rows = svm.to_byte_rows(torch.from_numpy(features))
    share = Share.of(torch.arange(FRAMES), 0, 1, lambda x: x)
    problem = Problem(torch.from_numpy(labels), torch.arange(FRAMES) // 3, 3, share, seed=0)
    assert torch.cosine_similarity(rows.double(), torch.from_numpy(features)).min() > 0.9999
    return problem, svm.Kernel(rows, share), F.normalize(rows.double()).numpy(), labels


def liblinear(features, labels, c):
    model = LinearSVC(C=c, tol=1e-9, dual=False, max_iter=10_000)
    return model.fit(features, labels, compute_sample_weight("balanced", labels))


@pytest.mark.parametrize("c", [0.01, 1, 100])
@pytest.mark.parametrize("dimensions", [10, 300, 9000])
def test_the_svm_agrees_with_liblinear(dimensions, c, monkeypatch):
    monkeypatch.setattr(svm, "ELEMENTS_AT_ONCE", 2**14)
    problem, kernel, features, labels = unbalanced_problem(dimensions)
    assert (kernel.gram is None) == (dimensions == 10)
    weight, bias = (part.numpy() for part in problem.fit(kernel, c))
    expected = liblinear(features, labels, c).decision_function(features)
    np.testing.assert_allclose(features @ weight.T + bias, expected, atol=0.01)


def test_cross_validation_agrees_with_separate_fits_and_parts_no_group():
    problem, kernel, features, labels = unbalanced_problem(30)
    held = problem.deal_folds()
    assert (held.view(-1, 3, 5).std(1) == 0).all()
    for verdict in problem.cross_validate(kernel, held, [0.1, 30], balance=False):
        predicted = np.empty_like(labels)
        for out in held.T.bool().numpy():
            predicted[out] = liblinear(features[~out], labels[~out], verdict.c).predict(
                features[out]
            )
        assert verdict.accuracy == pytest.approx(
            balanced_accuracy_score(labels, predicted), abs=0.01
        )


def test_balancing_does_not_promote_a_class_that_is_never_held_out():
    problem, kernel, _, labels = unbalanced_problem(300)
    problem.groups = torch.where(torch.from_numpy(labels == 2), -1, torch.arange(FRAMES))
    (verdict,) = problem.cross_validate(kernel, problem.deal_folds(), [1], balance=True)
    assert verdict.centre[2] == pytest.approx(verdict.centre[:2].mean())
    assert verdict.centre[0] != verdict.centre[1]
    assert verdict.accuracy > 0.9
