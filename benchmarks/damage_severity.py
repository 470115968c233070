"""What the briefing says of districts, by the share of their buildings that fell.

    python benchmarks/damage_severity.py SCENES WORK

A district is a whole scene, or the 60 to 1,000 buildings nearest to one drawn at random.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from damage_accuracy import features_of, read_truth

from toprank.damage.features.encoding import NONE
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.ranking.severity import assess_severity

SIZES, DRAWS = (60, 120, 250, 500, 1000), 8


def districts(scene, run):
    features, random = features_of(scene, run), np.random.default_rng(0)
    destroyed = read_truth(scene).destroyed.reindex(features.buildings["id"]).to_numpy()
    centres = features.footprints.centres
    for size in [len(centres), *(size for size in SIZES * DRAWS if size < 0.9 * len(centres))]:
        rows = np.argsort(np.hypot(*(centres - random.choice(centres)).T))[:size]
        observations = features.observations.copy()
        observations["post"][~np.isin(features.parts.building, rows)] = NONE
        said = assess_severity(Scorer(replace(features, observations=observations)), confirmed=0).summary
        level = said["level"] if said else "neither"
        if size == len(centres):
            print(f"{scene.name}: {level}", flush=True)
        yield np.nanmean(destroyed[rows]), level


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:])
    folders = sorted(path.parent for path in scenes.glob("*/truth.csv"))
    shares, levels = zip(*(each for scene in folders for each in districts(scene, work / scene.name)), strict=True)
    print(pd.crosstab(pd.cut(shares, [0, 0.005, 0.05, 0.1, 1], include_lowest=True), np.array(levels)))
