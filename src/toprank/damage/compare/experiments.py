"""Trains every method in every fold. A fold's code is given no label of its test buildings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d.network import Floats, Form, Network
from toprank.damage.cnn3d.search import RANK_SVM, Classifier, GridSearch, best_threshold
from toprank.damage.cnn3d.split import TrainValSplit, train_val_split
from toprank.damage.cnn3d.training import dense_logits, retrain_dense
from toprank.damage.compare import entries
from toprank.damage.compare.classifiers import CLASSIFIERS, top_push
from toprank.damage.compare.entries import Entry, FoldScores, HeldOut
from toprank.damage.compare.networks import ChipStore, train_in_background
from toprank.damage.core import Mask, Values
from toprank.damage.ranking.cross_validation import Folds
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.damage.ranking.scorer import Model, Scorer
from toprank.progress import Progress

Results = Iterator[tuple[Entry, FoldScores]]


def run_experiments(scorer: Scorer, labels: Values, folds: Folds, progress: Progress) -> dict[Entry, HeldOut]:
    features = scorer.features
    known = folds.training_labels(labels)
    splits = [train_val_split(features, each) for each in known]
    chips = ChipStore(features, np.concatenate([folds.rows, *(split.rows for split in splits)]), progress)
    results: dict[Entry, HeldOut] = {}
    with train_in_background(splits, chips, progress) as trained:
        for number, networks in enumerate(trained):
            tested = folds.fold == number
            title = f"Fold {number + 1} of {len(splits)}"
            fold = Fold(scorer, known[number], splits[number], folds.rows[tested], title, progress)
            for entry, scores in fold.results(networks, chips):
                result = results.setdefault(entry, HeldOut(np.full(len(tested), np.nan), []))
                result.margins[tested] = scores.margins
                result.kernels.append(scores.kernel)
    return results


@dataclass(frozen=True)
class Fold:
    scorer: Scorer
    labels: Values
    split: TrainValSplit
    tested: NDArray[np.intp]
    title: str
    progress: Progress

    def results(self, networks: dict[Form, Network], store: ChipStore) -> Results:
        yield from self._by_encoder()
        chips, tested = store[self.split.rows], store[self.tested]
        for form, network in networks.items():
            if form is Form.TEMPORAL:
                yield from self._classifiers(network, network.features(chips), network.features(tested))
            else:
                validation = network.features(chips[self.split.validation])
                yield entries.with_input(form), self._dense(network, validation, network.features(tested))

    def _classifiers(self, network: Network, features: Floats, tested: Floats) -> Results:
        """All on the convolutions of one network, as in the paper's Fig. 4."""
        destroyed, validation = self.split.destroyed, self.split.validation
        yield entries.REFERENCE, self._dense(network, features[validation], tested)
        retrained = retrain_dense(network, features[~validation], destroyed[~validation])
        yield (
            entries.with_classifier(entries.DENSE, entries.IMBALANCED),
            self._dense(retrained, features[validation], tested),
        )

        trials: dict[Entry, tuple[Classifier, Mask | None]] = {
            entries.with_classifier(name, sampling): (classifier, used)
            for name, classifier in CLASSIFIERS.items()
            for sampling, used in ((entries.UNDERSAMPLED, undersample(self.split)), (entries.IMBALANCED, None))
        }
        trials[entries.CNN3D] = RANK_SVM, None
        search = GridSearch(features, destroyed, validation)
        for done, (entry, trial) in enumerate(trials.items(), 1):
            tuned = search.tune(*trial)
            yield entry, FoldScores(tuned.head(tested) - tuned.threshold, tuned.head.kernel.name.value)
            self.progress(f"{self.title}, SVMs", done, len(trials))

    def _dense(self, network: Network, validation: Floats, tested: Floats) -> FoldScores:
        return FoldScores(dense_logits(network, tested) - self._threshold(dense_logits(network, validation)))

    def _by_encoder(self) -> Results:
        validation = self.split.rows[self.split.validation]
        without_validation = self.labels.copy()
        without_validation[validation] = np.nan
        label_sets = [self.labels, without_validation]
        columns = {
            entries.DEFAULT: self.scorer.score(self.scorer.fit(label_sets)),
            entries.TOP_PUSH: self.scorer.score(self.scorer.fit(label_sets, top_push)),
            entries.NO_LABELS: self.scorer.score([Model()]),
            entries.AREA: np.log(self.scorer.features.footprints.sizes)[:, None],
        }
        for entry, scores in columns.items():
            yield entry, FoldScores(scores[self.tested, 0] - self._threshold(scores[validation, -1]))

    def _threshold(self, validation_scores: NDArray[np.floating]) -> float:
        return best_threshold(self.split.destroyed[self.split.validation], validation_scores)


def undersample(split: TrainValSplit) -> Mask:
    """As many of the commoner class as of the rarer, both among the validation buildings and among the rest."""
    used = np.zeros(len(split.rows), bool)
    for part in (split.validation, ~split.validation):
        kinds = [np.flatnonzero(part & kind) for kind in (split.destroyed, ~split.destroyed)]
        for members in kinds:
            used[seeded_sample(members, min(map(len, kinds)))] = True
    return used
