"""Lets bodies fall and come to rest in MuJoCo."""

import mujoco
import numpy as np

from posegen.geometry import Array, pose
from posegen.recipe import PRESETS
from posegen.sampling.layout import BadLayout, Item

# Step, stiffness and speed limits suit bodies of this size, so every scene is simulated at it.
NOMINAL_SIZE = 0.07
_REST_SPEED = 0.005
_MAX_SECONDS = 8.0
_STEPS_PER_LOOK = 10

# MuJoCo would print warnings and write MUJOCO_LOG.TXT. They are read from `data.warning` instead.
mujoco.set_mju_user_warning(lambda message: None)


class World:
    """Free bodies on a floor. Compiled afresh for each scene: any state kept would change where they land."""

    def __init__(self, items: list[Item], poses: list[Array], size: float) -> None:
        self.zoom = NOMINAL_SIZE / size
        self.spec = mujoco.MjSpec.from_file(str(PRESETS / "world.xml"))
        self._centres = np.array([item.centre for item in items])
        self._radii = np.array([item.size for item in items]) * self.zoom / 2
        self._meshes: set[str] = set()
        for item, T in zip(items, poses, strict=True):
            # The body's origin is the middle of the mesh, however far away the model's origin lies.
            mujoco.mju_mat2Quat(quaternion := np.empty(4), T[:3, :3].ravel())
            body = self.spec.worldbody.add_body(pos=(T[:3, :3] @ item.centre + T[:3, 3]) * self.zoom, quat=quaternion)
            body.add_freejoint()
            self._add_geoms(body, item)

    def start(self) -> None:
        try:
            self.model = self.spec.compile()
        except ValueError as error:
            raise BadLayout(f"MuJoCo cannot simulate these shapes ({str(error).strip()})") from None
        self.data = mujoco.MjData(self.model)

    def step(self, count: int) -> None:
        mujoco.mj_step(self.model, self.data, count)
        if self.data.warning.number.any():
            raise BadLayout("the simulation diverged or ran out of memory")

    def speeds(self) -> Array:
        """Roughly that of each body's fastest point, in simulated units."""
        velocity = np.abs(self.data.qvel.reshape(-1, 2, 3)).max(axis=2)
        return np.asarray(velocity[:, 0] + velocity[:, 1] * self._radii)

    def settle(self) -> None:
        """Until every body has stayed still for two looks running. Drag shortens the rolling and rocking."""
        still = 0
        while still < 2:
            if self.data.time > _MAX_SECONDS:
                raise BadLayout("a body did not come to rest")
            self.data.qvel *= 0.85
            self.step(_STEPS_PER_LOOK)
            still = still + 1 if self.speeds().max() < _REST_SPEED else 0

    def poses(self) -> Array:
        """Each item's T_world_obj. Stepping leaves the frames one step behind, and a geom's is not the model's."""
        mujoco.mj_kinematics(self.model, self.data)
        frames = zip(self.data.xmat[1:].reshape(-1, 3, 3), self.data.xpos[1:], self._centres, strict=True)
        return np.array([pose(R, position / self.zoom - R @ centre) for R, position, centre in frames])

    def _add_geoms(self, body: mujoco.MjsBody, item: Item) -> None:
        if item.primitive is not None:
            kind, size = item.primitive
            geom_type = getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")
            body.add_geom(type=geom_type, size=size * self.zoom, condim=3 if kind == "box" else 6)
            return
        name = str(item.model.obj_id) if item.model else f"body {len(self.spec.bodies)}"
        if name not in self._meshes:
            self._meshes.add(name)
            self.spec.add_mesh(name=name, uservert=((item.outline - item.centre) * self.zoom).ravel())
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name)
