"""`toprank damage list-imports` and `withdraw-labels` as functions. They need only the label store."""

from pathlib import Path

import pandas as pd

from toprank.damage.labels.store import LabelStore
from toprank.errors import InputError
from toprank.io.files import local_path


def list_imports(run: str | Path) -> pd.DataFrame:
    """List the files of labels that have been imported into a RUN.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`.

    Returns
    -------
    DataFrame
        Each import's `number`, `time` (UTC), `file` and `labellers`; how many `labels` it held, how many of them said
        `destroyed`, and how many have been `withdrawn`.

    Examples
    --------
    >>> from toprank import list_imports
    >>> list_imports("demo").columns[0]
    'number'
    """
    return LabelStore.of_run(local_path(run)).imports()


def withdraw_labels(run: str | Path, *, import_number: int | None = None, labeller: str | None = None) -> int:
    """Withdraw a whole import, or all of one labeller's labels. Any labels that they replaced stand again.

    Parameters
    ----------
    run : path
        The `out` folder of `rank_damage`.
    import_number : int, optional
        From `list_imports`, or from the result of `import_labels`.
    labeller : str, optional
        In place of `import_number`.

    Returns
    -------
    int
        How many labels were withdrawn. They stay in labels.sqlite, marked.

    Examples
    --------
    >>> from toprank import import_labels, suggest_labels, withdraw_labels
    >>> imported = import_labels("demo", suggest_labels("demo", 3).assign(destroyed=1))
    >>> withdraw_labels("demo", import_number=imported.number)
    3
    """
    store = LabelStore.of_run(local_path(run))
    if import_number is not None and labeller is None:
        if import_number not in store.imports()["number"].tolist():
            raise InputError(f"{run} has no import {import_number}. `toprank damage list-imports` shows the numbers.")
        return store.withdraw_import(import_number)
    if labeller is not None and import_number is None:
        if labeller not in (names := store.answers()["labeller"].unique().tolist()):
            from toprank.damage.vectors.text import listed  # Loads GeoPandas.

            raise InputError(
                f"No label in {run} is by {labeller!r}. The labellers are {listed(filter(None, names), 30)}."
            )
        return store.withdraw_labeller(labeller)
    raise InputError("Give either `import_number` or `labeller`. `toprank damage list-imports` shows the imports.")
