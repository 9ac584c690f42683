"""JODIE (Kumar, Zhang and Leskovec 2019)."""

from .model import JODIE, JODIESettings

__all__ = ["JODIE", "JODIESettings"]
