"""One safetensors file: the weights, the objects' shapes, and the state of the training."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import numpy as np
import safetensors.torch
import torch

from posegen.data.catalogue import ObjectModel
from posegen.errors import InputError
from posegen.estimator.network import Network, Tensor
from posegen.formats.outputs import CHECKPOINT, write_output
from posegen.geometry.arrays import MM, Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose

FORMAT_VERSION = 1
_KEY = "posegen"


@dataclass(frozen=True, eq=False)
class TrainedObject:
    """An object that the estimator has an output for."""

    obj_id: int
    info: dict[str, Any]  # its entry in models_info.json
    mesh: Mesh

    @property
    def symmetries(self) -> Symmetries:
        return Symmetries.from_bop(self.info)

    def fits(self, model: ObjectModel) -> bool:
        """Whether that is this object, perhaps resampled. Its listed box saves reading its mesh."""
        listed = [[model.info.get(f"{kind}_{axis}") for axis in "xyz"] for kind in ("min", "size")]
        box = np.array(listed, float).cumsum(axis=0) * MM if None not in listed[0] + listed[1] else model.mesh.bounds
        return bool(np.abs(box - self.mesh.bounds).max() < 0.05 * self.mesh.radius)

    @cached_property
    def hull(self) -> Array:
        """The outermost vertices in many directions."""
        vertices, directions = self.mesh.vertices, np.random.default_rng(0).normal(size=(400, 3))
        return np.asarray(vertices[np.unique([(vertices @ direction).argmax() for direction in directions])])

    @property
    def to_metres(self) -> Array:
        """From the network's points, which count radii from the centre."""
        return pose(np.eye(3) * self.mesh.radius, self.mesh.centre)


class State(msgspec.Struct):
    """The file's metadata."""

    objects: dict[int, dict[str, Any]]
    blocks: Annotated[list[Annotated[int, msgspec.Meta(ge=1, le=40)]], msgspec.Meta(min_length=3, max_length=3)]
    depth: bool
    backbone: str
    seed: int
    steps: int = 0
    seconds: float = 0.0
    examples: dict[int, int] = {}  # of each object
    error: float = 1.0  # of the points in recent steps, in radii
    format_version: int = FORMAT_VERSION


@dataclass
class Checkpoint:
    state: State
    objects: list[TrainedObject]
    network: Network
    moments: dict[str, Tensor] = field(default_factory=dict)  # the optimiser's, while the training is unfinished

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give a checkpoint that `posegen train` wrote.")
        try:
            with safetensors.safe_open(path, "pt") as file:
                about, groups = (file.metadata() or {})[_KEY], dict[str, dict[str, Tensor]]()
                if (version := msgspec.json.decode(about, type=dict)["format_version"]) != FORMAT_VERSION:
                    raise InputError(f"{path} has the checkpoint format {version}. Upgrade posegen to read it.")
                for name in file.keys():  # noqa: SIM118 (it is no mapping)
                    group, _, rest = name.partition(".")
                    groups.setdefault(group, {})[rest] = file.get_tensor(name)
            state = msgspec.json.decode(about, type=State)
            objects = [TrainedObject(obj_id, info, _mesh(groups, obj_id)) for obj_id, info in state.objects.items()]
            network = Network(len(objects), state.blocks, state.depth)
            network.load_state_dict(groups["network"])
        except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError, msgspec.MsgspecError) as error:
            raise InputError(
                f"{path} is not a whole posegen checkpoint ({str(error)[:100]}). Give one that `posegen train` wrote."
            ) from None
        return cls(state, objects, network, groups.get("moments", {}))

    def write(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        groups = {
            "network": self.network.state_dict(),
            "moments": self.moments,
            "vertices": {known.obj_id: torch.from_numpy(known.mesh.vertices.copy()) for known in self.objects},
            "faces": {known.obj_id: torch.from_numpy(known.mesh.faces.copy()) for known in self.objects},
        }
        tensors = {
            f"{group}.{k}": v.cpu().contiguous() for group, members in groups.items() for k, v in members.items()
        }
        write_output(
            path, CHECKPOINT, safetensors.torch.save(tensors, {_KEY: msgspec.json.encode(self.state).decode()})
        )


def _mesh(groups: dict[str, dict[str, Tensor]], obj_id: int) -> Mesh:
    mesh = Mesh(*(groups[kind][str(obj_id)].numpy().reshape(-1, 3) for kind in ("vertices", "faces")))
    if not (mesh.faces.min() >= 0 and mesh.faces.max() < len(mesh.vertices) and 0 < mesh.radius < np.inf):
        raise ValueError(f"the mesh of object {obj_id} is damaged")
    return mesh
