"""The names of the ranker's inputs, by which saved weights find their place among today's."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...graph import Schema
from ...signals.features import COLUMN, columns
from ...signals.features.attributes import attribute_columns
from .network import BY_COLUMN


class EncoderScore(NamedTuple):
    """The last columns of a row. All are 0 without an encoder, and in the queries that it has learned from."""

    encoder_score: np.ndarray  # asinh of it
    encoder_bounded_score: np.ndarray
    encoder_knows_target: np.ndarray
    encoder_present: float


ENCODER_COLUMNS = EncoderScore._fields
# Formats 1 and 2 name no features. They had the first so many of today's, which a test holds in place.
UNNAMED_COLUMNS = 87


def input_columns(schema: Schema) -> dict[str, str]:
    """In order, each with its signal."""
    return columns(schema) | dict.fromkeys(ENCODER_COLUMNS, "The encoder's score")


def unnamed_columns(schema: Schema, has_encoder: bool) -> list[str]:
    return [*list(COLUMN)[:UNNAMED_COLUMNS], *attribute_columns(schema), *ENCODER_COLUMNS[:has_encoder]]


def require_columns(saved: Sequence[str], known: Container[str]) -> None:
    for name in saved:
        if name not in known:
            raise InputError(
                f"The model reads the feature {name!r}, which this release lacks. Upgrade tidegraph."
            )


def rearranged(weights: dict[str, Tensor], saved: Sequence[str], wanted: Sequence[str]) -> dict[str, Tensor]:
    """Weights for the `saved` columns as weights for the `wanted` ones. Any other column counts for nothing."""
    require_columns(saved, wanted)
    places, result = torch.tensor([wanted.index(name) for name in saved]), dict(weights)
    for name, value in weights.items():
        if name.startswith("networks.") and name.split(".", 2)[2] in BY_COLUMN:
            if value.shape[-1] != len(saved):
                raise ValueError(f"{name} has {value.shape[-1]} columns for {len(saved)} features")
            result[name] = value.new_zeros(*value.shape[:-1], len(wanted)).index_copy_(-1, places, value)
    return result
