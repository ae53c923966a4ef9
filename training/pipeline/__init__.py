"""`train all`: every stage within one time budget, followed by matches and a report."""
