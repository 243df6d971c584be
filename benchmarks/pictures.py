"""Gives some or all frames of a dataset a wrong picture, and counts the frames that the colour check then names."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click
import cv2
import numpy as np

from posegen.data.dataset import Dataset
from posegen.data.encoding import encode_frame
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Image
from posegen.runtime.grouping import spread
from posegen.validation.checking.colour import judge_colour
from posegen.validation.checking.contrast import ContrastMeter
from posegen.validation.checking.hues import HueMeter

rng = np.random.default_rng(0)


def warped(x: int, y: int, zoom: float = 1.0) -> Callable[[Image, Image], Image]:
    def warp(rgb: Image, other: Image) -> Image:
        height, width = rgb.shape[:2]
        A = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, zoom)
        A[:, 2] += x, y
        return np.asarray(cv2.warpAffine(rgb, A, (width, height), borderMode=cv2.BORDER_REFLECT))

    return warp


# The share of frames that get each fault, and the wrong picture, given the right one and that of another scene.
FAULTS: dict[str, tuple[float, Callable[[Image, Image], Image]]] = {
    "None": (0, lambda rgb, other: rgb),
    "Noise": (1, lambda rgb, other: rng.integers(0, 256, rgb.shape, np.uint8)),
    "One from another scene": (1e-9, lambda rgb, other: other),
    "A third from other scenes": (1 / 3, lambda rgb, other: other),
    "Half from other scenes": (1 / 2, lambda rgb, other: other),
    "85% black": (0.85, lambda rgb, other: np.zeros_like(rgb)),
    "Shifted by (5, 0)": (1, warped(5, 0)),
    "Shifted by (-8, 8)": (1, warped(-8, 8)),
    "Zoomed by 10%": (1, warped(0, 0, 1.1)),
    "Red and blue swapped": (1, lambda rgb, other: rgb[..., ::-1].copy()),
}


@click.command(help=__doc__)
@click.argument("path", type=Path)
@click.option("--models", type=Path)
@click.option("--n", default=60, help="Frames, from the first shard or scene. They need visible masks.")
def main(path: Path, models: Path | None, n: int) -> None:
    dataset = Dataset(path, models)
    reader = dataset.reader(0)
    frames = [reader.frame(index) for index in spread(range(len(reader.keys)), n)]
    click.echo("| Fault | Wrong pictures named | Right pictures named | As |\n|---|---|---|---|")
    for name, (share, change) in FAULTS.items():
        hit = set(rng.permutation(len(frames))[: int(np.ceil(share * len(frames)))].tolist())
        meter = ContrastMeter(rendered=True, hues=HueMeter(dataset.models(0)))
        for place, frame in enumerate(frames):
            other = frames[place - len(frames) // 2]
            if place in hit and frame.rgb is not None and other.rgb is not None:
                wrong = frame.replace(rgb=change(frame.rgb, other.rgb))
                stored = {name: getattr(frame, name) for name in ("stored_depth", "visible_masks")}
                meter.add(StoredFrame.from_members(frame.key, encode_frame(wrong), **stored))
            else:
                meter.add(frame)
        verdict = judge_colour(meter.evidence)
        named = {evidence.key: what for evidence in meter.evidence if (what := verdict.fault_of(evidence))}
        caught = sum(frames[place].key in named for place in hit)
        names = ", ".join(what for what, _ in Counter(named.values()).most_common(2))
        click.echo(f"| {name} | {caught}/{len(hit)} | {len(named) - caught}/{len(frames) - len(hit)} | {names} |")


if __name__ == "__main__":
    main()
