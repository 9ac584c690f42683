"""Other projects' models, set up to do the same work as ours."""
