"""Lists the benchmarks, or runs one.

A benchmark is a file in a folder of SUBJECTS, with `add_options(parser)` and `run(args)`.
"""

import argparse
import ast
import os
import sys
from importlib import import_module
from pathlib import Path

COMMAND = "python -m benchmarks"
SUBJECTS = ("speed", "scale", "accuracy")
HERE = Path(__file__).parent
FILES = {file.stem: file for name in SUBJECTS for file in sorted(HERE.glob(f"{name}/[!_]*.py"))}


def summary(file: Path) -> str:
    """Read from the source, since importing a benchmark takes seconds."""
    return (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]


def listing() -> str:
    lines = [f"usage: {COMMAND} NAME [options]"]
    for subject in SUBJECTS:
        lines += ["", summary(HERE / subject / "__init__.py")]
        lines += [f"  {n:16}{summary(f)}" for n, f in FILES.items() if f.parent.name == subject]
    return "\n".join(lines)


def main(words: list[str]) -> None:
    name, *options = words or ["--help"]
    if name in ("-h", "--help"):
        print(listing())
        return
    if name not in FILES:
        sys.exit(f"No benchmark is named {name!r}.\n\n{listing()}")
    benchmark = import_module(f"benchmarks.{FILES[name].parent.name}.{name}")
    parser = argparse.ArgumentParser(
        f"{COMMAND} {name}",
        description=benchmark.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    benchmark.add_options(parser)
    args = parser.parse_intermixed_args(options)
    # Ray's workers import the functions that they are sent.
    paths = filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    # Or each command would compile an editable install anew, where pip has compiled its rivals.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    benchmark.run(args)


if __name__ == "__main__":
    main(sys.argv[1:])
