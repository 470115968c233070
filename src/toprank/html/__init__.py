"""What every page shares: templates, inlined assets and pictures."""

import base64
import io
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import jinja2
from markupsafe import Markup
from PIL import Image


def render(package: str, template: str, /, **values: object) -> str:
    """Fill a template from a package's `templates/`. Values are escaped, so users' text stays text."""
    return _environment(package).get_template(template).render(**values)


def data_uri(picture: Image.Image, kind: str = "JPEG", quality: int = 85) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=quality)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _plotly_script() -> Markup:
    # Only the bundled JavaScript is needed, and importing the package would cost more than the report does.
    package = find_spec("plotly")
    assert package is not None
    assert package.origin is not None
    return Markup((Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


@cache
def _environment(package: str) -> jinja2.Environment:
    """A package's own templates and static files come before the shared ones."""
    templates, static = (
        jinja2.FileSystemLoader([str(files(owner) / kind) for owner in (package, __name__)])
        for kind in ("templates", "static")
    )
    environment = jinja2.Environment(
        loader=templates,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        static=lambda name: Markup(static.get_source(environment, name)[0]), plotly_script=_plotly_script
    )
    environment.filters["thousands"] = "{:,.0f}".format
    return environment
