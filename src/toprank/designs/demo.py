"""Generated logos in five industries, two of which have a planted trend."""

import colorsys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from toprank.io.files import Manifest, staged, write_csv

PLANTED = ("Energy", "Finance")
PLAIN = ("Media", "Retail", "Transport")
_SHARE_PLANTED = 0.6
_CANVAS = 192
_SYLLABLES = ("al", "bra", "cor", "den", "el", "fi", "gan", "lo", "mer", "no", "or", "pha", "ri", "sol", "ta", "vex")
Colour = tuple[int, ...]


def write_logos(folder: Path, per_class: int = 70, seed: int = 0) -> Path:
    """Draw the logos and return the path of their table. Energy favours warm suns, and Finance navy columns."""
    random = np.random.default_rng(seed)
    motifs = dict(zip(PLANTED, (_sun, _columns), strict=True))
    rows = []
    with staged(folder) as scratch:
        (scratch / "logos").mkdir()
        for sector in (*PLANTED, *PLAIN):
            for number in range(per_class):
                logo = Image.new("RGBA", (_CANVAS, _CANVAS))
                motif = motifs.get(sector, _abstract) if random.random() < _SHARE_PLANTED else _abstract
                motif(ImageDraw.Draw(logo), random)
                image = f"logos/{sector.lower()}-{number}.png"
                logo.reduce(3).save(scratch / image)
                rows.append(("".join(random.choice(_SYLLABLES, 3)).title(), sector, image))
        table = scratch / "companies.csv"
        write_csv(pd.DataFrame(rows, columns=["name", "sector", "image"]), table)
        manifest = Manifest(folder)
        manifest.check([folder / table.name], lambda earlier: earlier.read_bytes() == table.read_bytes())
        manifest.add([table])
    return folder / table.name


def _colour(random: np.random.Generator, hues: tuple[float, float], values: tuple[float, float]) -> Colour:
    rgb = colorsys.hsv_to_rgb(random.uniform(*hues), random.uniform(0.55, 1), random.uniform(*values))
    return tuple(round(255 * channel) for channel in rgb)


def _abstract(draw: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    if random.random() < 0.25:
        draw.rounded_rectangle((0, 0, _CANVAS, _CANVAS), int(random.integers(50)), _colour(random, (0, 1), (0.2, 1)))
    for _ in range(random.integers(2, 4)):
        (x, y), radius = random.uniform(62, 130, 2), random.uniform(30, 62)
        colour, box = _colour(random, (0, 1), (0.35, 1)), (x - radius, y - radius, x + radius, y + radius)
        turn, kind = int(random.integers(8)) * 45, random.integers(4)
        if kind == 0:
            draw.arc(box, turn, turn + 270, colour, int(random.integers(8, 24)))
        elif kind == 1:
            draw.pieslice(box, turn, turn + 180, colour)
        else:
            draw.regular_polygon((x, y, radius), int(random.integers(3, 7)), turn, colour)


def _sun(draw: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    centre, core, reach = random.uniform(80, 112, 2), random.uniform(18, 46), random.uniform(62, 80)
    rays, width = _colour(random, (0.03, 0.15), (0.85, 1)), int(random.integers(6, 15))
    for angle in np.linspace(0, 2 * np.pi, random.integers(8, 15), endpoint=False) + random.uniform(0, 1):
        direction = np.array([np.cos(angle), np.sin(angle)])
        draw.line([*(centre + (core + 9) * direction), *(centre + reach * direction)], rays, width)
    draw.circle(tuple(centre), core, _colour(random, (0.03, 0.15), (0.85, 1)))


def _columns(draw: ImageDraw.ImageDraw, random: np.random.Generator) -> None:
    navy = _colour(random, (0.57, 0.68), (0.25, 0.55))
    left, eaves, base = random.uniform(8, 50), random.uniform(50, 90), random.uniform(140, 180)
    right = _CANVAS - left
    draw.polygon([(left, eaves), (_CANVAS / 2, eaves - random.uniform(20, 48)), (right, eaves)], navy)
    draw.rectangle((left, base - 10, right, base), navy)
    edges = np.linspace(left + 8, right - 8, 2 * random.integers(3, 6))
    for start, end in edges.reshape(-1, 2):
        draw.rectangle((start, eaves + 7, end, base - 17), navy)
