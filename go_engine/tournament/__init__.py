"""Matches and tournaments: configuration, scheduling, refereeing, stored results, ratings and reports."""
