"""What a trend looks like: the class's visual styles, and the parts of a logo that earn its score."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from toprank.designs.features import Matrix, Pixels, unit_rows
from toprank.designs.images import SIDE
from toprank.designs.model import Model
from toprank.designs.traits import TRAITS, background_colour

_MAX_STYLES = 4
_MIN_MEMBERS_PER_STYLE = 6
_EXAMPLES = 6
_MAX_STYLE_TRAITS = 3
_WINDOW = 22
_WINDOWS = [
    np.s_[top : top + _WINDOW, left : left + _WINDOW]
    for top, left in product(range(0, SIDE - _WINDOW + 1, 14), repeat=2)
]


@dataclass(frozen=True)
class Style:
    traits: list[str]
    """What most sets its icons apart from all the others."""
    examples: NDArray[np.intp]
    """The class's own icons that are closest to its centre."""
    in_class: float
    """The share of the class's designs that have the style."""
    elsewhere: float


def find_styles(
    embeddings: Matrix, traits: NDArray[np.bool_], member: NDArray[np.bool_], order: NDArray[np.intp], seed: int
) -> list[Style]:
    """Cluster the top quarter of a held-out ranking. Give one row a design in `order`, the most typical first.

    The clustering sees no label, so a style's shares are not fitted to the icons that they count.
    """
    from sklearn.cluster import KMeans

    size = member[order].sum()
    if size in (0, len(order)):
        return []
    top = order[: max(len(order) // 4, min(size, len(order) // 2))]
    rows = unit_rows(embeddings[top])
    wanted = np.clip(member[top].sum() // _MIN_MEMBERS_PER_STYLE, 1, _MAX_STYLES)
    clusters = KMeans(min(wanted, len(np.unique(rows, axis=0))), n_init=4, random_state=seed % 2**32).fit(rows)
    overall = traits[order].mean(axis=0)
    styles = []
    for cluster, centre in enumerate(clusters.cluster_centers_):
        inside = clusters.labels_ == cluster
        own = inside & member[top]
        in_class, elsewhere = own.sum() / size, (inside & ~own).sum() / (len(order) - size)
        if in_class > elsewhere:
            examples = top[own][np.argsort(-rows[own] @ centre)[:_EXAMPLES]]
            # Words that fit the style, but few of the examples beside them, would only confuse.
            shares = np.minimum(traits[top[inside]].mean(axis=0), traits[examples].mean(axis=0))
            clearest = np.argsort(overall - shares)
            names = [TRAITS[trait] for trait in clearest if shares[trait] >= max(overall[trait] + 0.1, 0.3)]
            styles.append(Style(names[:_MAX_STYLE_TRAITS], examples, float(in_class), float(elsewhere)))
    return sorted(styles, key=lambda style: style.elsewhere - style.in_class)


def occlusion_maps(icon: Pixels, model: Model, known: int | None) -> Matrix:
    """(classes, SIDE, SIDE): how far each score falls when the pixels around are painted out.

    `known` is the model's icon with the same design, if there is one.
    """
    masks = np.zeros((len(_WINDOWS), SIDE, SIDE), bool)
    for mask, window in zip(masks, _WINDOWS, strict=True):
        mask[window] = True
    covered = np.where(masks[..., None], background_colour(icon), icon)
    has_ink = (covered != icon).any(axis=(1, 2, 3))
    scores = model.score_pixels(np.concatenate([icon[None], covered[has_ink]]), model.folds_for(known))
    return np.tensordot((scores[0] - scores[1:]).T, (masks / masks.sum(axis=0))[has_ink], 1).astype(np.float32)
