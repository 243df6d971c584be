"""Reads a STEP file in metres. OpenCASCADE tessellates it, through cascadio, and hands it over as glTF."""

import importlib.util
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from posegen.formats.meshes import gltf
from posegen.formats.meshes.reading import Refused, Sidecars
from posegen.geometry.arrays import MM
from posegen.geometry.mesh import Mesh, join

_DEFLECTION = 5e-4  # how far a triangle may lie from its surface, as a share of the diagonal of the part's box
_ANGLE = 0.5  # radians. OpenCASCADE then gives a circle at least 25 sides.
_MAX_SECONDS = 600
_OTHER_FILE = re.compile(
    rb"(?i)(?:DOCUMENT_FILE|EXTERNAL_IDENTIFICATION_ASSIGNMENT)\s*\(\s*'([^']{1,200}\.(?:ste?p|jt))'"
)
_CONVERT = """
import pathlib, sys
sys.modules["trimesh"] = None  # cascadio would take a second to import it, for a hook that is not used here.
import cascadio
glb = cascadio.load(sys.stdin.buffer.read(), "step", float(sys.argv[2]), float(sys.argv[3]), use_parallel=False)
pathlib.Path(sys.argv[1]).write_bytes(glb)
"""


def read(data: bytes, sidecars: Sidecars) -> list[Mesh]:
    """Read a part for each colour of each placed solid."""
    if importlib.util.find_spec("cascadio") is None:
        raise Refused("is a STEP file, which needs OpenCASCADE. In posegen's folder, run `pip install '.[cad]'`.")
    if b"ISO-10303-21" not in data[:4096].upper():
        raise ValueError("it does not start with ISO-10303-21, as a STEP file does")
    if b"END-ISO-10303-21" not in data.upper():
        raise ValueError("it is truncated: it does not end in END-ISO-10303-21")
    if b"NEXT_ASSEMBLY_USAGE_OCCURRENCE" in data and (other := _OTHER_FILE.search(data)):
        raise Refused(
            f"is an assembly whose parts are in other files, such as {other[1].decode('latin-1')!r}. Export it as one "
            "STEP file, without external references."
        )
    rough, _ = _tessellate(data, sidecars, deflection=1e3, angle=2 * _ANGLE)
    if not rough:
        return []
    diagonal = float(np.linalg.norm(np.ptp(join(rough).bounds, axis=0)))
    parts, has_errors = _tessellate(data, sidecars, _DEFLECTION * diagonal, _ANGLE)

    # OpenCASCADE leaves out what it cannot read or tessellate, and goes on.
    has_holes = bool(parts) and b"OPEN_SHELL" not in data and not _is_closed(join(parts))
    if has_holes and has_errors:
        raise ValueError("it is damaged: some of its entities cannot be read, and faces of its solids are missing")
    if has_holes:
        sidecars.warnings.append("its solids have gaps once tessellated. If faces are missing, export it again.")
    elif has_errors:
        sidecars.warnings.append("some of its entities cannot be read. If parts are missing, export it again.")
    return parts


def _tessellate(data: bytes, sidecars: Sidecars, deflection: float, angle: float) -> tuple[list[Mesh], bool]:
    """The parts, and whether errors were reported. OpenCASCADE prints, and can crash, so it has its own process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "part.glb")
        command = [sys.executable, "-P", "-c", _CONVERT, str(path), str(deflection / MM), str(angle)]
        try:
            done = subprocess.run(command, input=data, capture_output=True, timeout=_MAX_SECONDS)
        except subprocess.TimeoutExpired:
            raise Refused(f"takes over {_MAX_SECONDS} s to tessellate, the limit. Export it as a mesh.") from None
        if b"ImportError" in done.stderr:
            cause = done.stderr.decode(errors="replace").splitlines()[-1]
            raise Refused(f"needs cascadio, which does not load ({cause}). Install it again.")
        if done.returncode or not path.stat().st_size:
            raise ValueError("it is damaged, or holds no surfaces")
        return gltf.read(path.read_bytes(), sidecars), b"ERR" in done.stdout + done.stderr


def _is_closed(mesh: Mesh) -> bool:
    edges = mesh.welded_edges()
    _, uses = np.unique(edges[edges[:, 0] != edges[:, 1]].view(np.int64), return_counts=True)
    return bool((uses > 1).all())
