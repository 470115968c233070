import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from toprank.cli.main import app
from toprank.damage.cnn3d import training
from toprank.damage.compare import measures
from toprank.damage.demo import write_town

TITLE = "<img src=x onerror=alert(1)> & town"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The command on spatial folds of coarsened imagery, in this process so that its training can be cut short."""
    folder = tmp_path_factory.mktemp("compare")
    town = write_town(folder, blocks=(5, 4))
    (folder / "report.html").write_text("an earlier ranking")
    options = {"pre": town.pre, "post": town.post, "buildings": town.buildings, "labels": town.truth}
    options |= {"out": folder, "title": TITLE, "resolution": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "STEPS", 2)
        patch.setattr(training, "DENSE_STEPS", 2)
        patch.setattr(measures, "RESAMPLES", 20)
        done = CliRunner().invoke(app, ["damage", "compare", *(f"--{key}={value}" for key, value in options.items())])
    assert done.exit_code == 0, done.exception
    assert "Fold 5 of 5" in done.stderr
    assert str(folder / "comparison.html") in done.stdout
    return folder


def test_the_table_has_every_row_and_agrees_with_the_held_out_scores(out):
    table, held_out = pd.read_csv(out / "comparison.csv"), pd.read_csv(out / "held_out.csv")
    assert table["table"].value_counts().to_dict() == {"inputs": 4, "classifiers": 8, "toprank": 5}
    assert held_out["id"].tolist() == pd.read_csv(out / "truth.csv")["id"].tolist()
    folds = [fold for _, fold in held_out.groupby("fold") if fold.destroyed.nunique() == 2]
    for row in table.itertuples():
        expected = np.mean([roc_auc_score(fold.destroyed, fold[row.method]) for fold in folds])
        assert row.auc == pytest.approx(expected, abs=1e-4)
        assert row.auc_low <= row.auc <= row.auc_high
    assert table.set_index("method").loc["default", "auc"] > 0.9
    assert (out / "report.html").read_text() == "an earlier ranking"


def test_the_page_shows_the_tables_the_curves_and_two_linked_maps(out, open_report):
    table, held_out = pd.read_csv(out / "comparison.csv"), pd.read_csv(out / "held_out.csv")
    page = open_report(out / "comparison.html")
    assert page.inner_text("h1") == TITLE
    assert page.locator("#roc-inputs polyline").count() == 4

    default = table.set_index("method").loc["default"]
    precision = page.locator("#toprank tr").nth(1).locator("td:visible").nth(5)
    assert precision.inner_text().startswith(f"{default.precision:.3f}")
    page.check("#balance")
    assert precision.inner_text().startswith(f"{default.balanced_precision:.3f}")

    def marked(element):
        return page.evaluate(f"{element}.buildings.classes.filter((destroyed) => destroyed).length")

    assert marked("truth") == held_out.destroyed.sum()
    for method in ("default", "footprint area alone"):
        page.select_option("#method", method)
        assert marked("predicted") == (held_out[method] > 0).sum()

    whole = page.evaluate("predicted.leaflet.getZoom()")
    page.click("#truth .leaflet-control-zoom-in")
    page.wait_for_function(f"predicted.leaflet.getZoom() > {whole + 0.9}")
