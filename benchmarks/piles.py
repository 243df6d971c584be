"""How soon parts are ready for a bin, and how fast piles of the first build in a container, against 40 brackets.

python benchmarks/piles.py tote.stl flange.stl housing.stl plate.stl:in --units mm --n 1000

Times are CPU seconds of one process. A part's own unit follows a colon.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import posegen

_PREPARE = """
import sys
from pathlib import Path
from posegen.generation.objects.prepare import prepare
from posegen.generation.objects.sources import find_sources
from posegen.recipe.loading import load_recipe
(source,) = find_sources(load_recipe(objects=[sys.argv[1]], units=sys.argv[2], scene="bin"))
prepare(source, Path(sys.argv[3]))
"""


def cpu_seconds(cache: Path, *arguments: object) -> float:
    """Run Python with these arguments and this cache of objects."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"POSEGEN_CACHE": str(cache)}
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def frame_rate(name: str, folder: Path, frames: int, *flags: object) -> float:
    """Build piles of 40, once a first scene has filled the cache, and print the rate and the worst contact."""
    command = ["-m", "posegen", "build", "--scene", "bin", "--copies", 40, "--workers", 1, *flags]
    cpu_seconds(folder, *command, "--n", 1, "--out", folder / f"{name}-warm")
    rate = frames / cpu_seconds(folder, *command, "--n", frames, "--out", folder / name)
    piles = [frame.meta["sampled"] for frame in posegen.load(folder / name)]
    penetration = max(pile["penetration_mm"] for pile in piles)
    gap = max(pile["largest_gap"] for pile in piles)
    print(f"{name}: {rate:.1f} frames a second, penetration up to {penetration:.2f} mm, gap up to {gap:.1%}")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("container", type=Path)
    parser.add_argument("parts", nargs="+")
    parser.add_argument("--units", default="mm")
    parser.add_argument("--n", type=int, default=1000, help="frames; 0 times the preparation alone")
    args = parser.parse_args()
    parts = [part.partition(":")[::2] for part in args.parts]
    for path, units in parts:
        with tempfile.TemporaryDirectory() as cache:
            seconds = cpu_seconds(Path(cache), "-c", _PREPARE, path, units or args.units, cache)
        print(f"{Path(path).name}: ready in {seconds:.1f} s")
    if not args.n:
        return
    with tempfile.TemporaryDirectory() as folder:
        baseline = frame_rate("brackets", Path(folder), args.n, "--objects", "bracket")
        flags = "--objects", parts[0][0], "--container", args.container, "--units", args.units
        print(f"ratio: {frame_rate('parts', Path(folder), args.n, *flags) / baseline:.2f}")


if __name__ == "__main__":
    main()
