"""``tune``: find the options with which a kernel is fastest at a site, and remember them."""
