"""python -m benchmarks DATA [NAME...] runs the named benchmarks, or all of them."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

HELPERS = {
    "__main__",
    "catalogue_tasks",
    "commands",
    "generated",
    "logs",
    "measure",
    "peers",
    "planted",
    "protocols",
}


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in modules if module.name not in HELPERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("data", type=Path, help="the folder of logs")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(names)}")
    for name in arguments.names or names:
        print(f"\n## {name}\n", flush=True)
        import_module(f"benchmarks.{name}").run(arguments.data)


if __name__ == "__main__":
    main()
