"""The charts that cover a whole analysis."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from toprank.designs.analysis import ClassResult
from toprank.designs.paper import ALPHAS, Comparison
from toprank.metrics import above_all_negatives, roc_auc

_ALPHA_COLOURS = dict(zip(ALPHAS, ("#b3261e", "#e08a00", "#1f6f8b", "#6a4c93"), strict=True))


def save_auc_chart(findings: list[ClassResult], path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(findings)), layout="constrained")
    axes = figure.subplots()
    for row, finding in enumerate(findings):
        colour = "#1f6f8b" if finding.trend else "#9aa3ae"
        axes.plot([finding.interval.low, finding.interval.high], [row, row], color=colour, linewidth=2)
        axes.plot(finding.interval.auc, row, "o", color=colour)
    axes.axvline(0.5, color="black", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(findings)), [finding.label[:40] for finding in findings], parse_math=False)
    axes.set_ylim(len(findings) - 0.5, -0.5)
    axes.set_xlabel("Held-out AUC with its 95% interval (blue: a trend; grey: no evidence)")
    _save(figure, path)


def save_roc_chart(comparison: Comparison, path: Path) -> None:
    methods = list(dict.fromkeys(curve.method for curve in comparison.curves))
    figure = Figure(figsize=(10, 8.6))
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.06, top=0.91, hspace=0.27, wspace=0.17)
    figure.suptitle(f"{comparison.label[:60]} against the rest, on bitmaps", parse_math=False)
    for method, row in zip(methods, figure.subplots(len(methods), 2), strict=True):
        _draw_curves(row[0], comparison, method, held_out=False)
        _draw_curves(row[1], comparison, method, held_out=True)
    _save(figure, path)


def _draw_curves(axes: Axes, comparison: Comparison, method: str, *, held_out: bool) -> None:
    part = comparison.train != held_out
    member = comparison.member[part]
    for curve in (curve for curve in comparison.curves if curve.method == method):
        scores = curve.scores[part]
        result = f"AUC {roc_auc(member, scores):.2f}, ATP {above_all_negatives(member, scores):.0%}"
        label = f"alpha {curve.alpha:g}: {result if np.ptp(curve.scores) else 'optimum is zero'}"
        axes.plot(*roc_curve(member, scores)[:2], color=_ALPHA_COLOURS[curve.alpha], label=label)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle=":")
    axes.set_title(f"{method}: {'held-out' if held_out else 'training fit'}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right", fontsize=9)


def _save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page shows every name, in the browser's fonts.
        figure.savefig(path, dpi=110)
