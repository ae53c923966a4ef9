import sys
from pathlib import Path

from go_engine.cli import main

if __name__ == "__main__":
    # `python -m` searches the working directory first, where a user's data.py would shadow the package `data`.
    if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parents[1]:
        del sys.path[0]
    sys.exit(main())
