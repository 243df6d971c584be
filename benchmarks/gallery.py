"""Makes docs/gallery.jpg: a frame of datasets/metal-bin.toml, beside its labels."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

import posegen
from posegen import pages
from posegen.formats.images import encode_jpeg

ROOT = Path(__file__).parents[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        frame = posegen.load(posegen.build(ROOT / "datasets/metal-bin.toml", out=folder).path)[0].stored
        assert frame.rgb is not None and frame.stored_depth is not None
        depth = cv2.equalizeHist(cv2.normalize(frame.stored_depth, None, 255, 0, cv2.NORM_MINMAX, cv2.CV_8U))
        labels = cv2.applyColorMap(255 - depth, cv2.COLORMAP_BONE)[..., ::-1].copy()
        for mask in frame.visible_masks or []:
            pages.outline(labels, mask, (255, 160, 0))
        (ROOT / "docs/gallery.jpg").write_bytes(encode_jpeg(np.hstack([frame.rgb, labels]), 90))


if __name__ == "__main__":
    main()
