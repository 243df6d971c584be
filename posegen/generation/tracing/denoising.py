"""Intel's denoiser. On a CPU it costs more than the paths, so it gets only the parts of a picture that need it."""

import cv2
import mitsuba_oidn as oidn
import numpy as np

from posegen.geometry.arrays import Array

Window = tuple[slice, slice]

_CELL = 4  # pixels
_ROWS = 32  # The sheet's height is a multiple of this, since each new size takes time to set up.


def denoised(layers: Array, quality: str) -> Array:
    """The radiance of (3, H, W, 3) layers of radiance, albedo and normal, without its noise."""
    options = {"hdr": True, "clean_aux": True, "input_scale": 1.0, "quality": getattr(oidn.Quality, quality)}
    return np.asarray(oidn.denoise(*layers, **options))


def denoised_within(layers: Array, noisy: Array, quality: str) -> Array:
    """The same for a picture that is noisy only in a mask. The boxes about its parts are denoised on one sheet."""
    height, width = noisy.shape
    moves, rows = _packed(_boxes(noisy), width)
    if rows >= 0.9 * height:
        return denoised(layers, quality)
    radiance: Array = layers[0].copy()
    if moves:
        sheet = np.zeros((3, -(-rows // _ROWS) * _ROWS, width, 3), np.float32)
        for source, target in moves:
            sheet[:, *target] = layers[:, *source]
        clean = denoised(sheet, quality)
        for source, target in moves:
            radiance[source] = clean[target]
    return radiance


def _boxes(mask: Array) -> list[Window]:
    """Boxes that hold a mask and do not overlap."""
    cells = cv2.dilate(mask.view(np.uint8), np.ones((_CELL + 1, _CELL + 1), np.uint8))[::_CELL, ::_CELL].copy()
    while True:
        stats = cv2.connectedComponentsWithStats(cells, connectivity=4)[2][1:].tolist()
        if all(columns * rows == area for _, _, columns, rows, area in stats):
            break
        for x, y, columns, rows, _ in stats:
            cells[y : y + rows, x : x + columns] = 1
    height, width = mask.shape
    return [
        np.s_[y * _CELL : min((y + rows) * _CELL, height), x * _CELL : min((x + columns) * _CELL, width)]
        for x, y, columns, rows, _ in stats
    ]


def _packed(boxes: list[Window], width: int) -> tuple[list[tuple[Window, Window]], int]:
    """Put each box, the tallest first, as high on a sheet as it goes. Returns where each went, and the rows used."""
    filled = np.zeros(width, int)  # by column
    moves = []
    for box in sorted(boxes, key=lambda box: box[0].start - box[0].stop):
        rows, columns = (span.stop - span.start for span in box)
        tops = np.lib.stride_tricks.sliding_window_view(filled, columns).max(axis=1)
        x = int(tops.argmin())
        y = int(tops[x])
        filled[x : x + columns] = y + rows
        moves.append((box, np.s_[y : y + rows, x : x + columns]))
    return moves, int(filled.max())
