"""A small generated town with awkward buildings, ranked once and copied for each test that changes it."""

import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from toprank import rank_damage
from toprank.damage.demo import Town, write_town

SCRIPT = "</script><img src=x onerror=window.attacked=1>"
FORMULA = "=1+1"
MARKUP = "a&b <b>\"ğ'\x01"
HOSTILE_IDS = [SCRIPT, FORMULA, MARKUP]
UNSEEN_IDS = ["far away", "no shape"]


@dataclass(frozen=True)
class RankedTown:
    files: Town
    footprints: gpd.GeoDataFrame
    truth: pd.Series
    """By id, for the buildings in the images."""
    run: Path

    def rank(self, **options):
        inputs = {"pre": self.files.pre, "post": self.files.post, "buildings": self.footprints, "out": self.run}
        return rank_damage(**inputs | options)

    def answers(self, ids):
        return pd.DataFrame({"id": list(ids), "destroyed": self.truth[list(ids)].to_numpy()})


def ranked_town(tmp_path_factory):
    original = _original(tmp_path_factory.getbasetemp() / "original-town")
    return replace(original, run=shutil.copytree(original.run, tmp_path_factory.mktemp("town") / "run"))


@cache
def _original(folder):
    files = write_town(folder, blocks=(5, 4), seed=1)
    seen = gpd.read_file(files.buildings)
    # Collapsed buildings reach the top of the list, and so every page.
    seen.loc[seen.index[seen["truly_destroyed"] == 1][:3], "id"] = HOSTILE_IDS
    far = shapely.affinity.translate(seen.geometry[0], -0.02)
    unseen = gpd.GeoDataFrame({"id": UNSEEN_IDS}, geometry=[far, None], crs=seen.crs)
    footprints = pd.concat([seen[["id", "geometry"]], unseen], ignore_index=True)
    town = RankedTown(files, footprints, seen.set_index("id")["truly_destroyed"], folder / "run")
    town.rank()
    return town
