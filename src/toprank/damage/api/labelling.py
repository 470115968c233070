"""`toprank damage label` and its companions as functions."""

import getpass
from collections.abc import Callable, Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd

from toprank.damage.api.rerun import update_outputs
from toprank.damage.labelling import exchange
from toprank.damage.labelling.exchange import Imported
from toprank.damage.labelling.session import Session
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.files import LabelOptions
from toprank.damage.labels.store import ChosenBy, LabelStore, Source
from toprank.damage.outputs.run_outputs import RUN_FILES
from toprank.errors import InputError
from toprank.io.files import atomic_export, local_path, refuse_to_overwrite


def suggest_labels(run: str | Path, n: int = 10, *, teams: int | None = None) -> pd.DataFrame:
    """Choose the buildings to label next by active learning, and record in the RUN that the model chose them.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`.
    n : int, default=10
        How many buildings.
    teams : int, optional
        Split them into this many equal, compact groups, numbered from 1 in a column `team`.

    Returns
    -------
    DataFrame
        `id`, an empty `destroyed` to fill in, `longitude` and `latitude` in degrees, and `chosen_by`.

    Examples
    --------
    >>> from toprank import suggest_labels
    >>> suggest_labels("demo", 4, teams=2)["team"].tolist()
    [1, 1, 2, 2]
    """
    _require_positive(n=n, teams=teams)
    session = Session(local_path(run))
    rows = session.suggestions(session.labels(), n)
    session.store.add_suggestions(session.index.records(rows))
    return exchange.sheet(session, rows, ChosenBy.MODEL, teams)


def draw_audit(
    run: str | Path, n: int = 200, *, seed: int | None = None, redraw: bool = False, teams: int | None = None
) -> pd.DataFrame:
    """Draw a random sample of unlabelled buildings, stratified by the delivered ranking, to count the damage.

    While an audit is under way this returns what is left of it. If finished audits leave ranked ground uncovered,
    it draws from that ground alone.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`.
    n : int, default=200
        How many buildings, 10 or more.
    seed : int, optional
        Makes the draw repeatable.
    redraw : bool, default=False
        Abandon any unfinished audit, and draw from all the ground.
    teams : int, optional
        As for `suggest_labels`.

    Returns
    -------
    DataFrame
        As for `suggest_labels`.

    Examples
    --------
    >>> from toprank import draw_audit
    >>> len(draw_audit("demo", 50, seed=1, redraw=True))
    50
    """
    _require_positive(teams=teams)
    session = Session(local_path(run))
    rows = session.audit(n, seed, redraw).unanswered(session.labels())
    return exchange.sheet(session, rows, ChosenBy.AUDIT, teams)


def import_labels(
    run: str | Path,
    labels: str | Path | pd.DataFrame,
    *,
    labeller: str | None = None,
    source: str | None = None,
    trust_labels: bool = False,
    label_field: str | None = None,
    positive: Sequence[str] | None = None,
    negative: Sequence[str] | None = None,
    labels_layer: str | None = None,
    crs: str | None = None,
) -> Imported:
    """Save labels in a RUN, where every later ranking uses them.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`.
    labels : path or DataFrame
        Anything that `rank_damage` takes as `labels`. A blank is no answer.
    labeller : str, optional
        Who made the labels, where the file does not say.
    source : {"imagery", "field"}, optional
        What they were made from, where the file does not say. A field report outranks other labels.
    trust_labels : bool, default=False
        Save the labels even if they contradict the images.
    label_field, positive, negative, labels_layer, crs : optional
        As for `rank_damage`.

    Returns
    -------
    Imported
        The import's `number`, the file's `counts`, the `estimate` as in summary.json or None, and `notes`.

    Raises
    ------
    ToprankError
        If the file cannot be read, or contradicts the images. Nothing is then saved.

    Examples
    --------
    >>> from toprank import import_labels, suggest_labels
    >>> sheet = suggest_labels("demo", 2).assign(destroyed=["destroyed", "can't tell"])
    >>> import_labels("demo", sheet, labeller="Team 1", source="field").counts["destroyed"]
    1
    """
    if source is not None and (source := source.strip().lower()) not in list(Source):
        raise InputError(f"`source` takes {' or '.join(Source)}. Got {source}.")
    options = LabelOptions(
        labels=[labels],
        label_field=label_field,
        positive=positive,
        negative=negative,
        labels_layer=labels_layer,
        trust_labels=trust_labels,
    )
    return exchange.import_answers(Session(local_path(run)), options, crs, labeller, source)


def export_labels(run: str | Path, file: str | Path | None = None) -> gpd.GeoDataFrame:
    """Get the labels that are saved in a RUN, and write them to a file if one is named.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`, or any folder that holds its labels.sqlite.
    file : path, optional
        A .csv or .gpkg file. Only an unchanged earlier export is replaced.

    Returns
    -------
    GeoDataFrame
        A row for each label that nothing has replaced: `id`, `destroyed` (1, 0, or missing for other grades),
        `longitude` and `latitude` in degrees, `time`, `labeller`, `chosen_by`, `grade` and `source`.

    Examples
    --------
    >>> from toprank import export_labels
    >>> "grade" in export_labels("demo", "labels.gpkg")
    True
    """
    if file is not None and Path(file).suffix.lower() not in exchange.EXPORT_SUFFIXES:
        raise InputError(f"Labels are exported to a .csv or a .gpkg file. Got {file}.")
    run = local_path(run)
    refuse_to_overwrite([file], run, RUN_FILES)
    store = LabelStore.of_run(run)
    try:
        index = Session(run).index
    except InputError:
        # Labels cannot be made again, so getting them out must not depend on the cache or the imagery.
        index = BuildingIndex.last_seen_in(store.answers())
    answers = exchange.saved_answers(store, index)
    if file is not None:
        with atomic_export(local_path(file), run) as scratch:
            exchange.write_answers(answers, scratch)
    return answers


def serve_labelling(
    run: str | Path,
    *,
    port: int | None = None,
    labeller: str | None = None,
    share: bool = False,
    host: str | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the labelling page until interrupted. Every request needs the token in its link.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`.
    port : int, optional
        By default 8765, or any if that is taken.
    labeller : str, optional
        The name that the page starts with. By default the login. A shared page asks each person for theirs.
    share : bool, default=False
        Let in colleagues on the local network, over plain HTTP.
    host : str, optional
        With `share`, the one IPv4 address of this machine to listen on. By default, all of them.
    on_ready : callable, default=print
        Called with the link for this machine, and then with any further links for colleagues.

    Examples
    --------
    >>> from toprank import serve_labelling
    >>> serve_labelling("demo", share=True)  # doctest: +SKIP
    """
    from toprank.damage.labelling.links import EVERY_INTERFACE, LOOPBACK
    from toprank.damage.labelling.server import serve

    if host is not None and not share:
        raise InputError("`host` says where to share the page. Give `share` too.")
    if share and labeller:
        raise InputError("A shared page asks each person for their name. Leave out `labeller`.")
    address, name = (host or EVERY_INTERFACE, "") if share else (LOOPBACK, labeller or getpass.getuser())
    serve(local_path(run), address, port, name, update_outputs, on_ready)


def _require_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise InputError(f"`{name}` takes a number, 1 or more. Got {number}.")
