"""The yardstick: PyG's TGN with 100 dimensions, 10 neighbours and batches of 200, on the first 70% of uci."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.measure import timed

SIZE, NEIGHBOURS, BATCH, HEADS = 100, 10, 200, 2


class PygTGN(nn.Module):
    def __init__(self, ends: np.ndarray, seconds: np.ndarray, device: str) -> None:
        from torch_geometric.nn import TransformerConv
        from torch_geometric.nn.models import tgn

        super().__init__()
        self.device = device
        self.ends, self.seconds = (
            torch.tensor(each, dtype=torch.long, device=device) for each in (ends, seconds)
        )
        self.features = torch.zeros(len(ends), 1, device=device)
        self.nodes = int(ends.max()) + 1
        message = tgn.IdentityMessage(1, SIZE, SIZE)
        self.memory = tgn.TGNMemory(self.nodes, 1, SIZE, SIZE, message, tgn.LastAggregator())
        self.index = tgn.LastNeighborLoader(self.nodes, NEIGHBOURS, device)
        self.attention = TransformerConv(SIZE, SIZE // HEADS, HEADS, dropout=0.1, edge_dim=SIZE + 1)
        self.left, self.right, self.output = nn.Linear(SIZE, SIZE), nn.Linear(SIZE, SIZE), nn.Linear(SIZE, 1)
        self.optimiser = torch.optim.Adam(self.to(device).parameters(), 1e-4)
        self.row_of = torch.empty(self.nodes, dtype=torch.long, device=device)

    def embed(self, nodes: Tensor) -> Tensor:
        around, edges, events = self.index(nodes.unique())
        self.row_of[around] = torch.arange(len(around), device=self.device)
        memory, updated = self.memory(around)
        ages = self.memory.time_enc((updated[edges[0]] - self.seconds[events]).float())
        return self.attention(memory, edges, torch.cat([ages, self.features[events]], 1))[self.row_of[nodes]]

    def epoch(self) -> None:
        self.memory.reset_state()
        self.index.reset_state()
        for start in range(0, len(self.ends), BATCH):
            rows = slice(start, start + BATCH)
            sources, targets = self.ends[rows].T
            embedded = self.embed(torch.stack([sources, targets, torch.randint_like(sources, self.nodes)]))
            positive, negative = self.output((self.left(embedded[0]) + self.right(embedded[1:])).relu())
            self.memory.update_state(sources, targets, self.seconds[rows], self.features[rows])
            self.index.insert(sources, targets)
            self.optimiser.zero_grad()
            (F.softplus(-positive) + F.softplus(negative)).mean().backward()
            self.optimiser.step()
            self.memory.detach()
        self.output.bias.item()  # waits for a GPU to finish


def events_per_second(ends: np.ndarray, seconds: np.ndarray, epochs: int = 2, device: str = "cpu") -> float:
    """In the fastest epoch."""
    model = PygTGN(ends, seconds, device)
    return len(ends) / min(timed(model.epoch)[1] for _ in range(epochs))


def yardstick(data: Path, epochs: int = 2) -> float:
    rows = np.loadtxt(data / "uci" / "CollegeMsg.txt", np.int64)
    rows = rows[: round(0.7 * len(rows))]
    return events_per_second(rows[:, :2], rows[:, 2], epochs)
