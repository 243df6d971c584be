"""Reads a user's MJCF: the meshes of its bodies and geoms, and its cameras."""

import hashlib
from collections.abc import Collection
from functools import lru_cache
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
_Type = mujoco.mjtGeom


class MjcfScene:
    """A compiled MJCF file. Round geoms become meshes with `segments` sides."""

    def __init__(self, path: Path, segments: int = 48) -> None:
        self.path = path
        self.segments = segments
        try:
            with quiet:
                self.spec = mujoco.MjSpec.from_file(str(path))
                self.model = self.spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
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
        parts = [self.geom_mesh(geom).transformed(T_body_world @ geom_pose(data, geom)) for geom in geoms]
        if not parts:
            raise InputError(f'body "{name}" of {self.path} has no visible geom. Label another body.')
        return merge_parts(parts)

    def geom_mesh(self, geom: int) -> Mesh:
        """A geom's mesh in its own frame, with its colour or texture."""
        return textured(self._shape(geom), self.model, geom, self._rgba(geom)[:3])

    def is_floor(self, geom: int) -> bool:
        """Whether a geom is a level plane of the world."""
        model = self.model
        level = rotation_from_quaternion(model.geom_quat[geom])[2, 2] > 0.9999
        return bool(model.geom_type[geom] == _Type.mjGEOM_PLANE and model.geom_bodyid[geom] == 0 and level)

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

    def _shape(self, geom: int) -> Mesh:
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


def geom_pose(data: mujoco.MjData, geom: int) -> Pose:
    """T_world_geom."""
    return pose(data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom])


def model_digest(model: mujoco.MjModel) -> str:
    """The SHA-256 of a compiled model."""
    compiled = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, compiled)
    return hashlib.sha256(compiled.data).hexdigest()


def load_mjcf_scene(path: str | Path) -> MjcfScene:
    """Compile an MJCF file, unless it is the last one that was loaded and has not changed."""
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist. Give the path of an MJCF file.")
    return _load(Path(path).resolve(), Path(path).stat().st_mtime_ns)


@lru_cache(1)
def _load(path: Path, modified: int) -> MjcfScene:
    return MjcfScene(path)
