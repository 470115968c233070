"""The constants that define the default method. `benchmarks/damage_constants.py` tests each, leaving one event out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RankingConfig:
    """Scores are standardised before they are added, so each weight is in standard deviations."""

    rubble_in_teacher: float = 0.6
    """Beside change, at 1. Change alone would take any other large change for collapse."""
    pseudo_positive_share: float = 0.04
    """Collapse is usually rare, and a larger share would teach what intact buildings look like."""
    self_training_alpha: float = 100
    """Strong, since pseudo-labels are noisy."""
    pre_discount: float = 0.3
    """What looked like a ruin before, such as a building site, is less likely to be a new one."""
    change_in_score: float = 0.4
    neighbours_in_score: float = 0.2
    """Collapses cluster, and rubble spills over."""
    open_ground_discount: float = 1
    """For cells. Gravel and scrub look like rubble, but have few buildings around.
    It was chosen on all the scenes of `benchmarks/damage_cells.py`."""

    alpha: float = 400
    kernel_alpha: float = 0.02
    """The penalties of the linear and the RBF RankSVM, before they are scaled by `effective_n ** -alpha_decay`."""
    alpha_decay: float = 0.75
    kernel_weight: float = 1
    """Of the RBF RankSVM, beside the linear one."""
    pre_gain: float = 0.6
    neighbour_gain: float = 1.2
    summary_gain: float = 4.5
    """Beside the post features, at 1. Under one penalty, a column with a larger gain is trusted sooner."""
    unsupervised_effective_n: float = 7
    """The ranking with no labels counts as much as 14 destroyed and 14 intact labels."""
