"""Commands that speak GTP."""
