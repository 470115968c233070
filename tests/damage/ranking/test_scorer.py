from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, euclidean_distances, roc_auc_score
from sklearn.preprocessing import scale

from toprank import rank_damage
from toprank.damage.demo import write_town
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking import cross_validation, feature_matrix
from toprank.damage.ranking.rbf_kernel import RbfKernel
from toprank.damage.ranking.scorer import Scorer


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    town = write_town(folder / "town", blocks=(8, 6), seed=3)
    result = rank_damage(pre=town.pre, post=town.post, buildings=town.buildings, labels=town.truth, out=folder)
    return (
        result,
        Scorer(BuildingFeatures.open(folder)),
        result.buildings.sort_index()["truly_destroyed"].to_numpy(float),
    )


def scores_from(scorer, *label_sets):
    return scorer.score(scorer.fit(label_sets)).T


def test_a_handful_of_labels_or_one_class_does_no_harm(ranked):
    _, scorer, truth = ranked
    order = np.arange(len(truth))
    few = np.where(order % 60 == 0, truth, np.nan)
    one_wrong = np.where(order == np.argmin(truth), 1, np.nan)
    destroyed, intact = (np.where((truth == value) & (order % 3 == 0), truth, np.nan) for value in (1, 0))
    none, *others = scores_from(scorer, np.full(len(truth), np.nan), few, one_wrong, destroyed, intact)
    assert all(roc_auc_score(truth, scores) > roc_auc_score(truth, none) - 0.005 for scores in others)
    assert np.allclose(others[-1], none, atol=1e-5)


def test_enough_labels_overrule_the_scene(ranked):
    _, scorer, _ = ranked
    sizes = scorer.features.footprints.sizes
    is_large = (sizes > np.median(sizes)).astype(float)
    (scores,) = scores_from(scorer, np.where(np.arange(len(sizes)) % 2, is_large, np.nan))
    assert roc_auc_score(is_large[::2], scores[::2]) > 0.85


def test_chunked_scoring_equals_the_product_with_the_training_design(ranked, monkeypatch):
    _, scorer, truth = ranked
    monkeypatch.setattr("toprank.damage.ranking.feature_matrix._CHUNK_ROWS", 50)
    monkeypatch.setattr("toprank.damage.ranking.feature_matrix._PROJECTED_ROWS", 70)
    heads, members = scorer.paired, scorer.paired.matrix
    (head,) = heads.fit([truth])
    everyone = np.arange(len(members))
    features = members.standardised(everyone)
    context = features[members.neighbours].mean(axis=1)[:, : len(head.context)]
    assert np.allclose(members.context(everyone), context, atol=1e-4)
    plain = features @ head.own + context @ head.context + heads._summaries @ head.summaries
    assert np.allclose(heads.apply([replace(head, examples={})])[:, 0], scale(plain.astype(float)), atol=1e-3)


def test_the_kernel_is_that_of_the_distances_between_the_features():
    random = np.random.default_rng(0)
    features = (random.normal(size=(300, 40)) @ random.normal(size=(40, 500))).astype(np.float32)
    kernel = RbfKernel(features[:100], lambda axes: features @ axes)
    squares = euclidean_distances(features, squared=True)
    expected, members = np.exp(-2 * squares / squares.mean()), np.arange(0, 300, 7)
    np.testing.assert_allclose(kernel.among(members), expected[np.ix_(members, members)], atol=1e-3)
    coefficients = random.normal(size=(len(members), 2)).astype(np.float32)
    np.testing.assert_allclose(kernel.times(members, coefficients), expected[:, members] @ coefficients, atol=1e-2)


def test_labels_that_no_straight_cut_separates_are_learned(ranked):
    _, scorer, _ = ranked
    heads = scorer.paired
    looks = PCA(1, random_state=0).fit_transform(heads.matrix.standardised(np.arange(len(heads.matrix))))[:, 0]
    middling = (np.abs(looks.argsort().argsort() / len(looks) - 0.5) < 0.2).astype(float)
    labels = np.empty(len(looks))
    labels[heads.buildings] = np.where(np.arange(len(looks)) % 2, middling, np.nan)
    (head,) = heads.fit([labels])
    both, linear = heads.apply([head, replace(head, examples={})])[::2].T
    assert roc_auc_score(middling[::2], both) > roc_auc_score(middling[::2], linear)


def test_self_training_on_a_sample_ranks_as_well(ranked, monkeypatch):
    _, scorer, truth = ranked
    monkeypatch.setattr(feature_matrix, "SAMPLE_SIZE", 150)
    (scores,) = scores_from(Scorer(scorer.features), np.full(len(truth), np.nan))
    assert roc_auc_score(truth, scores) > 0.98


def test_folds_keep_blocks_whole_and_hide_their_labels(ranked):
    _, scorer, truth = ranked
    folds = cross_validation.spatial_folds(scorer.features, truth)
    blocks = scorer.features.footprints.centres // 400
    for fold, labels in enumerate(folds.training_labels(truth)):
        tested = folds.rows[folds.fold == fold]
        assert not set(map(tuple, blocks[tested])) & set(map(tuple, blocks[~np.isnan(labels)]))
    assert cross_validation.spatial_folds(scorer.features, np.where(truth == 1, 1, np.nan)) is None


def test_shuffled_labels_score_chance_when_held_out(ranked):
    _, scorer, truth = ranked
    shuffled = np.random.default_rng(0).permutation(truth)
    folds = cross_validation.spatial_folds(scorer.features, shuffled)
    held_out = folds.held_out(scorer.score(scorer.fit(folds.training_labels(shuffled))))
    measured = cross_validation.measure(folds, held_out)
    assert measured["auc"]["low"] < 0.5 < measured["auc"]["high"]
    by_fold = [roc_auc_score(folds.destroyed[folds.fold == n], held_out[folds.fold == n]) for n in set(folds.fold)]
    assert measured["auc"]["value"] == pytest.approx(np.mean(by_fold), abs=1e-4)
    precision = average_precision_score(folds.destroyed, held_out)
    assert measured["average_precision"]["value"] == pytest.approx(precision, abs=1e-4)


def test_the_summary_sets_accuracy_beside_area_and_says_what_it_was_measured_on(ranked):
    result, scorer, truth = ranked
    metrics = result.summary["metrics"]
    areas = result.buildings.sort_index().to_crs("EPSG:32637").area
    fold = cross_validation.spatial_folds(scorer.features, truth).fold
    by_fold = [roc_auc_score(truth[fold == number], areas[fold == number]) for number in set(fold)]
    assert metrics["area_alone"]["auc"]["value"] == pytest.approx(np.mean(by_fold), abs=1e-3)
    assert metrics["ranking"]["auc"]["value"] > 0.98
    assert "labels supplied" in metrics["measured_on"]
