"""Reads OBJ, PLY, STL, glTF, COLLADA and STEP files as one mesh each, in the file's own origin and axes.

Lengths are in the file's own unit, except that a STEP file's are converted to metres.
"""

import importlib
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from posegen.errors import InputError, StorageError
from posegen.formats.meshes import READERS
from posegen.formats.meshes.atlas import merge_parts
from posegen.formats.meshes.reading import BYTE_ORDER_MARK, NoTriangles, Refused, Sidecars, require_few_faces
from posegen.geometry.mesh import Mesh

_MAX_COORDINATE = 1e15

logging.getLogger("trimesh").setLevel(logging.CRITICAL)  # It logs tracebacks for what is reported here in words.


@dataclass
class MeshFile:
    """A mesh, and what else its reading found."""

    mesh: Mesh
    sources: list[Path] = field(default_factory=list)  # Every other file that was looked for.
    warnings: list[str] = field(default_factory=list)  # Colours that were lost, each with its cause and fix.


def read_mesh(path: Path, confined: bool = False) -> MeshFile:
    """Read a mesh file. With `confined`, as for a dataset's models, nothing outside the mesh's folder is read.

    Raises:
        NoTriangles: The file is a point cloud, or is empty.
        InputError: It cannot be read for any other reason.
    """
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a mesh. Use {', '.join(READERS)} files.")
    reader = importlib.import_module(f"posegen.formats.meshes.{READERS[path.suffix.lower()]}")
    sidecars = Sidecars(path, confined)
    try:
        with np.errstate(all="ignore"):
            data = path.read_bytes().removeprefix(BYTE_ORDER_MARK)
            parts = [part for part in reader.read(data, sidecars) if len(part.faces)]
            if not parts:
                raise NoTriangles(f"cannot read {path} as a mesh: it holds no triangles. Export or copy it again.")
            mesh = _merged(parts)
    except (NoTriangles, StorageError):
        raise
    except Refused as error:
        raise InputError(f"{path} {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}.") from None
    except KeyError as error:
        raise InputError(f"cannot read {path} as a mesh: {error} is missing or unknown. Export it again.") from None
    except Exception as error:  # The parsers fail with whatever NumPy raises.
        raise InputError(f"cannot read {path} as a mesh: {error}. Export or copy it again.") from None
    return MeshFile(mesh, list(dict.fromkeys(sidecars.sources)), list(dict.fromkeys(sidecars.warnings)))


def _merged(parts: list[Mesh]) -> Mesh:
    """The parts as one mesh, without the vertices that no face uses."""
    require_few_faces(sum(len(part.faces) for part in parts))
    if any(part.faces.min() < 0 or part.faces.max() >= len(part.vertices) for part in parts):
        raise ValueError("a face names a vertex that is missing")
    mesh = merge_parts(parts)
    if not np.abs(mesh.vertices).max() < _MAX_COORDINATE:
        raise ValueError("a vertex is not a number of any plausible size")
    if not mesh.area_vectors().any():
        raise ValueError("its triangles have no area")
    used = np.bincount(mesh.faces.ravel()) > 0
    kept = mesh.select(np.flatnonzero(used), (np.cumsum(used) - 1)[mesh.faces])
    # Adding zero turns -0.0 into 0.0.
    return replace(kept, vertices=kept.vertices + 0.0).shaded_as(mesh)
