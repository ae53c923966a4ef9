"""The argument parser, and the commands that need only the engine."""
