"""Time `damage find` and `damage rank` on a catalog of 2,000 items over a slow link, and count the bytes moved.

    python benchmarks/open_data.py SCENE

SCENE holds pre.tif, post.tif and buildings.geojson. Each image is served from loopback as four Cloud Optimized
GeoTIFFs, with 50 ms before every answer and 20 Mbit/s shared by all. The catalog is flat and states no extent, so
every item has to be fetched.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio import warp, windows

from toprank.encoder import prefetch

ITEMS, LATENCY_SECONDS, BYTES_A_SECOND = 2000, 0.05, 20e6 / 8
TIMES = {"pre": "2022-12-22T08:10:22Z", "post": "2023-02-08T08:20:31Z"}


class Link(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.sent, self.lock, self.free_at = folder, [], threading.Lock(), 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        link, path = self.server, self.server.folder / self.path.lstrip("/")
        size, etag = path.stat().st_size, f'"{path.stat().st_mtime_ns}"'
        first, last = map(int, self.headers.get("Range", f"=0-{size}").split("=")[1].split("-"))
        status = 304 if self.headers.get("If-None-Match") == etag else 206 if "Range" in self.headers else 200
        with path.open("rb") as file:
            file.seek(first)
            content = file.read(0 if status == 304 else last + 1 - first)
        with link.lock:
            link.sent.append((path.name, first, first + len(content)))
            link.free_at = done = max(link.free_at, time.monotonic() + LATENCY_SECONDS) + len(content) / BYTES_A_SECOND
        time.sleep(max(done - time.monotonic(), 0))
        self.send_response(status)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", len(content))
        if status == 206:
            self.send_header("Content-Range", f"bytes {first}-{first + len(content) - 1}/{size}")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def write_item(folder, name, bounds, taken):
    properties = {"datetime": taken, "gsd": 0.5, "eo:cloud_cover": 0, "catalog_id": name.split("_")[0]}
    # Padded to the size of a Maxar item.
    properties["description"] = "x" * 3000
    item = {"type": "Feature", "stac_version": "1.0.0", "id": name, "bbox": bounds, "properties": properties}
    item |= {"geometry": shapely.box(*bounds).__geo_interface__, "links": []}
    (folder / f"{name}.json").write_text(json.dumps(item | {"assets": {"visual": {"href": f"./{name}.tif"}}}))


def publish(scene, folder, items=ITEMS):
    for side, taken in TIMES.items():
        with rasterio.open(scene / f"{side}.tif") as image:
            width, height = -(-image.width // 2), -(-image.height // 2)
            for row, column in product(range(2), repeat=2):
                window = windows.Window(column * width, row * height, width, height).crop(*image.shape)
                profile = {"crs": image.crs, "transform": image.window_transform(window), "count": 3, "dtype": "uint8"}
                profile |= {"width": window.width, "height": window.height, "compress": "jpeg", "quality": 90}
                with rasterio.open(folder / f"{side}_{row}{column}.tif", "w", "COG", **profile) as tile:
                    tile.write(image.read((1, 2, 3), window=window))
                bounds = warp.transform_bounds(image.crs, "EPSG:4326", *image.window_bounds(window))
                write_item(folder, f"{side}_{row}{column}", bounds, taken)
    for number in range(items - 8):
        west, south = bounds[0] + 0.2 + number % 50 * 0.05, bounds[1] + number // 50 * 0.05
        write_item(folder, f"other{number % 60}_{number}", (west, south, west + 0.05, south + 0.05), TIMES["post"])
    links = [{"rel": "item", "href": f"./{path.name}"} for path in folder.glob("*_*.json")]
    (folder / "catalog.json").write_text(json.dumps({"type": "Catalog", "stac_version": "1.0.0", "links": links}))


def bytes_under(buildings, folder):
    """Of the full-resolution blocks that a footprint touches."""
    total = 0
    for path in folder.glob("*.tif"):
        with rasterio.open(path) as tile:
            tree = buildings.to_crs(tile.crs).sindex
            for (row, column), window in tile.block_windows(1):
                if len(tree.query(shapely.box(*tile.window_bounds(window)), "intersects")):
                    total += tile.block_size(1, row, column)
    return total


def timed(*arguments):
    start = time.perf_counter()
    done = subprocess.run(["toprank", "damage", *map(str, arguments)], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return time.perf_counter() - start


def main(scene, work):
    (served := work / "served").mkdir()
    (work / "cache").mkdir()
    shutil.copy(prefetch(), work / "cache")
    os.environ["TOPRANK_CACHE"] = str(work / "cache")
    publish(scene, served)
    footprints = scene / "buildings.geojson"
    buildings = gpd.read_file(footprints).to_crs("EPSG:4326")
    with Link(served) as link:
        threading.Thread(target=link.serve_forever, daemon=True).start()
        area = ",".join(map(str, buildings.total_bounds + np.array([-1, -1, 1, 1]) * 1e-4))
        where = ["--date", "2023-02-06T01:17Z", "--area", area]
        where += ["--catalog", f"http://127.0.0.1:{link.server_port}/catalog.json"]
        print(f"find: {timed('find', *where):.1f} s, and again {timed('find', *where):.2f} s")
        seconds = timed("rank", *where, "--buildings", footprints, "--out", work / "open")
        link.shutdown()
    sent = pd.DataFrame(link.sent, columns=["file", "start", "end"]).query("file.str.endswith('.tif')")
    moved, needed = (sent["end"] - sent["start"]).sum(), bytes_under(buildings, served)
    sent = sent.sort_values(["file", "start"])
    twice = (sent.groupby("file")["end"].shift() - sent["start"]).clip(lower=0).sum()
    print(f"rank: {seconds:.1f} s, {len(sent)} requests for imagery, {moved / 1e6:.2f} MB, {twice:.0f} bytes twice")
    print(f"blocks that hold buildings: {needed / 1e6:.2f} MB, so {moved / needed:.2f} times as much was moved")
    files = ["--pre", served / "pre_*.tif", "--post", served / "post_*.tif", "--buildings", footprints]
    seconds = timed("rank", *files, "--out", work / "own")
    orders = [pd.read_csv(work / run / "buildings.csv")["id"].tolist() for run in ("open", "own")]
    print(
        f"the same files from disk: {seconds:.1f} s, and the order is {'the same' if orders[0] == orders[1] else 'NOT'}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
