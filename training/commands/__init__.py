"""The commands that train and measure networks."""

import os

from go_engine.storage import get_cache_directory

# By default, importing these libraries creates directories in the home directory and the shared temporary directory.
for _variable, _library in {"MPLCONFIGDIR": "matplotlib", "TORCHINDUCTOR_CACHE_DIR": "torch"}.items():
    if _variable not in os.environ and (_directory := get_cache_directory(_library)):
        os.environ[_variable] = str(_directory)
