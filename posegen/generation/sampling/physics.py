"""Lets bodies fall, slide and come to rest in MuJoCo."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import mujoco
import numpy as np

from posegen.generation.objects.mjcf import MjcfScene
from posegen.generation.objects.quiet import quiet
from posegen.generation.sampling.layout import BadLayout, UnplacedBody
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.transforms import pose
from posegen.recipe.loading import PRESETS
from posegen.recipe.schema import Sequence

# Step, stiffness and speed limits suit bodies of this size, so the built-in scenes are simulated at it.
NOMINAL_SIZE = 0.07
REST_SPEED = 0.005
MAX_SECONDS = 8.0
STEPS_PER_LOOK = 10


class PhysicsWorld:
    """Free bodies on a floor or in an MJCF scene. It is compiled afresh for each scene, as kept state would move them.

    Its `spec` can be changed until `start` compiles it. In a `pile`, bodies keep their hollows and weigh about the
    same whatever their size, since a heavy one would press a light one into its neighbours. `fixtures` are hulls that
    stand still, as do the first `held` bodies.
    """

    def __init__(
        self,
        bodies: list[UnplacedBody],
        poses: list[Pose],
        size: float,
        mjcf: MjcfScene | None = None,
        pile: bool = False,
        fixtures: Iterable[Points] = (),
        held: int = 0,
    ) -> None:
        if mjcf is None:
            self.zoom = NOMINAL_SIZE / size
            self.spec = mujoco.MjSpec.from_file(str(PRESETS / "world.xml"))
        else:
            self.zoom = 1.0
            self.spec = mjcf.spec.copy()
        self._mjcf = mjcf
        self._rest_speed = REST_SPEED * math.sqrt(size * self.zoom / NOMINAL_SIZE)
        self._centres = np.array([body.centre for body in bodies]).reshape(-1, 3)
        self._radius = size * self.zoom / 2
        self._meshes: set[str] = set()
        for index, hull in enumerate(fixtures):
            if not index:
                holder = self.spec.worldbody.add_body()
            add_hull(self.spec, f"posegen fixture {index}", hull * self.zoom)
            holder.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=f"posegen fixture {index}")
        for index, (body, T) in enumerate(zip(bodies, poses, strict=True)):
            quaternion = np.empty(4)
            mujoco.mju_mat2Quat(quaternion, T[:3, :3].ravel())
            # In MuJoCo its origin is the middle of the mesh, however far away the model's origin lies.
            centre = T[:3, :3] @ body.centre + T[:3, 3]
            spec_body = self.spec.worldbody.add_body(pos=centre * self.zoom, quat=quaternion)
            if index >= held:
                spec_body.add_freejoint()
            self._add_geoms(spec_body, body, pile)
            if pile:
                for geom in spec_body.geoms:
                    geom.density *= (size / body.size) ** 3

    def start(self) -> None:
        """Compile the world, and put it in its first state."""
        try:
            model = self.spec.compile()
        except ValueError as error:
            raise BadLayout(f"MuJoCo cannot simulate these shapes ({str(error).strip()})") from None
        self.model = model
        self.first_body = model.nbody - len(self._centres)
        with quiet:
            self.data = self._mjcf.start(model) if self._mjcf else mujoco.MjData(model)
        free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        self.free_dofs = model.jnt_dofadr[free, None] + np.arange(6)

    def step(self, count: int) -> None:
        """Advance by so many time steps."""
        try:
            with quiet:
                mujoco.mj_step(self.model, self.data, count)
        except mujoco.FatalError as error:
            raise BadLayout(f"the simulation failed ({error})") from None
        if self.data.warning.number.any():
            raise BadLayout("the simulation diverged or ran out of memory")

    def speeds(self) -> Array:
        """Roughly the speed of each free body's fastest point, in simulated units."""
        return np.asarray(np.abs(self.data.qvel[self.free_dofs].reshape(-1, 2, 3)).max(axis=2) @ (1, self._radius))

    def settle(self) -> None:
        """Run until every free body has stayed still for two looks running. Drag shortens the rolling and rocking."""
        start = self.data.qpos.copy()
        still = 0
        while still < 2 and self.free_dofs.size:
            if self.data.time > MAX_SECONDS * math.sqrt(2 * self._radius / NOMINAL_SIZE):
                raise BadLayout("a body did not come to rest")
            self.data.qvel *= 0.85
            if self._mjcf is None:
                self.step(STEPS_PER_LOOK)
            else:
                self._step_free_bodies(start)
            still = still + 1 if self.speeds().max() < self._rest_speed else 0

    def _step_free_bodies(self, qpos: Array) -> None:
        """Advance by one look, while an MJCF scene's other joints, such as an arm's, stay at `qpos`."""
        held = self._held_qpos
        for _ in range(max(round(0.04 / self.model.opt.timestep), 1)):
            self.step(1)
            velocities = self.data.qvel[self.free_dofs]
            self.data.qpos[held] = qpos[held]
            self.data.qvel[:] = 0
            self.data.qvel[self.free_dofs] = velocities

    @cached_property
    def _held_qpos(self) -> Array:
        """The positions in `qpos` that belong to no free joint."""
        free = self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        return np.setdiff1d(np.arange(self.model.nq), self.model.jnt_qposadr[free, None] + np.arange(7))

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
        seconds = sequence.frames / sequence.fps * math.sqrt(self.zoom)
        distance = 2.5 * self._radius
        self.model.geom_friction[:] = 2 * distance / seconds**2 / 9.81, 1e-5, 1e-5
        self.model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        self.data.qvel[self.free_dofs[: len(directions), :2]] = 2 * distance / seconds * directions

    def poses(self) -> Array:
        """Each body's T_world_obj. Stepping leaves the frames one step behind, and a geom's is not the model's."""
        mujoco.mj_kinematics(self.model, self.data)
        own = slice(self.first_body, None)
        frames = zip(self.data.xmat[own].reshape(-1, 3, 3), self.data.xpos[own], self._centres, strict=True)
        poses = [pose(R, position / self.zoom - R @ centre) for R, position, centre in frames]
        return np.array(poses).reshape(-1, 4, 4)

    def contacts(self) -> tuple[Array, Array]:
        """The two bodies of every contact, and its depth in metres. Sleeping bodies report none, so all are woken."""
        self.model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        with quiet:
            mujoco.mj_forward(self.model, self.data)
        return self.model.geom_bodyid[self.data.contact.geom.reshape(-1, 2)], -self.data.contact.dist / self.zoom

    def _add_geoms(self, spec_body: mujoco.MjsBody, body: UnplacedBody, concave: bool) -> None:
        # An MJCF scene's defaults may switch collisions off.
        colliding = {"contype": 1, "conaffinity": 0x7FFFFFFF, "density": 1000} if self._mjcf else {}
        if body.primitive is not None:
            primitive, size = body.primitive
            geom_type = getattr(mujoco.mjtGeom, f"mjGEOM_{primitive.upper()}")
            condim = 3 if primitive == "box" else 6  # Round shapes need rolling friction.
            spec_body.add_geom(type=geom_type, size=size * self.zoom, condim=condim, **colliding)
            return
        assert body.model is not None
        hulls = body.model.convex_parts if concave else [body.outline]
        for index, hull in enumerate(hulls):
            name = f"posegen {body.model.entry.stem} {index}"
            if name not in self._meshes:
                self._meshes.add(name)
                add_hull(self.spec, name, (hull - body.centre) * self.zoom)
            spec_body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, **colliding)


def add_hull(spec: mujoco.MjSpec, name: str, points: Points) -> None:
    """Add the convex hull of these points as a mesh asset."""
    inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
    spec.add_mesh(name=name, uservert=points.ravel(), scale=[1, 1, 1], inertia=inertia)
