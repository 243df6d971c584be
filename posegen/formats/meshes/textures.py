"""Colours and textures in the one form that a `Mesh` has: 8-bit sRGB, and a texture that repeats."""

import io
from dataclasses import replace
from typing import Literal

import numpy as np
from PIL import Image

from posegen.formats.meshes.baking import bake
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh

Wrap = Literal["repeat", "clamp", "mirror"]

_KTX = b"\xabKTX"
_UNSEEN = 0.01  # a difference in shade
_OVERSHOOT = 1e-3  # Exporters round texture coordinates to about this far outside 0 to 1.
_MAX_PADDED_SPAN = 3  # times the texture's side; a clamped texture that would grow more is baked


def decode_texture(data: bytes) -> Array:
    """Decode an image as 8-bit RGB. The message of a `ValueError` follows the texture's name."""
    if data.startswith(_KTX):
        raise ValueError("is KTX2 (KHR_texture_basisu), which posegen does not read")
    try:
        image: Image.Image = Image.open(io.BytesIO(data))
        image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise ValueError("is damaged, or of an unknown format") from None
    # Pillow's conversion clips deep grey images instead of scaling them.
    if image.mode.startswith("I"):
        image = Image.fromarray(to_bytes(np.asarray(image) / 65535))
    elif image.mode == "F":
        image = Image.fromarray(to_bytes(np.asarray(image)))
    elif image.mode == "P":  # Pillow warns if a palette with transparency goes straight to RGB.
        image = image.convert("RGBA")
    return np.asarray(image.convert("RGB"))


def to_bytes(colours: Array) -> Array:
    """Scale colours to uint8. Floats run from 0 to 1, unsigned integers over their range, and signed ones to 255."""
    if colours.dtype.kind == "f":
        colours = np.round(np.nan_to_num(colours) * 255)
    elif colours.dtype.kind == "u":
        colours = np.round(colours * (255 / np.iinfo(colours.dtype).max))
    return np.asarray(np.clip(colours, 0, 255), np.uint8)


def to_srgb(linear: Array) -> Array:
    """Encode linear colours, from 0 to 1, as 8-bit sRGB."""
    linear = np.clip(linear, 0, 1)
    return to_bytes(np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055))


def with_flat_colour(mesh: Mesh, rgb: Array | None, has_uv: bool) -> Mesh:
    """Paint the mesh, unless it is mapped and white: that is an exporter's "no colour", or a lost texture."""
    if rgb is None or (has_uv and rgb.min() >= 1):
        return mesh
    return mesh.painted(rgb)


def with_texture(
    mesh: Mesh, uv: Array, texture: Array, wraps: tuple[Wrap, Wrap] = ("repeat", "repeat"), shades: Array | None = None
) -> Mesh:
    """The mesh as it looks under these wrap modes for u and v, times `shades`: sRGB from 0 to 1 at each vertex."""
    if shades is not None and np.ptp(shades, axis=0).max() < _UNSEEN:
        if shades.min() < 1 - _UNSEEN:
            texture = (texture * shades[0]).astype(np.uint8)
        shades = None
    uv = np.nan_to_num(np.array(uv[:, :2], float))
    mesh = Mesh(mesh.vertices, mesh.faces, None, uv, texture)
    low, high = _reach(mesh)
    clamped = np.array(wraps) == "clamp"
    if shades is not None or (clamped & (high - low > _MAX_PADDED_SPAN)).any():
        return _baked(mesh, wraps, shades)
    return with_wraps(mesh, wraps)


def _reach(mesh: Mesh) -> tuple[Array, Array]:
    """The range of the texture coordinates in use, and at least 0 to 1."""
    assert mesh.uv is not None
    used = mesh.uv[mesh.faces.ravel()]
    return np.minimum(used.min(axis=0), 0), np.maximum(used.max(axis=0), 1)


def with_wraps(mesh: Mesh, wraps: tuple[Wrap, Wrap]) -> Mesh:
    """The mesh with its texture padded, so that repeating it gives these wrap modes. Clamping has a limited reach."""
    low, high = _reach(mesh)
    for axis in np.flatnonzero(np.maximum(-low, high - 1) > _OVERSHOOT).tolist():
        if wraps[axis] == "mirror":
            mesh = _padded(mesh, axis, 0, 2, "symmetric")
        elif wraps[axis] == "clamp" and high[axis] - low[axis] <= _MAX_PADDED_SPAN:
            mesh = _padded(mesh, axis, low[axis] - 0.02, high[axis] + 0.02, "edge")
    return mesh


def _padded(mesh: Mesh, axis: int, low: float, high: float, mode: Literal["edge", "symmetric"]) -> Mesh:
    """With the texture grown to cover `low` to `high` along u (axis 0) or v (axis 1)."""
    assert mesh.uv is not None and mesh.texture is not None
    side = mesh.texture.shape[1 - axis]
    before, after = np.ceil(np.array([-low, high - 1]) * side).astype(int)
    widths = [(0, 0)] * 3
    widths[1 - axis] = (before, after)
    uv = mesh.uv.copy()
    uv[:, axis] = (uv[:, axis] * side + before) / (before + side + after)
    return replace(mesh, uv=uv, texture=np.pad(mesh.texture[::-1], widths, mode)[::-1])


def _baked(mesh: Mesh, wraps: tuple[Wrap, Wrap], shades: Array | None) -> Mesh:
    assert mesh.uv is not None and mesh.texture is not None
    if shades is None:
        shades = np.ones((len(mesh.uv), 3))

    def colours(values: Array) -> Array:
        uv = values[:, :2].copy()
        for axis, wrap in enumerate(wraps):
            if wrap == "clamp":
                uv[:, axis] = np.clip(uv[:, axis], 0, 1)
            elif wrap == "mirror":
                uv[:, axis] = 1 - np.abs(uv[:, axis] % 2 - 1)
        return np.asarray(mesh.texels(uv) * values[:, 2:])

    corners = np.column_stack([mesh.uv, shades])[mesh.faces]
    # A patch needs the texture's detail, and a texel for every few levels that the shade changes by.
    detail = np.ptp(corners, axis=1) * [*mesh.texture.shape[1::-1], 64, 64, 64]
    return bake(mesh, corners, colours, detail.max(axis=1), texels=max(4 * mesh.texture[..., 0].size, 1024**2))
