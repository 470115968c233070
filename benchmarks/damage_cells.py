"""`--buildings grid` with both dates and with the post image alone.

    python benchmarks/damage_cells.py SCENES WORK

It counts the top 100 cells that lie within 25 m of a known collapse, and the share of the scene's buildings that lie
within 10 m of any cell. The collapses are Copernicus's Destroyed points where the scene has copernicus.geojson.
"""

import sys
from pathlib import Path

import geopandas as gpd
from damage_accuracy import EARTHQUAKE_SCENES, OTHER_SCENES, read_truth, scene_inputs

from toprank import rank_damage


def measure(scene, run, **changes):
    cells = rank_damage(**scene_inputs(scene) | {"buildings": "grid"} | changes, out=run).buildings
    buildings = gpd.read_file(scene / "buildings.geojson").set_index("id").to_crs(cells.crs).centroid
    collapses = buildings[read_truth(scene).query("destroyed == 1").index]
    if (graded := scene / "copernicus.geojson").exists():
        collapses = gpd.read_file(graded).query("damage_gra == 'Destroyed'").to_crs(cells.crs)
    right = cells.head(100).centroid.dwithin(collapses.union_all(), 25).sum()
    return f"{right} | {buildings.dwithin(cells.union_all(), 10).mean():.0%} |"


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:])
    for name in EARTHQUAKE_SCENES + OTHER_SCENES:
        scene, run = scenes / name, work / f"{name}-cells"
        print(f"| {name} |", measure(scene, run), measure(scene, run, pre=None), flush=True)
