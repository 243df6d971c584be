"""Lets bodies fall, slide and come to rest in MuJoCo."""

import math
from collections.abc import Iterator

import mujoco
import numpy as np

from posegen.generation.objects.mjcf import MjcfScene
from posegen.generation.objects.quiet import quiet
from posegen.generation.sampling.layout import BadLayout, UnplacedBody
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose
from posegen.recipe.loading import PRESETS
from posegen.recipe.schema import Sequence

# Step, stiffness and speed limits suit bodies of this size, so the built-in scenes are simulated at it.
NOMINAL_SIZE = 0.07
REST_SPEED = 0.005
MAX_SECONDS = 8.0
STEPS_PER_LOOK = 10


class PhysicsWorld:
    """Free bodies on a floor or in a setting. Compiled afresh for each scene, as any kept state would move them."""

    def __init__(
        self,
        items: list[UnplacedBody],
        poses: list[Array],
        size: float,
        setting: MjcfScene | None = None,
        concave: bool = False,
    ) -> None:
        self.zoom = 1.0 if setting else NOMINAL_SIZE / size
        self.spec = setting.spec.copy() if setting else mujoco.MjSpec.from_file(str(PRESETS / "world.xml"))
        self._setting = setting
        self._rest_speed = REST_SPEED * math.sqrt(size * self.zoom / NOMINAL_SIZE)
        self._centres = np.array([item.centre for item in items]).reshape(-1, 3)
        self._radius = size * self.zoom / 2
        self._meshes: set[str] = set()
        for item, T in zip(items, poses, strict=True):
            # The body's origin is the middle of the mesh, however far away the model's origin lies.
            mujoco.mju_mat2Quat(quaternion := np.empty(4), T[:3, :3].ravel())
            body = self.spec.worldbody.add_body(pos=(T[:3, :3] @ item.centre + T[:3, 3]) * self.zoom, quat=quaternion)
            body.add_freejoint()
            self._add_geoms(body, item, concave)

    def start(self) -> None:
        try:
            self.model = model = self.spec.compile()
        except ValueError as error:
            raise BadLayout(f"MuJoCo cannot simulate these shapes ({str(error).strip()})") from None
        self.first_body = model.nbody - len(self._centres)
        with quiet:
            self.data = self._setting.start(model) if self._setting else mujoco.MjData(model)
        free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        self.free_dofs = model.jnt_dofadr[free, None] + np.arange(6)
        self._held_qpos = (
            np.setdiff1d(np.arange(model.nq), model.jnt_qposadr[free, None] + np.arange(7)) if self._setting else None
        )

    def step(self, count: int) -> None:
        try:
            with quiet:
                mujoco.mj_step(self.model, self.data, count)
        except mujoco.FatalError as error:
            raise BadLayout(f"the simulation failed ({error})") from None
        if self.data.warning.number.any():
            raise BadLayout("the simulation diverged or ran out of memory")

    def speeds(self) -> Array:
        """Roughly that of each free body's fastest point, in simulated units."""
        return np.asarray(np.abs(self.data.qvel[self.free_dofs].reshape(-1, 2, 3)).max(axis=2) @ (1, self._radius))

    def settle(self) -> None:
        """Until every free body has stayed still for two looks running. Drag shortens the rolling and rocking."""
        held, still, start = self._held_qpos, 0, self.data.qpos.copy()
        while still < 2 and self.free_dofs.size:
            if self.data.time > MAX_SECONDS * math.sqrt(2 * self._radius / NOMINAL_SIZE):
                raise BadLayout("a body did not come to rest")
            self.data.qvel *= 0.85
            if held is None:
                self.step(STEPS_PER_LOOK)
            for _ in range(0 if held is None else max(round(0.04 / self.model.opt.timestep), 1)):
                self.step(1)
                velocities = self.data.qvel[self.free_dofs]  # A setting's other joints, such as an arm's, stay put.
                self.data.qpos[held], self.data.qvel[:] = start[held], 0
                self.data.qvel[self.free_dofs] = velocities
            still = still + 1 if self.speeds().max() < self._rest_speed else 0

    def instants(self, sequence: Sequence) -> Iterator[None]:
        """Advance to each frame of a sequence in turn. A scaled world's clock runs at the root of its zoom."""
        period = math.sqrt(self.zoom) / sequence.fps
        steps = math.ceil(period / self.model.opt.timestep)
        self.model.opt.timestep = period / steps
        for frame in range(sequence.frames):
            if frame:
                self.step(steps)
            yield

    def push(self, sequence: Sequence, directions: Array) -> None:
        """Set the free bodies sliding over about their own size, with the friction that stops them at the end."""
        seconds, distance = sequence.frames / sequence.fps * math.sqrt(self.zoom), 2.5 * self._radius
        self.model.geom_friction[:] = 2 * distance / seconds**2 / 9.81, 1e-5, 1e-5
        self.model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        self.data.qvel[self.free_dofs[: len(directions), :2]] = 2 * distance / seconds * directions

    def poses(self) -> Array:
        """Each item's T_world_obj. Stepping leaves the frames one step behind, and a geom's is not the model's."""
        mujoco.mj_kinematics(self.model, self.data)
        own = slice(self.first_body, None)
        frames = zip(self.data.xmat[own].reshape(-1, 3, 3), self.data.xpos[own], self._centres, strict=True)
        return np.array([pose(R, position / self.zoom - R @ centre) for R, position, centre in frames]).reshape(
            -1, 4, 4
        )

    def contacts(self) -> tuple[Array, Array]:
        """The two bodies of every contact, and its depth in metres. Sleeping bodies report none, so all are woken."""
        self.model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        with quiet:
            mujoco.mj_forward(self.model, self.data)
        return self.model.geom_bodyid[self.data.contact.geom.reshape(-1, 2)], -self.data.contact.dist / self.zoom

    def _add_geoms(self, body: mujoco.MjsBody, item: UnplacedBody, concave: bool) -> None:
        # A setting's defaults may switch collisions off.
        solid = {"contype": 1, "conaffinity": 0x7FFFFFFF, "density": 1000} if self._setting else {}
        if item.primitive is not None:
            kind, size = item.primitive
            geom_type = getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")
            body.add_geom(type=geom_type, size=size * self.zoom, condim=3 if kind == "box" else 6, **solid)
            return
        assert item.model is not None
        for index, hull in enumerate(item.model.assets.parts if concave else [item.outline]):
            if (name := f"posegen {item.model.obj_id} {index}") not in self._meshes:
                self._meshes.add(name)
                vertices = ((hull - item.centre) * self.zoom).ravel()
                self.spec.add_mesh(
                    name=name, uservert=vertices, scale=[1, 1, 1], inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
                )
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, **solid)
