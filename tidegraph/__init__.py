"""Next-link recommendations and clusters from raw interaction logs."""
