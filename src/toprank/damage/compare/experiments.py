"""Trains every method in every fold. A fold's code is given no label of its test buildings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d.network import Floats, Form, Network
from toprank.damage.cnn3d.search import RANK_SVM, Classifier, Search, best_threshold
from toprank.damage.cnn3d.split import TrainValSplit, train_val_split
from toprank.damage.cnn3d.training import dense_logits, retrain_dense
from toprank.damage.compare import entries
from toprank.damage.compare.classifiers import CLASSIFIERS, top_push
from toprank.damage.compare.entries import Entry, Outcome
from toprank.damage.compare.networks import ChipStore, training
from toprank.damage.core import Mask, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.cross_validation import Folds
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.damage.ranking.scorer import Model, Scorer
from toprank.progress import Progress

Outcomes = Iterator[tuple[Entry, Outcome]]


@dataclass(frozen=True)
class HeldOut:
    margins: NDArray[np.float64]
    """One for each tested building, from the fold that did not see it."""
    settings: list[str]
    """What the grid search chose in each fold."""


def run_experiments(
    features: BuildingFeatures, labels: Values, folds: Folds, progress: Progress
) -> dict[Entry, HeldOut]:
    scorer = Scorer(features)
    known = folds.training_labels(labels)
    splits = [train_val_split(features, each) for each in known]
    chips = ChipStore(features, np.concatenate([folds.rows, *(split.rows for split in splits)]), progress)
    results: dict[Entry, HeldOut] = {}
    with training(splits, chips, progress) as trained:
        for number, networks in enumerate(trained):
            tested = folds.fold == number
            title = f"Fold {number + 1} of {len(splits)}"
            fold = Fold(scorer, known[number], splits[number], folds.rows[tested], title, progress)
            for entry, outcome in fold.outcomes(networks, chips):
                result = results.setdefault(entry, HeldOut(np.full(len(tested), np.nan), []))
                result.margins[tested] = outcome.margins
                result.settings.append(outcome.setting)
    return results


@dataclass(frozen=True)
class Fold:
    scorer: Scorer
    labels: Values
    split: TrainValSplit
    tested: NDArray[np.intp]
    title: str
    progress: Progress

    def outcomes(self, networks: dict[Form, Network], store: ChipStore) -> Outcomes:
        yield from self._by_encoder()
        chips, tested = store[self.split.rows], store[self.tested]
        for form, network in networks.items():
            if form is Form.TEMPORAL:
                yield from self._classifiers(network, network.features(chips), network.features(tested))
            else:
                tuning = network.features(chips[self.split.tuning])
                yield entries.with_input(form), self._dense(network, tuning, network.features(tested))

    def _classifiers(self, network: Network, features: Floats, tested: Floats) -> Outcomes:
        """All on the convolutions of one network, as in the paper's Fig. 4."""
        destroyed, tuning = self.split.destroyed, self.split.tuning
        yield entries.REFERENCE, self._dense(network, features[tuning], tested)
        retrained = retrain_dense(network, features[~tuning], destroyed[~tuning])
        yield (
            entries.with_classifier(entries.DENSE, entries.IMBALANCED),
            self._dense(retrained, features[tuning], tested),
        )

        trials: dict[Entry, tuple[Classifier, Mask | None]] = {
            entries.with_classifier(name, sampling): (classifier, used)
            for name, classifier in CLASSIFIERS.items()
            for sampling, used in ((entries.UNDERSAMPLED, undersample(self.split)), (entries.IMBALANCED, None))
        }
        trials[entries.CNN3D] = RANK_SVM, None
        search = Search(features, destroyed, tuning)
        for done, (entry, trial) in enumerate(trials.items(), 1):
            tuned = search.tune(*trial)
            yield entry, Outcome(tuned.head(tested) - tuned.threshold, tuned.head.kernel.name.value)
            self.progress(f"{self.title}, SVMs", done, len(trials))

    def _dense(self, network: Network, tuning: Floats, tested: Floats) -> Outcome:
        return Outcome(dense_logits(network, tested) - self._threshold(dense_logits(network, tuning)))

    def _by_encoder(self) -> Outcomes:
        tuning = self.split.rows[self.split.tuning]
        without_tuning = self.labels.copy()
        without_tuning[tuning] = np.nan
        label_sets = [self.labels, without_tuning]
        columns = {
            entries.DEFAULT: self.scorer.score(self.scorer.fit(label_sets)),
            entries.TOP_PUSH: self.scorer.score(self.scorer.fit(label_sets, top_push)),
            entries.NO_LABELS: self.scorer.score([Model()]),
            entries.AREA: np.log(self.scorer.features.footprints.sizes)[:, None],
        }
        for entry, scores in columns.items():
            yield entry, Outcome(scores[self.tested, 0] - self._threshold(scores[tuning, -1]))

    def _threshold(self, tuning_scores: NDArray[np.floating]) -> float:
        return best_threshold(self.split.destroyed[self.split.tuning], tuning_scores)


def undersample(split: TrainValSplit) -> Mask:
    """As many of the commoner class as of the rarer, both among the tuning buildings and among the rest."""
    used = np.zeros(len(split.rows), bool)
    for part in (split.tuning, ~split.tuning):
        kinds = [np.flatnonzero(part & kind) for kind in (split.destroyed, ~split.destroyed)]
        for members in kinds:
            used[seeded_sample(members, min(map(len, kinds)))] = True
    return used
