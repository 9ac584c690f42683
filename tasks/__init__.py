"""Prefect tasks: each reads from storage, calls a pipeline and writes to storage."""
