"""The `fetch` and `prepare` commands."""
