"""The scene as a RUN keeps it, with no passwords or signatures."""

import re
from pathlib import Path

from toprank.damage.imagery.scene import Scene
from toprank.damage.sources.files import without_secrets
from toprank.io.files import atomic, user_cache

_JSON_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"')


def save_scene(scene: Scene, folder: Path, scratch: Path) -> None:
    """Write into `scratch`, whose files then move to `folder`, an entry of the RUN's cache."""
    whole = scene.to_json()
    harmless = _JSON_TEXT.sub(lambda text: f'"{without_secrets(text[1])}"', whole)
    (scratch / "scene.json").write_text(harmless)
    if harmless != whole:
        with atomic(_private_scene(folder)) as private:
            private.touch(mode=0o600)
            private.write_text(whole)


def open_scene(folder: Path) -> Scene:
    private = _private_scene(folder)
    return Scene.from_json((private if private.exists() else folder / "scene.json").read_text())


def _private_scene(folder: Path) -> Path:
    """Where a scene that holds passwords or signatures is kept whole, out of the RUN."""
    return user_cache() / "scenes" / f"{folder.name}.json"
