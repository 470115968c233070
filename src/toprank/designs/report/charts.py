"""The charts and other figures with text."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager, get_font
from PIL import Image, ImageOps
from sklearn.metrics import roc_curve

from toprank.designs.analysis import ClassResult
from toprank.designs.paper import ALPHAS, Comparison

_DPI = 110
_TILE, _GAP = 128, 16
_FONT = "DejaVu Sans"
_ALPHA_COLOURS = dict(zip(ALPHAS, ("#b3261e", "#e08a00", "#1f6f8b", "#6a4c93"), strict=True))


def save_auc_chart(findings: list[ClassResult], path: Path) -> None:
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(findings)), layout="constrained")
    axes = figure.subplots()
    for row, finding in enumerate(findings):
        colour = "#1f6f8b" if finding.trend else "#9aa3ae"
        axes.plot([finding.interval.low, finding.interval.high], [row, row], color=colour, linewidth=2)
        axes.plot(finding.interval.auc, row, "o", color=colour)
        axes.text(-0.02, row, **_name(finding.label, 36), ha="right", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(0.5, color="black", linewidth=0.8, linestyle=":")
    axes.set_yticks([])
    axes.set_ylim(len(findings) - 0.5, -0.5)
    axes.set_xlabel("Held-out AUC with its 95% interval (blue: a trend; grey: no evidence)")
    figure.savefig(path, dpi=_DPI)


def save_roc_chart(comparison: Comparison, path: Path) -> None:
    methods = list(dict.fromkeys(curve.method for curve in comparison.curves))
    figure = Figure(figsize=(10, 8.6))
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.06, top=0.91, hspace=0.27, wspace=0.17)
    figure.text(0.5, 0.975, **_name(comparison.label, 80), ha="center", fontsize=12)
    figure.text(0.5, 0.95, "against the rest, on bitmaps", ha="center")
    for method, row in zip(methods, figure.subplots(len(methods), 2), strict=True):
        _draw_curves(row[0], comparison, method, held_out=False)
        _draw_curves(row[1], comparison, method, held_out=True)
    figure.savefig(path, dpi=_DPI)


def _draw_curves(axes: Axes, comparison: Comparison, method: str, *, held_out: bool) -> None:
    part = comparison.train != held_out
    member = comparison.member[part]
    for curve in (curve for curve in comparison.curves if curve.method == method):
        scores = curve.scores[part]
        result = (
            f"AUC {comparison.auc(curve, held_out=held_out):.2f}, ATP {comparison.atp(curve, held_out=held_out):.0%}"
        )
        label = f"alpha {curve.alpha:g}: {result if np.ptp(curve.scores) else 'optimum is zero'}"
        axes.plot(*roc_curve(member, scores)[:2], color=_ALPHA_COLOURS[curve.alpha], label=label)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle=":")
    axes.set_title(f"{method}: {'held-out' if held_out else 'training fit'}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right", fontsize=9)


def save_captioned_row(label: str, subtitle: str, pictures: list[tuple[Image.Image, str]], path: Path) -> None:
    step, height = _TILE + _GAP, _TILE + 96
    width = max(step * len(pictures) + _GAP, 480)
    figure = Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
    # A name has a line of its own: beside other words, right-to-left text would reorder them.
    figure.text(_GAP / width, 1 - 24 / height, **_name(label, width // 10), fontsize=10)
    figure.text(_GAP / width, 1 - 44 / height, subtitle, fontsize=8, color="#5a6675")
    for position, (picture, caption) in enumerate(pictures):
        left = _GAP + position * step
        tile = ImageOps.expand(picture.convert("RGB").resize((_TILE, _TILE), Image.Resampling.NEAREST), 1, "#dde2e8")
        figure.figimage(np.asarray(tile), left, 36, origin="upper")
        figure.text(left / width, 16 / height, **_name(caption, 19), fontsize=7.5)
    figure.savefig(path, dpi=_DPI, pil_kwargs={"compress_level": 1})


def _name(text: str, max_width: int) -> dict[str, Any]:
    """Matplotlib's arguments for a user's text, cut to `max_width` narrow letters, in fonts that have its letters."""
    text = " ".join(text.split())
    widths = np.cumsum([2 if east_asian_width(letter) in "WF" else 1 + 0.3 * letter.isupper() for letter in text])
    if (widths > max_width).any():
        text = text[: (widths < max_width).sum()] + "…"
    families = {letter: _family_with(letter) for letter in text if letter.isprintable()}
    # Code points can be looked up, which empty boxes cannot.
    shown = "".join(letter if families[letter] else f"[{ord(letter):X}]" for letter in text if letter in families)
    fonts = list(dict.fromkeys([_FONT, *filter(None, families.values())]))
    return {"s": shown, "fontfamily": fonts, "parse_math": False}


@cache
def _family_with(letter: str) -> str | None:
    """An installed font that has the letter: Matplotlib's own, or else a sans-serif one if there is any."""
    regular = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight == 400}
    for family in sorted(regular, key=lambda name: (name != _FONT, "Sans" not in name, "Mono" in name, name)):
        with suppress(OSError, RuntimeError, ValueError):
            font = get_font(fontManager.findfont(FontProperties(family=[family]), fallback_to_default=False))
            if "Last Resort" not in family and font.scalable and font.get_char_index(ord(letter)):
                return str(family)
    return None
