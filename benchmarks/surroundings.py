"""What floors and panoramas cost to make: CPU time, and the peak memory of a process that reads a huge panorama."""

import resource
import tempfile
import time
from pathlib import Path

import click
import cv2
import numpy as np
from measure import measure

from posegen.formats import float_images
from posegen.generation.sampling import floors, patterns
from posegen.generation.sampling.streams import Factor, stream

_SEEDS = 10
_FILES = (("16k.hdr", 16, "zip"), ("8k-piz.exr", 8, "piz"), ("16k-dwab.exr", 16, "dwab"), ("1k.hdr", 1, "zip"))
_READ = """
import pathlib, sys
from posegen.generation.sampling.hdri import find_hdris, load_hdri
load_hdri(*find_hdris(sys.argv[1], pathlib.Path(sys.argv[1]).parent))
"""


def write_enlarged(source: Path, path: Path, factor: int, compression: str) -> None:
    """Save a panorama at `factor` times 1024x512."""
    small = float_images.read_resized(source, 1024, 512)
    spec = float_images.library().ImageSpec(1024 * factor, 512 * factor, 3, "half")
    spec.attribute("compression", compression)
    file = float_images.library().ImageOutput.create(str(path))
    file.open(str(path), spec)
    for top in range(0, 512, 16):
        band = cv2.resize(np.minimum(small[top : top + 16], 65000), None, fx=factor, fy=factor)
        file.write_scanlines(top * factor, (top + 16) * factor, 0, band)
    file.close()


@click.command(help=__doc__)
@click.argument("panorama", type=Path)
def main(panorama: Path) -> None:
    cv2.setNumThreads(1)
    start = time.process_time()
    for seed in range(_SEEDS):
        for index, floor in enumerate(floors.FLOORS):
            patterns.painted(stream(seed, Factor.FLOORS, index), floor.painter)
        for index in range(patterns.PATTERN_COUNT):
            patterns.procedural(seed, index)
    click.echo(f"All of a dataset's patterns: {(time.process_time() - start) / _SEEDS:.2f} CPU s\n")

    click.echo("| File | CPU s, with Python's start | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, factor, compression in _FILES:
            write_enlarged(panorama, Path(folder, name), factor, compression)
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            peak = measure("-c", _READ, Path(folder, name)).peak_mb
            click.echo(
                f"| {name} | {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} | {peak:.0f} |"
            )


if __name__ == "__main__":
    main()
