"""The parts that are fitted after a model's own weights. A model of format 3 or earlier has none."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..cores import on_all_cores
from ..graph import History, Schema
from ..graph.arrays import slices
from .chance import PairChance, both
from .forecaster import Forecast, Forecaster
from .rate import SourceRate, rate_inputs

SOURCES_AT_ONCE, FORECASTS_AT_ONCE = 8192, 2048
PARTS = {"forecaster": Forecaster, "chance": PairChance, "rate": SourceRate}


class Heads(nn.Module):
    forecaster: Forecaster | None
    chance: PairChance | None
    rate: SourceRate | None

    def __init__(self, schema: Schema, horizon: int) -> None:
        super().__init__()
        self.schema, self.horizon = schema, horizon
        self.forecaster = self.chance = self.rate = None
        self.register_load_state_dict_pre_hook(Heads._build_saved)

    def forecast(self, history: History, sources: np.ndarray, time: int) -> Forecast:
        forecaster = self.forecaster
        assert forecaster

        def of_part(part: slice) -> Forecast:
            return forecaster.forecast(self.read(history, sources[part], np.full(len(sources[part]), time)))

        parts = on_all_cores(of_part, slices(len(sources), FORECASTS_AT_ONCE))
        return Forecast(*np.concatenate([np.zeros((len(Forecast._fields), 0), np.float32), *parts], 1))

    def read(self, history: History, sources: np.ndarray, times: np.ndarray) -> list[Tensor]:
        assert self.forecaster
        return self.forecaster.read(history, self.schema, self.horizon, sources, times)

    @torch.no_grad()
    def adjusted(
        self, history: History, sources: np.ndarray, times: np.ndarray, scores: np.ndarray, ahead: bool
    ) -> np.ndarray:
        """`scores` [Q, C] hold if the source acts; these also count whether it will. Each row keeps its order.

        For the horizon, the result is the log-odds of the pair having a goal event in it.
        """
        head = self.chance if ahead else self.rate
        for part in slices(len(sources), SOURCES_AT_ONCE) if head else ():
            assert head
            own = torch.from_numpy(scores[part]).to(head.network.mean.device)
            if ahead:
                assert self.forecaster
                inputs = self.read(history, sources[part], times[part])
                active, amounts = self.forecaster(*inputs)
                own = both(active[:, None], head(PairChance.describe(inputs[0], amounts), own))
            else:
                described = rate_inputs(history, self.schema, sources[part], times[part])
                own = head(torch.from_numpy(described).to(own.device), own)
            scores[part] = own.cpu().numpy()
        return scores

    def _build_saved(self, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        for name, part in PARTS.items():
            if (saved := weights.get(f"{prefix}{name}.network.mean")) is not None and not getattr(self, name):
                setattr(self, name, part().to(saved.device))
