"""The account of one ingest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class IngestResult:
    events: int  # in the store afterwards
    nodes: int
    added: int = 0
    duplicates: int = 0
    rejected: int = 0  # anonymous rows included
    anonymous: int = 0
    replaced: int = 0  # stored events that were corrected, or deleted from their table
    notes: tuple[str, ...] = ()

    @property
    def read(self) -> int:
        return self.added + self.duplicates + self.rejected

    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("events", "nodes", "added", "duplicates", "rejected")}

    def __str__(self) -> str:
        lines = list(self.notes)
        if self.read:
            anonymous = f" ({self.anonymous:,} of them anonymous)" if self.anonymous else ""
            lines.append(
                f"Read {self.read:,} rows: {self.added:,} added, {self.duplicates:,} duplicates, "
                f"{self.rejected:,} rejected{anonymous}."
            )
        if self.replaced:
            lines.append(f"Removed {self.replaced:,} stored events that were corrected or deleted.")
        return "\n".join([*lines, f"The store holds {self.events:,} events among {self.nodes:,} nodes."])
