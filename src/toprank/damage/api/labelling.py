"""`toprank damage label`, `suggest`, `import-labels` and `export-labels` as functions."""

import getpass
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from toprank.damage.audit.count import estimate
from toprank.damage.labelling import exchange
from toprank.damage.labelling.session import Session
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.store import ChosenBy, LabelStore
from toprank.damage.outputs.run_outputs import RUN_FILES
from toprank.errors import InputError
from toprank.io.files import refuse_to_overwrite


@dataclass(frozen=True)
class Imported:
    counts: dict[str, int]
    """The file's labels, counted as in `summary.json`."""
    estimate: dict[str, Any] | None
    """As in `summary.json`, once an audit or the labels allow one."""
    notes: list[str]


def suggest_labels(run: str | Path, n: int = 10) -> pd.DataFrame:
    """The `n` buildings to label next, as a table to fill in. They are recorded in `run` as picked by the model."""
    if n < 1:
        raise InputError(f"`n` takes a number of buildings, 1 or more. Got {n}.")
    session = Session(run)
    rows = session.picks(session.known(), n)
    session.store.add_picks(session.building_index.records(rows))
    return exchange.sheet(session, rows, ChosenBy.MODEL)


def draw_audit(run: str | Path, n: int = 200, *, seed: int | None = None, redraw: bool = False) -> pd.DataFrame:
    """A random sample of `n` unlabelled buildings, stratified by score, as a table to fill in.

    While an audit is under way this returns what is left of it, unless `redraw` abandons it.
    """
    session = Session(run)
    known = session.known()
    return exchange.sheet(session, session.audit(known, n, seed, redraw).unanswered(known), ChosenBy.AUDIT)


def import_labels(
    run: str | Path,
    labels: str | Path | pd.DataFrame,
    *,
    labeller: str | None = None,
    label_field: str | None = None,
    positive: Sequence[str] | None = None,
    negative: Sequence[str] | None = None,
    labels_layer: str | None = None,
    crs: str | None = None,
) -> Imported:
    """Save labels in `run`, where every later ranking uses them. They are read as `rank_damage` reads its `labels`."""
    session = Session(run)
    how = {"field": label_field, "positive": positive or (), "negative": negative or (), "layer": labels_layer}
    read = exchange.import_answers(session, labels, labeller or getpass.getuser(), crs=crs, **how)
    known = session.known()
    found = estimate(session.audits, known, ranked=~np.isnan(session.state.scores))
    return Imported(read.counts, found.count, read.notes + known.notes + found.notes)


def export_labels(run: str | Path, file: str | Path | None = None) -> gpd.GeoDataFrame:
    """The labels saved in `run`, written to `file` (.csv or .gpkg) if one is named."""
    if file is not None and Path(file).suffix.lower() not in exchange.EXPORT_SUFFIXES:
        raise InputError(f"Labels are exported to a .csv or a .gpkg file. Got {file}.")
    refuse_to_overwrite([file], run, RUN_FILES)
    store = LabelStore(run)
    try:
        building_index = Session(run).building_index
    except InputError:
        # Labels cannot be made again, so getting them out must not depend on the cache or the imagery.
        if not store.path.exists():
            raise
        building_index = BuildingIndex.last_seen_in(store.answers())
    answers = exchange.saved_answers(store, building_index)
    if file is not None:
        exchange.write_answers(answers, Path(file))
    return answers


def serve_labelling(
    run: str | Path, *, port: int | None = None, labeller: str | None = None, on_ready: Callable[[str], object] = print
) -> None:
    """Serve the labelling page on this machine until interrupted. `on_ready` gets its address."""
    from toprank.damage.labelling.server import serve

    serve(Path(run), port, labeller or getpass.getuser(), on_ready)
