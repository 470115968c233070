import shutil
import signal
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import rasterio
from hypothesis import settings
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

from toprank import rank_damage
from toprank.damage.demo import write_town

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def command():
    return str(Path(sys.executable).with_name("toprank"))


@pytest.fixture(scope="session")
def toprank(command):
    """Run the installed command, which must never show a traceback."""

    def run(*arguments, **options):
        done = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("chromium-browser"))


@pytest.fixture
def open_report(browser):
    """Open a file with no network, and fail on any script error or outside request."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    problems = []

    def visit(path):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        page.goto(Path(path).resolve().as_uri())
        return page

    yield visit
    context.close()
    assert not problems


class Village:
    """A small generated scene, to deliver again in other forms and rank."""

    def __init__(self, folders):
        self._folders = folders
        self.files = write_town(folders.mktemp("village"), blocks=(4, 3), seed=1)
        self.inputs = {name: getattr(self.files, name) for name in ("pre", "post", "buildings")}
        with rasterio.open(self.files.pre) as pre, rasterio.open(self.files.post) as post:
            self.pre, self.post, self.crs, self.transform = pre.read(), post.read(), post.crs, post.transform
        self.buildings = gpd.read_file(self.files.buildings).to_crs(self.crs)
        self.truth = pd.read_csv(self.files.truth, index_col="id")["destroyed"]
        centres = self.buildings.set_index("id").centroid
        self.column, self.row = (centres.x - self.transform.c) * 2, (self.transform.f - centres.y) * 2
        self.clean = self.rank()

    def rank(self, **options):
        """The rows by id, with the summary in `attrs`."""
        result = rank_damage(**self.inputs | {"out": self._folders.mktemp("run")} | options)
        table = pd.DataFrame(result.buildings).set_index("id")
        table.attrs = result.summary
        return table

    def write(self, path, pixels, tags=None, descriptions=None, mask=None, **profile):
        path.parent.mkdir(parents=True, exist_ok=True)
        size = dict(zip(("count", "height", "width"), pixels.shape, strict=True), dtype=pixels.dtype)
        with rasterio.open(path, "w", **size, **{"crs": self.crs, "transform": self.transform} | profile) as file:
            file.write(pixels)
            file.update_tags(**tags or {})
            if descriptions:
                file.descriptions = descriptions
            if mask is not None:
                file.write_mask(mask)
        return path

    def agreement(self, table):
        return table["score"].corr(self.clean["score"], method="spearman")

    def auc(self, table):
        scores = table["score"].dropna()
        return roc_auc_score(self.truth[scores.index], scores)


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    return Village(tmp_path_factory)
