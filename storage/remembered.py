"""What the workspace remembers of its settings.

A release holds those that it was made with. Later ones, of a night that was held, failed or had nothing to do, are
in a file of their own, which counts until a run or a promotion publishes again.
"""

from pydantic import BaseModel

from .errors import DamageError
from .files import replace_text
from .releases import Memory, Release
from .workspace import REPAIR, Workspace


class _Unpublished(BaseModel):
    after: str
    memory: Memory


def recall(workspace: Workspace, release: Release | None) -> Memory:
    if workspace.remembered_file.exists():
        try:
            later = _Unpublished.model_validate_json(workspace.remembered_file.read_bytes())
        except ValueError:
            raise DamageError(
                f"{workspace.remembered_file} is damaged, so the rules are in doubt. {REPAIR}"
            ) from None
        if later.after == _last_decision(release):
            return later.memory
    return release.memory if release else Memory()


def remember(workspace: Workspace, release: Release | None, memory: Memory) -> None:
    replace_text(
        workspace.remembered_file,
        _Unpublished(after=_last_decision(release), memory=memory).model_dump_json(),
    )


def _last_decision(release: Release | None) -> str:
    entries = reversed(release.entries if release else [])
    return next((entry.run_id for entry in entries if entry.action in ("run", "promote")), "")
