"""Fuzzes one of the project's parsers with atheris, with bounds checks in the kernels. It needs the extra `fuzz`."""

import argparse
import pkgutil
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path
from random import Random

import atheris

from go_engine import core

INSTRUMENTED_PACKAGES = ["go_engine", "gtp", "data", "sgfmill", "tomllib", "tarfile"]
# numba cannot compile instrumented bytecode.
KERNEL_MODULES = [module.name for module in pkgutil.iter_modules(core.__path__, "go_engine.core.")]


def run_fuzzer(target_name: str, run_count: int, seed: int, directory: Path) -> None:
    with atheris.instrument_imports(include=INSTRUMENTED_PACKAGES, exclude=KERNEL_MODULES):
        from tests.stress.fuzz_targets import TARGETS
    target, corpus_directory = TARGETS[target_name], directory / "corpus"

    def mutate_input(data: bytes, max_size: int, seed: int) -> bytes:
        mutated = target.mutate_input(data, Random(seed)) if seed % 2 else atheris.Mutate(data, max_size)
        return bytes(mutated[:max_size])

    corpus_directory.mkdir()
    for index, sample in enumerate(target.samples):
        target.run(sample, directory)  # libFuzzer would report kernel compilation as a timeout.
        (corpus_directory / str(index)).write_bytes(sample)
    options = [f"-runs={run_count}", f"-seed={seed}", "-timeout=60", "-len_control=0", "-max_len=3072"]
    argv = [sys.argv[0], str(corpus_directory), *options]
    atheris.Setup(argv, lambda data: target.run(data, directory), custom_mutator=mutate_input)
    atheris.Fuzz()


def main() -> None:
    epilog = "A failing input is saved in the working directory as crash-HASH."
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog)
    parser.add_argument("target", choices=["gtp", "sgf", "archive", "replies", "tournament"])
    parser.add_argument("--runs", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        # libFuzzer exits without running clean-up code, so it runs in a child process.
        child = Process(target=run_fuzzer, args=(arguments.target, arguments.runs, arguments.seed, Path(directory)))
        child.start()
        child.join()
    sys.exit(child.exitcode)


if __name__ == "__main__":
    main()
