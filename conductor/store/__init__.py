"""The workspace, its ledgers and its verdicts."""
