"""What the rows say about choices that must hold for the whole log."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa


@dataclass
class Evidence:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    rejected_kinds: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, sign: str) -> int:
        return self.counts[sign]

    def note(self, sign: str, rows: np.ndarray, texts: pa.Array | None = None) -> None:
        """Count the rows that show `sign`, and keep the first one's text for messages."""
        if count := int(np.count_nonzero(rows)):
            self.counts[sign] += count
            if texts is not None:
                self.examples.setdefault(sign, texts[int(rows.argmax())].as_py())

    def add(self, later: "Evidence") -> None:
        self.counts += later.counts
        self.rejected_kinds += later.rejected_kinds
        self.notes += later.notes
        self.examples = later.examples | self.examples
