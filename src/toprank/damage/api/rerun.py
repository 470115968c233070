"""Repeats a RUN's last ranking for the labelling page, in a process of its own so that the page stays quick."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

from toprank.errors import ToprankError


def update_outputs(run: Path) -> None:
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(run.resolve())]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        raise ToprankError((done.stderr.strip().splitlines() or ["The ranking was stopped."])[-1])


def _repeat(run: Path) -> None:
    from toprank.damage.api.rank import rank_damage
    from toprank.damage.labelling.saved_arguments import load_arguments

    folder, arguments = load_arguments(run)
    if folder.is_dir():
        os.chdir(folder)
    keywords = inspect.signature(rank_damage).parameters
    rank_damage(**{name: value for name, value in arguments.items() if name in keywords}, out=run)


if __name__ == "__main__":
    try:
        _repeat(Path(sys.argv[1]))
    except (ToprankError, OSError) as error:
        sys.exit(str(error))
