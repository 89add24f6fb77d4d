"""Measure and print the table of benchmarks/README.md: python -m benchmarks.table [NAME ...]"""

import argparse
import importlib
import logging
import pkgutil

import tests.conftest  # noqa: F401 - sets dummy credentials
from benchmarks import measures


def main():
    known = [module.name for module in pkgutil.iter_modules(measures.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no measure {min(unknown)}; use {', '.join(known)}")
    logging.disable()
    modules = [importlib.import_module(f"{measures.__name__}.{name}") for name in names]
    print("| measure | figure | target | |\n|---|---|---|---|")
    for module in sorted(modules, key=lambda module: module.ORDER):
        for row in module.rows():
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
