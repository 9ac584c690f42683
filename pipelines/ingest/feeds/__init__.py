"""Databases and lake tables. Each night reads on from where the last one stopped."""
