"""Long-running checks. Run each from the repository root with `python -m tests.stress.NAME --help`."""
