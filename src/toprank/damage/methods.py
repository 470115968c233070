"""Runs the chosen method on an analysed scene."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d import split
from toprank.damage.cnn3d.model import train_cnn3d
from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pooling import STAGES
from toprank.damage.labels.merging import TrainingLabels
from toprank.damage.ranking.config import RankingConfig
from toprank.damage.ranking.cross_validation import MIN_OF_EACH, Accuracy, assess, spatial_folds
from toprank.damage.ranking.scorer import Model, Scorer
from toprank.damage.ranking.severity import assess_severity
from toprank.damage.saved_model.container import check_writable
from toprank.damage.saved_model.model import CNN3D, DEFAULT, Origin, SavedModel
from toprank.damage.saved_model.transfer import combine, saved_scores
from toprank.errors import InputError
from toprank.progress import Progress

RANKING, RANKING_STEPS = "Ranking", 4
"""The steps check the labels, fit, score and test."""
_ENOUGH_FOR_A_NETWORK = 50


@dataclass(frozen=True)
class Ranking:
    scores: Values
    basis: str
    """What the order rests on, as a phrase for the reader."""
    accuracy: Accuracy | None = None
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    held_out: Values | None = None
    """For each labelled building that can be tested, its score by a model that saw no label from its block."""
    severity: dict[str, Any] | None = None
    """Whether the scene shows widespread collapse: a `level`, "widespread" or "little", and a `sentence`."""
    alarms: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Method:
    """The settings that decide how features become scores."""

    method: str | None = None
    model: str | Path | None = None
    save_model: str | Path | None = None

    def check(self, training: TrainingLabels, has_pre: bool) -> None:
        """Refuse, before the long work, what cannot succeed."""
        any_destroyed = (training.labels == 1).any()
        if self._method == CNN3D and not self._saved:
            split.require_torch()
            split.require_pre(has_pre)
            split.require_labels(training.labels)
        if self.save_model is not None:
            if self._saved:
                raise InputError(
                    "`save_model` keeps the model that one scene's labels train, so it cannot go with `model`. Run it "
                    "separately into the same `out`, which reuses the features."
                )
            if not any_destroyed:
                raise InputError(
                    "`save_model` keeps the model that labels train. Give `labels` with some destroyed buildings."
                )
            check_writable(Path(self.save_model))

    @property
    def stages(self) -> int:
        """Of the encoder, which the features must come from."""
        return self._saved.stages if self._saved else STAGES

    def rank(self, scorer: Scorer, training: TrainingLabels, progress: Progress) -> Ranking:
        labels = np.where(scorer.features.seen, training.labels, np.nan)
        if self._method == CNN3D and not self._saved:
            ranking = self._by_new_network(scorer, labels, progress)
        else:
            ranking = self._by_encoder(scorer, labels, training.testable, progress)
        severity = assess_severity(scorer, confirmed=int((labels == 1).sum()))
        progress(RANKING, RANKING_STEPS, RANKING_STEPS)
        return replace(ranking, severity=severity.summary, alarms=severity.alarms)

    @cached_property
    def _saved(self) -> SavedModel | None:
        return None if self.model is None else SavedModel.load(Path(self.model))

    @cached_property
    def _method(self) -> str:
        name = self.method.strip().lower() if self.method else None
        if name not in (None, DEFAULT, CNN3D):
            raise InputError(f"`method` takes {DEFAULT} or {CNN3D}. Got {self.method}.")
        if self._saved and name not in (None, self._saved.method):
            raise InputError(f"{self.model} holds a {self._saved.method} model, not {name}. Leave out `method`.")
        return self._saved.method if self._saved else name or DEFAULT

    @property
    def _settings(self) -> dict[str, Any]:
        model = self._saved and {"file": Path(str(self.model)).name} | vars(self._saved.origin)
        return {"method": self._method, "model": model, "ranking": asdict(RankingConfig())}

    def _by_encoder(self, scorer: Scorer, labels: Values, testable: NDArray[np.bool_], progress: Progress) -> Ranking:
        features, saved, notes = scorer.features, self._saved, []
        if saved:
            saved.origin.require_like(features)
            familiar = saved.origin.covers(features) & testable & ~np.isnan(labels)
            if familiar.any():
                testable = testable & ~familiar
                notes.append(
                    f"{familiar.sum():,} labels lie where the saved model was trained, so no accuracy figure uses them."
                )
        folds = spatial_folds(features, labels, testable)
        progress(RANKING, 1, RANKING_STEPS)
        models = scorer.fit([labels, *(folds.training_labels(labels) if folds else [])])
        progress(RANKING, 2, RANKING_STEPS)
        scores = scorer.score(models)
        if saved:
            scores = combine(scorer, models, scores, saved, saved_scores(scorer, saved, progress))
        progress(RANKING, 3, RANKING_STEPS)
        if self.save_model is not None:
            _require_head(model := scorer.fit([labels], for_other_scenes=True)[0])
            SavedModel(Origin.of(features, labels), model).save(Path(self.save_model))

        count = int((~np.isnan(labels)).sum())
        trained = bool(models[0].paired or models[0].post_only)
        if count and not trained:
            lacking = (
                "leave no other building to compare with"
                if (labels == 1).any()
                else "name no destroyed building in view"
            )
            notes.append(f"The labels {lacking}, so they do not change the order.")
        elif count and folds is None:
            notes.append(
                f"No held-out AUC is stated: that takes at least {MIN_OF_EACH} destroyed and {MIN_OF_EACH} "
                f"intact buildings, from several parts of the area, that no ranking or audit chose."
            )
        accuracy = held_out = None
        if folds:
            held_out = np.full(len(labels), np.nan)
            held_out[folds.rows] = folds.held_out(scores[:, 1:])
            accuracy = assess(features, folds, held_out[folds.rows])
        return Ranking(
            scores[:, 0],
            self._basis(features, count if trained else 0, unused=count > 0),
            accuracy,
            notes,
            self._settings,
            held_out,
        )

    def _basis(self, features: BuildingFeatures, labelled: int, unused: bool) -> str:
        if labelled:
            local = f"{labelled:,} labelled buildings"
        else:
            local = "change between the images" if features.paired.any() else "the post image alone"
        if not self._saved:
            return local if labelled or unused else f"{local}, with no labels"
        return f"{local} and a saved model of {self._saved.origin.destroyed + self._saved.origin.intact:,} labels"

    def _by_new_network(self, scorer: Scorer, labels: Values, progress: Progress) -> Ranking:
        features = scorer.features
        planned = split.train_val_split(features, labels)
        cnn, chosen = train_cnn3d(features, planned, progress)
        heads = Model(post_only=scorer.post_only.fit([labels], linear_only=not scorer.needs_post_only)[0])
        model = SavedModel(Origin.of(features, labels), heads, cnn)
        scores = saved_scores(scorer, model, progress)
        if self.save_model is not None:
            model.save(Path(self.save_model))

        notes = [
            "No accuracy is stated, since one network was trained on all the labels. `toprank damage compare` "
            "measures it, by training again in every fold."
        ]
        if (fewer := min(planned.destroyed.sum(), (~planned.destroyed).sum())) < _ENOUGH_FOR_A_NETWORK:
            notes.append(f"{fewer} buildings of one kind are few to train a network on. Prefer the default method.")
        if scorer.needs_post_only:
            notes.append("The network needs both dates, so the default method scored the buildings with no pre image.")
        basis = f"a 3D CNN trained on {len(planned.rows):,} labelled buildings"
        return Ranking(scores, basis, None, notes, self._settings | chosen)


def _require_head(model: Model) -> None:
    if model.post_only is None:
        raise InputError(
            "No model can be saved: the imagery must show a destroyed building of the labels, and some other "
            "building. Check `labels`, or leave out `save_model`."
        )
