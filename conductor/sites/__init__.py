"""The conductor's side of a site: probing it, its actors, and sending it jobs."""
