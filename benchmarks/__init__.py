"""Benchmarks on public logs, which are named by the folder they lie in."""
