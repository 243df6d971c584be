"""Makes docs/gallery.jpg: frames of the built-ins above, and their labels below."""

import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import posegen
from posegen import pages
from posegen.data.dataset import Dataset
from posegen.formats.images import encode_jpeg
from posegen.recipe.keys import ViewKeys

SHOTS: list[dict[str, Any]] = [
    {"objects": "puck,block,bracket,nut,cone", "seed": 11},
    {"objects": "bracket,nut", "seed": 4, "copies": 3},
    {"objects": "bracket,block", "seed": 2, "scene": "bin", "copies": 14},
    {"objects": "puck,block,bracket,cone", "seed": 9, "scene": "floating"},
]


def main() -> None:
    columns = []
    for settings in SHOTS:
        with tempfile.TemporaryDirectory() as folder:
            views: ViewKeys = {}
            if settings.get("scene") != "bin":
                views = {"apparent_size": 0.28, "elevation": 35, "aim": 0.1}
            summary = posegen.build(n=1, samples=4, views=views, sensor={"exposure": 0.3}, out=folder, **settings)
            frame = Dataset(summary.path).reader(0).frame(0)
            assert frame.rgb is not None and frame.stored_depth is not None
            depth = cv2.equalizeHist(cv2.normalize(frame.stored_depth, None, 255, 0, cv2.NORM_MINMAX, cv2.CV_8U))
            labels = cv2.applyColorMap(255 - depth, cv2.COLORMAP_BONE)[..., ::-1].copy()
            for mask in frame.visible_masks or []:
                pages.outline(labels, mask, (255, 160, 0))
            columns.append(np.vstack([frame.rgb, labels]))
    Path(__file__).parent.with_name("docs").joinpath("gallery.jpg").write_bytes(
        encode_jpeg(pages.fitted(np.hstack(columns), 1600), 85)
    )


if __name__ == "__main__":
    main()
