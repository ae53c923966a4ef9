import os

# Bounds checking must be enabled before numba is imported. Child processes inherit the setting.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
