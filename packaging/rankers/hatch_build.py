"""Builds toprank-rankers from toprank's own source files, which an sdist carries with it."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
ROOT = HERE if (HERE / "src").is_dir() else HERE.parents[1]
PACKAGE = ROOT / "src" / "toprank"
PARTS = ("__init__.py", "py.typed", "errors.py", "progress.py", "metrics.py", "evaluation", "rankers")


class SharedSources(BuildHookInterface):
    def initialize(self, version, build_data):
        sdist = self.target_name == "sdist"
        folder = "src/toprank" if sdist else "toprank"
        build_data["force_include"].update({str(PACKAGE / part): f"{folder}/{part}" for part in PARTS})
        build_data["force_include" if sdist else "extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"
