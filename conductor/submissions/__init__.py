"""Hand a run to a Ray cluster, follow it, and fetch its results."""
