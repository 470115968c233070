"""The whole command on a repeated scene, beside the lightest peer's network alone.

python benchmarks/damage_speed.py SCENE WORK [--large] [--million] [--isolated]
"""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

COMMAND = Path(sys.executable).with_name("toprank")


def timed(*arguments):
    """Wall seconds, CPU seconds and peak gigabytes of one run of the command."""
    start = time.perf_counter()
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"toprank {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def rank(scene, run, *options):
    pre, post, buildings = (next(scene.glob(f"{name}.*")) for name in ("pre", "post", "buildings"))
    return timed("damage", "rank", "--pre", pre, "--post", post, "--buildings", buildings, "--out", run, *options)


def repeat(scene, folder, side, raster_suffix, kept=None):
    """Lay out side x side copies of a scene, with all of their buildings or a sample."""
    import geopandas as gpd
    import pandas as pd
    import rasterio
    import rasterio.shutil

    folder.mkdir(parents=True, exist_ok=True)
    for date in ("pre", "post"):
        with rasterio.open(source := (scene / f"{date}.tif").resolve()) as file:
            crs, transform, (height, width) = file.crs, file.transform, file.shape
        size = f'xSize="{width}" ySize="{height}"'
        bands = "".join(
            f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{colour}</ColorInterp>'
            + "".join(
                f"<SimpleSource><SourceFilename>{source}</SourceFilename><SourceBand>{band}</SourceBand>"
                f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x * width}" yOff="{y * height}" {size}/>'
                "</SimpleSource>"
                for x in range(side)
                for y in range(side)
            )
            + "</VRTRasterBand>"
            for band, colour in enumerate(("Red", "Green", "Blue"), 1)
        )
        mosaic = (
            f'<VRTDataset rasterXSize="{side * width}" rasterYSize="{side * height}"><SRS>{crs}</SRS>'
            f"<GeoTransform>{str(transform.to_gdal())[1:-1]}</GeoTransform>{bands}</VRTDataset>"
        )
        if raster_suffix == "vrt":
            (folder / f"{date}.vrt").write_text(mosaic)
        else:
            layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "jpeg", "photometric": "ycbcr"}
            rasterio.shutil.copy(mosaic, folder / f"{date}.tif", driver="GTiff", jpeg_quality=90, **layout)
    shapes = gpd.read_file(next(scene.glob("buildings.*"))).to_crs(crs).geometry
    shapes = [
        (shapes.sample(kept, random_state=x * side + y) if kept else shapes).translate(
            x * width * transform.a, y * height * transform.e
        )
        for x in range(side)
        for y in range(side)
    ]
    buildings = gpd.GeoDataFrame(geometry=pd.concat(shapes, ignore_index=True)[:1_000_000]).to_crs("EPSG:4326")
    buildings.assign(id="b" + buildings.index.astype(str)).to_file(folder / "buildings.gpkg")


def label_all(scene, copies):
    """Give every building of the copies the label that it has in the scene."""
    import numpy as np
    import pandas as pd
    import pyogrio

    own, repeated = (
        pyogrio.read_dataframe(next(each.glob("buildings.*")), read_geometry=False)[["id"]] for each in (scene, copies)
    )
    truth = pd.read_csv(scene / "truth.csv", index_col="id")["destroyed"][own["id"]]
    repeated.assign(destroyed=np.resize(truth, len(repeated))).to_csv(copies / "truth.csv", index=False)


def count_buildings(scene):
    import pyogrio

    return pyogrio.read_info(next(scene.glob("buildings.*")))["features"]


def peer_rate():
    """Buildings a second of one ResNet-50 pass at 128 px in PyTorch float32, at its best batch size."""
    import torch
    from torch import nn

    def layer(inputs, outputs, size, stride=1):
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    class Bottleneck(nn.Module):
        def __init__(self, inputs, width, stride):
            super().__init__()
            relu = nn.ReLU(inplace=True)
            parts = layer(inputs, width, 1), relu, layer(width, width, 3, stride), relu, layer(width, 4 * width, 1)
            self.branch = nn.Sequential(*parts)
            self.shortcut = nn.Identity() if inputs == 4 * width else layer(inputs, 4 * width, 1, stride)

        def forward(self, values):
            return self.branch(values).add_(self.shortcut(values)).relu_()

    layers, inputs = [layer(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).eval()
    rates = []
    with torch.inference_mode():
        for size in (8, 32):
            network(batch := torch.randn(size, 3, 128, 128))
            start = time.perf_counter()
            for _ in range(96 // size):
                network(batch)
            rates.append(96 / (time.perf_counter() - start))
    return max(rates)


def apart(function, *arguments):
    """Run in another process, since a child inherits this one's peak memory."""
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def first_run(scene, run, *options):
    shutil.rmtree(run, ignore_errors=True)
    count, (wall, cpu, memory) = apart(count_buildings, scene), rank(scene, run, *options)
    report = (run / "report.html").stat().st_size / 1e6
    print(
        f"{scene.name}: {count:,} buildings in {wall:.1f} s ({cpu:.0f} CPU s), {count / wall:.0f} a second, "
        f"peak {memory:.2f} GB, report {report:.1f} MB",
        flush=True,
    )
    return count / wall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--large", action="store_true", help="also 3 x 3 copies of the repeated scene, in one file")
    parser.add_argument(
        "--million", action="store_true", help="also a million buildings, from 7 x 7 copies of the repeated scene"
    )
    parser.add_argument("--isolated", action="store_true", help="also 20 buildings in each of those copies")
    given = parser.parse_args()
    scene, work = given.scene, given.work

    print(f"--help: {statistics.median(timed('--help')[0] for _ in range(5)):.2f} s")
    first_run(scene, work / "run")
    reruns = [rank(scene, work / "run", "--labels", scene / "truth.csv")[0] for _ in range(3)]
    print(f"rerun with every label: {statistics.median(reruns):.2f} s")

    repeated = work / "repeated"
    if not repeated.exists():
        apart(repeat, scene, repeated, math.ceil(math.sqrt(20_000 / apart(count_buildings, scene))), "tif")
    rate, peer = first_run(repeated, work / "repeated-run"), apart(peer_rate)
    print(f"ResNet-50 alone: {peer:.1f} a second. Ratio: {rate / peer:.1f}", flush=True)
    for name, *layout in (("large", 3, "tif"), ("isolated", 7, "vrt", 20), ("million", 7, "vrt")):
        if getattr(given, name):
            apart(repeat, repeated, work / name, *layout)
            print(f"  {first_run(work / name, work / f'{name}-run') / rate:.0%} of the repeated scene's rate")
    if given.million:
        apart(label_all, scene, work / "million")
        print("With every label:")
        first_run(work / "million", work / "million-run", "--labels", work / "million" / "truth.csv")


if __name__ == "__main__":
    main()
