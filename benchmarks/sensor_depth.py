"""Measures the simulated stereo cameras, and compares their holes and edges with a real one's.

    python benchmarks/sensor_depth.py OUT [REAL ...] [--models DIR]

Each REAL is a BOP dataset from a RealSense D435, with its depth aligned to colour. Its models are built into scenes
with its intrinsics and range, both are measured from their depth alone, and OUT gets a picture of them side by side.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import posegen
from posegen.generation.objects import shapes
from posegen.generation.rendering.renderer import render_geometry
from posegen.generation.sampling.rig import Rig
from posegen.generation.scene import Body, Light, Material, Room, Scene, View
from posegen.generation.stereo.device import StereoCamera
from posegen.generation.stereo.sensor import measure
from posegen.geometry.arrays import MM, Array, Depth
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, rotation, unit
from posegen.recipe.keys import ObjectKeys
from posegen.recipe.schema import DepthSensor, DepthSensorModel
from posegen.validation.viewing.depth_layers import depth_picture

MODELS: tuple[DepthSensorModel, ...] = ("d415", "d435", "d405")
CAMERA = Camera.from_fov(40, 640, 480)
MATT = Material(np.full(3, 0.6), roughness=0.8)
MATERIALS = {
    "matt": MATT,
    "polished metal": Material(np.full(3, 0.8), roughness=0.1, metallic=1),
    "rough metal": Material(np.full(3, 0.8), roughness=0.5, metallic=1),
    "black": Material(np.full(3, 0.08), roughness=0.4),
    "glass": Material(np.ones(3), roughness=0.02, transmission=1),
}


def from_above(device: StereoCamera, height: float, bodies: list[Body]) -> tuple[Depth, Depth]:
    """The measured and the exact depth of bodies over a plain floor."""
    room = Room(np.array([-9.0, -9, 0]), np.full(3, 9.0), MATT, MATT, np.array([0, 0, 1e3]))
    lights = [Light(unit(np.array([0.3, 0.2, 1])), np.full(3, 0.7), 0.5)]
    scene = Scene(bodies, lights, np.full(3, 0.3), room, shadowed=(np.zeros(3), 0.5))
    view = View(CAMERA, pose(np.diag([1, -1, -1]), [0, 0, height]))
    measured = measure(scene, view, device, pose(t=[device.offset, 0, 0]), np.random.default_rng(0))
    return measured, render_geometry(scene, view)[0]


def shadows(device: StereoCamera) -> Iterator[str]:
    """The band to the left of a plate, which the right imager cannot see."""
    for near, far in ((0.5, 0.7), (0.5, 1.0), (0.7, 2.0)):
        plate = Body(shapes.box([0.06, 0.1, 1e-4]), pose(t=[0.06, 0, far - near]), MATT, solid=True)
        measured, _ = from_above(device, far, [plate])
        width = (measured[200:280, 220:340] == 0).sum(axis=1).mean()
        implied = CAMERA.K[0, 0] * (device.baseline + device.offset) * (1 / near - 1 / far)
        yield f"{near} m before {far} m: {width:.1f} px, against {implied:.1f}"


def noise(device: StereoCamera) -> Iterator[str]:
    """The error on a floor that faces the camera."""
    ranges = np.geomspace(0.5, 2, 7)
    errors = []
    for height in ranges:
        middle = from_above(device, height, [])[0][100:380, 160:480]
        errors.append(float(np.sqrt(np.mean((middle[middle > 0] - height) ** 2))))
    yield ", ".join(f"{error / MM:.2f} mm at {z:.1f} m" for z, error in zip(ranges[::3], errors[::3], strict=True))
    yield f"it grows with the range to the power of {np.polyfit(np.log(ranges), np.log(errors), 1)[0]:.2f}"


def holes(device: StereoCamera) -> Iterator[str]:
    """The same twelve blocks and cylinders in each material."""
    rng = np.random.default_rng(0)
    places = [[x, y, 0.04] for x in (-0.15, -0.05, 0.05, 0.15) for y in (-0.1, 0, 0.1)]
    poses = [pose(rotation(rng.normal(size=3), rng.uniform(0, np.pi)), place) for place in places]
    meshes = [shapes.box([0.03, 0.025, 0.02]), shapes.cylinder(0.025, 0.03, 48)] * 6
    for name, material in MATERIALS.items():
        bodies = [Body(mesh, T, material, solid=True) for mesh, T in zip(meshes, poses, strict=True)]
        measured, exact = from_above(device, 0.6, bodies)
        parts = exact < 0.599
        wrong = (measured > 0) & (np.abs(measured - exact) > 0.01)
        yield f"{name}: {np.mean(measured[parts] == 0):.1%} holes, {wrong[parts].mean():.1%} wrong by over 10 mm"


def cpu_seconds(model: DepthSensorModel | None, objects: list[ObjectKeys]) -> float:
    """For a frame of the default scene, in this process, once it is warm."""
    for count in (1, 10):
        start = time.process_time()
        list(posegen.stream(objects=objects, depth_sensor=model, workers=1, n=count))
    return (time.process_time() - start) / count


def edges(frames: list[posegen.Frame], device: StereoCamera) -> dict[str, float]:
    """What depth images show of their holes, edges and noise, without any label."""
    found: dict[str, list[float]] = defaultdict(list)
    for frame in frames:
        assert frame.depth is not None
        inverse = np.divide(1, frame.depth, out=np.zeros_like(frame.depth), where=frame.depth > 0)
        found["holes, % of pixels"].append(100 * float(np.mean(inverse == 0)))
        shift = inverse * frame.K[0, 0] * (device.baseline + device.offset)
        previous = np.zeros(0)
        for row in shift:
            columns = np.flatnonzero(row)
            gaps, jumps = np.diff(columns) - 1, np.diff(row[columns])
            left, right = jumps > 8, jumps < -8
            found["gap left of an edge, over the implied shadow"] += (gaps[left] / jumps[left]).tolist()
            found["gap right of an edge, px"] += gaps[right].tolist()
            places = columns[1:][left]
            if len(previous):
                moves = np.abs(places[:, None] - previous).min(axis=1)
                found["an edge's move from row to row, px"].append(
                    float(np.minimum(moves, 5).mean()) if len(moves) else np.nan
                )
            previous = places
        found["noise about a plane in 32x32 patches, px of disparity"] += _patch_noise(
            inverse * device.depth_at_unit_disparity
        )
    averaged = ("holes", "an edge")
    return {
        name: float((np.nanmean if name.startswith(averaged) else np.median)(values)) for name, values in found.items()
    }


def _patch_noise(disparity: Array, side: int = 32) -> list[float]:
    rows, columns = (size // side for size in disparity.shape)
    tiles = disparity[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    patches = tiles.reshape(-1, side * side)
    patches = patches[patches.all(axis=1)]
    plane = np.linalg.qr(np.column_stack([*np.indices((side, side)).reshape(2, -1), np.ones(side * side)]))[0]
    return list((patches - patches @ plane @ plane.T).std(axis=1))


def compare(folder: Path, out: Path) -> None:
    """Print the figures of a real dataset and of its simulated like, and write their pictures."""
    real = list(posegen.load(folder, split="all"))
    (fx, _, cx), (_, fy, cy), _ = real[0].K.tolist()
    height, width = real[0].stored.shape
    ranges = [instance.T_cam_obj[2, 3] for frame in real for instance in frame.instances]
    simulated = list(
        posegen.stream(
            objects=folder / "models",
            camera={"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": width, "height": height},
            views={"distance": np.quantile(ranges, [0.1, 0.9]).tolist(), "elevation": [15, 45], "per_scene": 2},
            depth_sensor="d435",
            sensor_depth=True,
            n=len(real),
            workers=1,
        )
    )
    device = StereoCamera.of(DepthSensor("d435"), Rig([]))
    theirs, ours = edges(real, device), edges(simulated, device)
    print(folder)
    for name in theirs:
        print(f"  {name}: real {theirs[name]:.2f}, simulated {ours[name]:.2f}")
    rows = []
    for index in np.linspace(0, len(real) - 1, 3).astype(int):
        cells = []
        for frame in (real[index], simulated[index]):
            assert frame.depth is not None
            cells += [frame.rgb, depth_picture(frame.depth, np.minimum(frame.depth, 2 * max(ranges)))]
        rows.append(np.hstack(cells))
    cv2.imwrite(str(out / f"{folder.name}.png"), np.vstack(rows)[..., ::-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("real", type=Path, nargs="*")
    parser.add_argument("--models", type=Path, help="BOP models to time it with, in place of built-ins")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)  # as in a worker
    sources = sorted(arguments.models.glob("*.ply")) if arguments.models else ["puck", "block", "bracket", "nut"]
    opaque: list[ObjectKeys] = [{"source": source} for source in sources]
    scenes: list[list[ObjectKeys]] = [opaque, [{"source": sources[0], "material": "glass"}, *opaque[1:]]]
    for model in MODELS:
        device = StereoCamera.of(DepthSensor(model), Rig([]))
        added = [cpu_seconds(model, objects) - cpu_seconds(None, objects) for objects in scenes]
        print(f"{model}: {added[0]:.2f} CPU seconds more for a frame, and {added[1]:.2f} with a glass part")
        if device.dots:  # Without them, plain surfaces have no depth.
            for measurement in (shadows, noise, holes):
                for line in measurement(device):
                    print(f"  {measurement.__name__}: {line}")
    for folder in arguments.real:
        compare(folder, arguments.out)


if __name__ == "__main__":
    main()
