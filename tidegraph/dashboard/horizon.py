"""How far ahead the published lists and forecasts look, in words."""

import json
from contextlib import suppress

from ..pipelines.graph import Schema
from ..storage.releases import Release


def spoken_horizon(release: Release | None) -> str:
    """Such as `the next 7 days`. It reads the champion's description itself, since `describe` would load torch."""
    if release:
        with suppress(OSError, ValueError):  # `status` names a damaged model, and the tables do without it
            saved = json.loads((release.saved_model / "model.json").read_bytes())
            schema, given = Schema.model_validate(saved["schema"]), saved["settings"].get("horizon")
            ticks = schema.default_horizon if given is None else schema.clock.duration(given)
            return f"the next {schema.clock.spoken(ticks).removeprefix('1 ')}"
    return "the horizon"
