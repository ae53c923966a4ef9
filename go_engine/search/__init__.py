"""Move selection: tree search, time control, endgame evaluation and players."""
