"""Move-by-move review of a game: the analysis, and its output as annotated SGF or an HTML report."""
