"""Find the compilers and the GPU of a site, and see that they work."""
