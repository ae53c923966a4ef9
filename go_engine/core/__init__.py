"""The numba kernels used in play. Kernels do not validate their arguments; callers do so in Python."""
