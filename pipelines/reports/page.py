"""The frame of every page: escaped templates, one stylesheet, and scripts that load nothing from outside."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from plotly.io.json import to_json_plotly

from . import wording
from .charts import THEME

TEMPLATES = Path(__file__).with_name("templates")
PLOT_HEIGHT = 300
FILTERS = ("number", "signed", "percent", "measured", "counted", "duration", "moment", "words", "label")


def render_page(
    template: str, script_url: str | None = None, templates: Path = TEMPLATES, **context: Any
) -> str:
    """The page holds its script, unless a server offers `script()` at `script_url`.

    A caller's own folder of `templates` can build on those here.
    """
    return _environment(templates).get_template(template).render(script_url=script_url, **context)


def write_page(path: Path, template: str, **context: Any) -> Path:
    page = render_page(template, **context)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page.encode())
    return path


@cache
def script() -> str:
    """Plotly, and the few lines that draw a page's figures with it."""
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    return f"{plotly.read_text('utf-8')}\n{(TEMPLATES / 'draw.js').read_text('utf-8')}"


def _script_hash() -> str:
    return b64encode(sha256(script().encode()).digest()).decode()


def _figure_json(figure: Any) -> str:
    parts = figure if isinstance(figure, dict) else figure.to_plotly_json()
    layout = {"height": PLOT_HEIGHT, **parts.get("layout", {}), "template": THEME}
    return to_json_plotly({"data": parts["data"], "layout": layout})


@cache
def _environment(templates: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([templates, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in FILTERS:
        environment.filters[name] = getattr(wording, name)
    environment.filters["figure_json"] = _figure_json
    environment.tests["numeric"] = wording.is_number
    environment.globals |= {"script": lambda: Markup(script()), "script_hash": _script_hash}
    return environment
