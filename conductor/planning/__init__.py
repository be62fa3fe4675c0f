"""From a project's specs to the nodes of a run, and the id of all that each would make."""
