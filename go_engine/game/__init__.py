"""The Python-level game model: move history, rule sets, scoring and coordinates."""
