"""HTML reports on training runs: their curves, results and settings."""
