"""Times every feature beside its peers, in one run."""

import argparse
import importlib
import pkgutil
import tempfile
from pathlib import Path

from benchmarks import speed
from benchmarks.harness import SIZES

names = [module.name for module in pkgutil.iter_modules(speed.__path__)]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(names)}")
parser.add_argument("--size", choices=SIZES, action="append", help="default: each in turn")
arguments = parser.parse_args()

print("| Size | Job | specflow | Peers: their time, and that over ours | Note |")
print("|---|---|---|---|---|")
for size in arguments.size or SIZES:
    for name in arguments.names or names:
        module = importlib.import_module(f"benchmarks.speed.{name}")
        with tempfile.TemporaryDirectory() as folder:
            try:
                for row in module.compare(Path(folder), size):
                    peers = "; ".join(
                        f"{peer} {seconds:.3g} s, {seconds / row.seconds:.3g}x"
                        for peer, seconds in row.peers.items()
                    )
                    cells = size, row.job, f"{row.seconds:.3g} s", peers, row.note
                    print("|", " | ".join(cells), "|", flush=True)
            except FileNotFoundError as missing:
                print(f"| {size} | {name} | skipped | | {missing} |", flush=True)
