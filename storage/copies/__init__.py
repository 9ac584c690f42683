"""Copies of the published tables outside the workspace, in folders and databases."""
