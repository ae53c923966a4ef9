"""The Go Text Protocol (GTP): the engine's server, and a client for other engines."""
