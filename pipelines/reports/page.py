"""The frame of every page: escaped templates, one stylesheet, and scripts that load nothing from outside."""

import gzip
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from plotly.io.json import to_json_plotly

from ..shortening import shortened
from . import wording
from .charts import THEME

TEMPLATES = Path(__file__).with_name("templates")
PAGES = {"links": "report.html", "clusters": "clusters.html", "leaderboard": "leaderboard.html"}
PLOT_HEIGHT = 300
FILTERS = (
    "number",
    "amount",
    "signed",
    "percent",
    "measured",
    "counted",
    "duration",
    "moment",
    "words",
    "label",
)


def render_page(
    template: str, script_url: str | None = None, templates: Path = TEMPLATES, **context: Any
) -> str:
    """The page holds its script, unless a server offers `script()` at `script_url`.

    A caller's own folder of `templates` can build on those here.
    """
    return _environment(templates).get_template(template).render(script_url=script_url, **context)


def write_page(path: Path, page: str) -> Path:
    """As a new file: a reader never sees half of it, and a hard link to the old one keeps its content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(page.encode())
    return draft.replace(path)


@cache
def script() -> str:
    """Plotly, and the few lines that draw a page's figures with it."""
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    return f"{plotly.read_text('utf-8')}\n{(TEMPLATES / 'draw.js').read_text('utf-8')}"


@cache
def _packed_script() -> dict[str, Markup]:
    """The script at two fifths of its size, what unpacks it, and the hashes that let those two run."""
    unpack = (TEMPLATES / "unpack.js").read_text("utf-8")
    hashes = (b64encode(sha256(code.encode()).digest()).decode() for code in (unpack, script()))
    return {
        "gzip": Markup(b64encode(gzip.compress(script().encode(), 6, mtime=0)).decode()),
        "unpack": Markup(unpack),
        "hashes": Markup(" ".join(f"'sha256-{each}'" for each in hashes)),
    }


def _figure_json(figure: Any) -> str:
    layout = {"height": PLOT_HEIGHT, **figure.get("layout", {}), "template": THEME}
    return to_json_plotly({"data": figure["data"], "layout": layout})


@cache
def _environment(templates: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([templates, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(wording, name) for name in FILTERS}
    environment.filters |= {"figure_json": _figure_json, "shortened": shortened}
    environment.tests["numeric"] = wording.is_number
    environment.globals["packed_script"] = _packed_script
    return environment
