"""The steps: each reads from storage, calls a pipeline and writes to storage."""

from .. import storage  # noqa: F401  (it sets the defaults that Prefect reads at import)
