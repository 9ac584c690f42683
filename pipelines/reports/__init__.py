"""Reports: a run's JSON artifacts, and the HTML pages that are rendered from them alone."""
