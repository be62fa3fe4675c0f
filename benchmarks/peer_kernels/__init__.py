"""The benchmark workloads, as each peer would have them written.

A peer's ``build`` gives three functions: ``load(fields)`` sets the state, ``run(steps)`` advances
it and ``fetch()`` returns its fields. x is the last, contiguous axis. Which of a peer's
``VARIANTS`` is fastest depends on the processor.
"""
