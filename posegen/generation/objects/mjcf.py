"""Reads a user's MJCF: the meshes of its bodies and geoms, and its cameras."""

import copy
import hashlib
import re
from collections.abc import Collection
from functools import cached_property, lru_cache
from pathlib import Path

import mujoco
import numpy as np

from posegen.errors import InputError
from posegen.formats.meshes.atlas import merge_parts
from posegen.generation.objects import shapes
from posegen.generation.objects.mjcf_textures import textured
from posegen.generation.objects.quiet import quiet
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, pose, rotation_from_quaternion

_SHOWN_GROUPS = 3  # MuJoCo draws groups 0 to 2; collision shapes go in the others by convention.
_DEFAULT_RGBA = [0.5, 0.5, 0.5, 1]  # A geom of this colour takes its material's.
_MARKER_ALPHA = 0.5
_DRAWN_ARRAYS = ("mesh_vert", "geom_size", "geom_pos", "geom_quat", "geom_rgba", "body_pos", "body_quat", "cam_fovy")
_OF_PATHS = re.compile(r"n?paths|\w+_pathadr|nbuffer")  # the fields of a model that depend on where its files lie
_Type = mujoco.mjtGeom


class MjcfScene:
    """A compiled MJCF file. Round geoms become meshes with `segments` sides."""

    def __init__(self, path: Path, segments: int = 48) -> None:
        self.path = path
        self.segments = segments
        if path.suffix != ".xml" and path.suffix.lower() == ".xml":
            raise InputError(f"MuJoCo cannot load {path}, since it knows suffixes only in lower case. End it in .xml.")
        try:
            with quiet:
                self.spec = mujoco.MjSpec.from_file(str(path))
                self.model = self.spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
        if not all(np.isfinite(getattr(self.model, name)).all() for name in _DRAWN_ARRAYS):
            raise InputError(f"{path} has a size, scale, pose or colour that is too large or no number. Correct it.")
        self.sha256 = model_digest(self.model)
        names = {body: self.model.body(body).name for body in range(1, self.model.nbody)}
        self.bodies = {name: body for body, name in names.items() if name}
        self.cameras = [self.model.camera(camera).name or str(camera) for camera in range(self.model.ncam)]

    def start(self, model: mujoco.MjModel) -> mujoco.MjData:
        """The state that scenes begin from: the first keyframe, if there is one."""
        data = mujoco.MjData(model)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, 0)
        with quiet:
            mujoco.mj_forward(model, data)
        return data

    def is_free(self, body: int) -> bool:
        """Whether a body has a free joint."""
        joint = int(self.model.body_jntadr[body])
        return bool(joint >= 0 and self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE)

    def shown_geoms(self) -> list[int]:
        """The geoms that MuJoCo would draw."""
        groups = self.model.geom_group
        return [geom for geom in range(self.model.ngeom) if groups[geom] < _SHOWN_GROUPS and self._rgba(geom)[3] > 0]

    def owner(self, geom: int, labelled: Collection[int]) -> int | None:
        """The labelled body that a geom is fixed to, if any."""
        body = int(self.model.geom_bodyid[geom])
        while body and body not in labelled and not self.model.body_jntnum[body]:
            body = int(self.model.body_parentid[body])
        return body if body in labelled else None

    def body_mesh(self, name: str, labelled: Collection[str]) -> Mesh:
        """All that is fixed to a body, in the body's frame. MuJoCo moves a mesh to its inertial frame, but not this."""
        body = self.bodies[name]
        labelled_ids = {self.bodies[other] for other in labelled}
        data = self.start(self.model)
        T_body_world = invert(body_pose(data, body))
        geoms = [geom for geom in self.shown_geoms() if self.owner(geom, labelled_ids) == body]
        parts = [self.geom_mesh(geom).transformed(T_body_world @ self.geom_pose(data, geom)) for geom in geoms]
        if not parts:
            raise InputError(f'body "{name}" of {self.path} has no visible geom. Label another body.')
        return merge_parts(parts)

    def geom_mesh(self, geom: int) -> Mesh:
        """A geom's mesh in its own frame, with its colour or texture."""
        return textured(self.shape(geom), self.model, geom, self._rgba(geom)[:3])

    def is_floor(self, geom: int) -> bool:
        """Whether a geom is a level plane of the world."""
        model = self.model
        level = rotation_from_quaternion(model.geom_quat[geom])[2, 2] > 0.9999
        return bool(model.geom_type[geom] == _Type.mjGEOM_PLANE and model.geom_bodyid[geom] == 0 and level)

    def floors(self) -> list[float]:
        """The heights of the world's level planes."""
        return [float(self.model.geom_pos[geom, 2]) for geom in range(self.model.ngeom) if self.is_floor(geom)]

    def is_solid(self, geom: int) -> bool:
        """Whether a geom collides, and has a finite shape."""
        return self._collides(geom) and _Type(self.model.geom_type[geom]) not in (
            _Type.mjGEOM_PLANE,
            _Type.mjGEOM_HFIELD,
        )

    def is_marker(self, geom: int) -> bool:
        """Whether a geom is a see-through ghost that no joint moves, such as a mocap target or a goal region."""
        moves = self.model.body_jntnum[self.model.body_weldid[self.model.geom_bodyid[geom]]]
        return bool(self._rgba(geom)[3] <= _MARKER_ALPHA and not self._collides(geom) and not moves)

    def cast(self, data: mujoco.MjData, origin: Array, direction: Array, ignored_body: int = -1) -> float:
        """How far a ray goes before it meets a geom that is no marker, or -1."""
        return float(mujoco.mj_ray(self._without_markers, data, origin, direction, None, True, ignored_body, None))

    @cached_property
    def _without_markers(self) -> mujoco.MjModel:
        """Rays pass through geoms that are wholly transparent."""
        markers = [geom for geom in range(self.model.ngeom) if self.is_marker(geom)]
        model = copy.copy(self.model) if markers else self.model
        model.geom_matid[markers] = -1
        model.geom_rgba[markers] = 0
        return model

    def likeness(self, body: int, labelled: Collection[int]) -> bytes:
        """A value that labelled bodies share if they show the same geoms at the same places, in the same colours."""
        model = self.model
        data = self.start(model)
        T_body_world = invert(body_pose(data, body))
        values: list[float] = []
        for geom in self.shown_geoms():
            if self.owner(geom, labelled) == body:
                values += [model.geom_type[geom], model.geom_dataid[geom], model.geom_matid[geom], *self._rgba(geom)]
                values += [*model.geom_size[geom], *(T_body_world @ self.geom_pose(data, geom)).ravel()]
        return bytes((np.round(values, 7) + 0.0).tobytes())

    def mesh_name(self, body: int) -> str:
        """The name of the mesh that a body shows, if it shows just that."""
        geoms = [geom for geom in self.shown_geoms() if self.owner(geom, [body]) == body]
        if len(geoms) != 1 or self.model.geom_type[geoms[0]] != _Type.mjGEOM_MESH:
            return ""
        return str(self.model.mesh(self.model.geom_dataid[geoms[0]]).name)

    def spec_index(self, geom: int) -> int:
        """A geom's place in `spec.geoms`."""
        return [element.id for element in self.spec.geoms].index(geom)

    def T_body_geom(self, geom: int) -> Pose:
        """A geom's pose in its body's frame."""
        return pose(rotation_from_quaternion(self.model.geom_quat[geom]), self.model.geom_pos[geom])

    def geom_pose(self, data: mujoco.MjData, geom: int) -> Pose:
        """T_world_geom. It goes by the body, so `data` may be that of a world to which geoms were added."""
        return np.asarray(body_pose(data, self.model.geom_bodyid[geom]) @ self.T_body_geom(geom))

    def camera(self, name: str, size: tuple[int, int] | None, default_size: tuple[int, int]) -> Camera:
        """A camera's intrinsics, without distortion, at `size` or else at its own resolution if it has one."""
        if name not in self.cameras:
            raise InputError(f'{self.path} has no camera "{name}". It has: {", ".join(self.cameras) or "none"}.')
        model = self.model
        index = self.cameras.index(name)
        if model.cam_projection[index] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC:
            raise InputError(f'camera "{name}" of {self.path} is orthographic. List perspective ones in views.cameras.')
        resolution = model.cam_resolution[index]
        if resolution.min() > 1:
            default_size = resolution.tolist()
        width, height = size or default_size
        sensor = model.cam_sensorsize[index]
        if not sensor.all():
            return Camera.from_fov(model.cam_fovy[index], width, height)
        focal, offset = model.cam_intrinsic[index].reshape(2, 2) / sensor * (width, height)
        principal_point = (np.array([width, height]) - 1) / 2 - offset
        return Camera(intrinsics(*focal, *principal_point), width, height)

    def _collides(self, geom: int) -> bool:
        return bool(self.model.geom_contype[geom] or self.model.geom_conaffinity[geom])

    def _rgba(self, geom: int) -> Array:
        own = self.model.geom_rgba[geom]
        material = self.model.geom_matid[geom]
        if material >= 0 and own.tolist() == _DEFAULT_RGBA:
            return np.asarray(self.model.mat_rgba[material])
        return np.asarray(own)

    def _mesh_asset(self, index: int) -> Mesh:
        model = self.model
        rows = slice(model.mesh_faceadr[index], model.mesh_faceadr[index] + model.mesh_facenum[index])
        vertices = model.mesh_vert[model.mesh_vertadr[index] :][model.mesh_face[rows].ravel()]
        uv = None
        if model.mesh_texcoordadr[index] >= 0:
            st = model.mesh_texcoord[model.mesh_texcoordadr[index] :][model.mesh_facetexcoord[rows].ravel()]
            uv = st * [1, -1] + [0, 1]
        return Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3), uv=uv)

    def shape(self, geom: int) -> Mesh:
        """A geom's mesh in its own frame, without colours."""
        model = self.model
        kind = _Type(model.geom_type[geom])
        size = model.geom_size[geom]
        if kind in (_Type.mjGEOM_MESH, _Type.mjGEOM_SDF):
            return self._mesh_asset(model.geom_dataid[geom])
        if kind == _Type.mjGEOM_BOX:
            return shapes.box(size)
        if kind == _Type.mjGEOM_PLANE:
            x, y = np.where(size[:2] > 0, size[:2], 2 * model.stat.extent)
            corners = np.array([(-x, -y, 0), (x, -y, 0), (x, y, 0), (-x, y, 0)])
            return Mesh(corners, np.array([(0, 1, 2), (0, 2, 3)])).unshared()
        if kind == _Type.mjGEOM_CYLINDER:
            return shapes.cylinder(size[0], size[1], self.segments)
        if kind == _Type.mjGEOM_SPHERE:
            return shapes.capsule(size[0], 0, self.segments)
        if kind == _Type.mjGEOM_CAPSULE:
            return shapes.capsule(size[0], size[1], self.segments)
        if kind == _Type.mjGEOM_ELLIPSOID:
            return shapes.capsule(1, 0, self.segments).transformed(np.diag([*size, 1]))
        name = kind.name.removeprefix("mjGEOM_").lower()
        raise InputError(f"{self.path} has a {name} geom, which posegen cannot draw. Make it a mesh.")


def body_pose(data: mujoco.MjData, body: int) -> Pose:
    """T_world_body."""
    return pose(data.xmat[body].reshape(3, 3), data.xpos[body])


def model_digest(model: mujoco.MjModel) -> str:
    """The SHA-256 of a compiled model. It covers what its meshes and textures hold, and not where their files lie."""
    if model.paths.strip(b"\0"):
        return _digest_of_fields(model)
    compiled = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, compiled)
    return hashlib.sha256(compiled.data).hexdigest()


def _digest_of_fields(struct: object) -> str:
    """MuJoCo's binary format holds the files' absolute paths, so a model that has any is read field by field."""
    digest = hashlib.sha256()
    for name in dir(struct):
        value = getattr(struct, name)
        if name.startswith("_") or callable(value) or _OF_PATHS.fullmatch(name):
            continue
        digest.update(name.encode())
        if isinstance(value, np.ndarray | bytes | int | float):
            digest.update(np.asarray(value).tobytes())
        else:
            digest.update(_digest_of_fields(value).encode())
    return digest.hexdigest()


def load_mjcf_scene(path: str | Path) -> MjcfScene:
    """Compile an MJCF file, unless it is the last one that was loaded and has not changed."""
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist. Give the path of an MJCF file.")
    return _load(Path(path).resolve(), Path(path).stat().st_mtime_ns)


@lru_cache(1)
def _load(path: Path, modified: int) -> MjcfScene:
    return MjcfScene(path)
