"""Ray clusters over the sites: their nodes, their records, and a lease on them."""
