"""Import every benchmark module, so that `make lint` fails if one imports a renamed name."""

import importlib
import pkgutil

import benchmarks


def main() -> None:
    for module in pkgutil.walk_packages(benchmarks.__path__, prefix="benchmarks."):
        importlib.import_module(module.name)


if __name__ == "__main__":
    main()
