"""What every page shares: templates, inlined assets and pictures."""

import base64
import io
from functools import cache
from importlib.resources import files

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from PIL import Image


def render(package: str, template: str, /, **values: object) -> str:
    """Fill a template from a package's `templates/`. Values are escaped, so users' text stays text."""
    return _environment(package).get_template(template).render(**values)


def data_uri(picture: Image.Image, kind: str = "JPEG", quality: int = 85) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=quality, optimize=kind == "JPEG")
    return f"data:image/{kind.lower()};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def json_text(value: object) -> Markup:
    """Compact JSON that is safe inside a script element."""
    return htmlsafe_json_dumps(value, separators=(",", ":"), allow_nan=False)


def _leaflet(name: str) -> Markup:
    return Markup((files("xstatic.pkg.leaflet") / "data" / name).read_text(encoding="utf-8"))


def _css_string(text: str) -> Markup:
    """Every character is escaped, so that no text can end the string or its style element."""
    return Markup('"' + "".join(f"\\{ord(character):06x}" for character in text) + '"')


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
    environment.globals.update(static=lambda name: Markup(static.get_source(environment, name)[0]), leaflet=_leaflet)
    environment.filters.update(thousands="{:,.0f}".format, json=json_text, css_string=_css_string)
    return environment
