"""New logos against a saved analysis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toprank.designs.duplicates import fingerprints, is_one_colour, known_copies
from toprank.designs.explanation import occlusion_maps
from toprank.designs.features import Matrix, extract_features, unit_rows
from toprank.designs.images import Icon
from toprank.designs.model import Model
from toprank.designs.photographs import find_photographs, is_textured
from toprank.designs.traits import TRAITS, measure_traits
from toprank.progress import Progress

_MAX_REASONS = 3
_REFERENCE_ICONS = 500


@dataclass(frozen=True)
class ClassScore:
    """Where a logo falls in one class's held-out ranking.

    Attributes
    ----------
    label : str
        The class.
    percentile : float or None
        Among all the known icons, from 0 to 100, the most typical. None if the image is no logo, or if the class's
        optimum is zero.
    among_members : float or None
        The same among the class's own icons.
    trend : bool
        Whether the class has a trend. Without one, the percentiles may be chance.
    strength : {"weak", "moderate", "strong"} or None
        The grade of that trend.
    reasons : list of str
        The logo's colours and shapes that the class has more often than the others or, below the 50th percentile,
        less often.
    """

    label: str
    percentile: float | None
    among_members: float | None
    trend: bool
    strength: str | None
    reasons: list[str]


@dataclass(frozen=True)
class Neighbour:
    """A known icon that is similar to a logo.

    Attributes
    ----------
    similarity : float
        A cosine: 1 for the same picture.
    name, label, image : str
        Its name, class and file, as in the analysis.
    shared : list of str
        The colours and shapes that the two have in common.
    position : int
        Its place among the icons of the analysis, from 0.
    """

    similarity: float
    name: str
    label: str
    image: str
    shared: list[str]
    position: int


@dataclass(frozen=True)
class LogoScore:
    """What `score_designs` finds for one image.

    Attributes
    ----------
    image : Path
        The file that was scored.
    classes : list of ClassScore
        The highest percentile first.
    similar : list of Neighbour
        The most similar first.
    copy_of : str or None
        The name of the known icon with the same design.
    is_logo : bool
        False for a photograph or a blank image, which gets no percentiles.
    warning : str or None
        Why the image is unlike the known logos.
    """

    image: Path
    classes: list[ClassScore]
    similar: list[Neighbour]
    copy_of: str | None
    is_logo: bool
    warning: str | None


class Scorer:
    def __init__(self, model: Model, icons: list[Icon], progress: Progress) -> None:
        self._model = model
        self._icons = icons
        self._progress = progress
        self._pixels = np.stack([icon.pixels for icon in icons])
        self._prints = fingerprints(self._pixels)
        self._copies = known_copies(model.fingerprints, self._prints)
        self._known = unit_rows(model.embeddings.astype(np.float32))
        self._sorted_scores = [
            (np.sort(scores), np.sort(scores[own])) for scores, own in zip(model.scores.T, model.members.T, strict=True)
        ]

    def score(self, paths: list[Path], similar: int) -> list[LogoScore]:
        model = self._model
        blocks = extract_features(self._pixels, model.features, self._progress)
        rows, embeddings = model.projection.project(blocks)
        photographs, min_similarity = self._photographs(blocks), self._min_similarity()
        results = []
        for number, (path, embedding) in enumerate(zip(paths, unit_rows(embeddings), strict=True)):
            cosines = (self._known @ embedding).clip(-1, 1)
            copy = self._copies[number]
            is_logo, warning = True, None
            if copy is None:
                is_logo, warning = self._check(number, photographs[number], cosines.max() < min_similarity)
            traits = np.array(TRAITS)[measure_traits(self._icons[number])].tolist() if is_logo else []
            classes = self._class_scores(rows[number] if is_logo else None, model.folds_for(copy), traits)
            copy_of = None if copy is None else model.icons[copy][0]
            results.append(LogoScore(path, classes, self._nearest(cosines, similar, traits), copy_of, is_logo, warning))
        return results

    def occlusion_maps(self, number: int, labels: list[str]) -> Matrix:
        """(labels, SIDE, SIDE) for one of the icons."""
        columns = [[each.label for each in self._model.classes].index(label) for label in labels]
        return occlusion_maps(self._pixels[number], self._model, self._copies[number])[columns]

    def _photographs(self, blocks: list[Matrix]) -> NDArray[np.bool_]:
        features = self._model.features
        if self._model.keep_photographs or "dinov2" not in features:
            return np.zeros(len(self._pixels), bool)
        means = np.split(self._model.projection.mean, np.cumsum([block.shape[1] for block in blocks]))
        return find_photographs(self._pixels, blocks[features.index("dinov2")], means[features.index("dinov2")])

    def _min_similarity(self) -> float:
        """Nearly every known icon has a neighbour closer than this."""
        sample = np.arange(0, len(self._known), 1 + len(self._known) // _REFERENCE_ICONS)
        cosines = self._known[sample] @ self._known.T
        cosines[np.arange(len(sample)), sample] = -1
        return float(np.quantile(cosines.max(axis=1), 0.005))

    def _check(self, number: int, photograph: bool, isolated: bool) -> tuple[bool, str | None]:
        """Whether the image is a logo, and a warning."""
        if photograph:
            return False, "This image is unlike any logo: it looks like a photograph, so it is not ranked."
        if is_one_colour(self._prints[number]):
            return False, "This image is unlike any logo: it is all one colour, so it is not ranked."
        if isolated:
            return True, "This image is unlike any logo in the analysis, so its percentiles mean little."
        if not self._model.keep_photographs and "dinov2" not in self._model.features:
            textured = is_textured(self._pixels[number])
            return True, "This image may be a photograph. If it is, its percentiles mean nothing." if textured else None
        return True, None

    def _nearest(self, cosines: Matrix, count: int, traits: list[str]) -> list[Neighbour]:
        near = np.flatnonzero(cosines >= np.quantile(cosines, max(1 - count / len(cosines), 0), method="lower"))
        neighbours = []
        for icon in near[np.argsort(-cosines[near], kind="stable")][:count].tolist():
            shared = [trait for trait in traits if trait in self._model.traits[icon]]
            name, label, image = self._model.icons[icon]
            neighbours.append(Neighbour(round(float(cosines[icon]), 3), name, label, image, shared, icon))
        return neighbours

    def _class_scores(self, row: Matrix | None, folds: list[int], traits: list[str]) -> list[ClassScore]:
        rankers = self._model.rankers
        by_fold = None if row is None else rankers.scores(row[None], folds)[:, 0]
        results = []
        for column, each in enumerate(self._model.classes):
            overall = own = None
            if by_fold is not None and rankers.weights[folds, column].any():
                overall, own = (
                    round(100 * float(np.searchsorted(scores, by_fold[:, column]).mean()) / len(scores), 1)
                    for scores in self._sorted_scores[column]
                )
            reasons = [
                f"{contrast.trait}, like {contrast.in_class:.0%} of the class and {contrast.elsewhere:.0%} of the rest"
                for contrast in each.contrasts
                if overall is not None
                and contrast.trait in traits
                and (contrast.in_class > contrast.elsewhere) == (overall >= 50)
            ]
            results.append(ClassScore(each.label, overall, own, each.trend, each.strength, reasons[:_MAX_REASONS]))
        return sorted(results, key=lambda result: -(result.percentile or 0))
