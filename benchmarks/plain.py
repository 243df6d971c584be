"""The baselines of commands.py: what a user would script with tarfile, OpenCV, NumPy and SciPy. None checks anything.

`plain.py JOB WORKERS DATA OUT [ARGUMENT]` runs a job on each shard.
"""

import io
import itertools
import json
import sys
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

Members = dict[str, bytes]
Job = Callable[[Path, Path, str], None]

# The images that each export has to encode. All others copy the JPEG.
ENCODED = {
    "bop": ("masks", "amodal"),
    "bop --xyz": ("masks", "amodal", "xyz"),
    "hdf5": ("rgb", "depth", "ids"),
    "dope": ("rgb",),
    "megapose": ("rgb", "depth", "ids"),
    "foundationpose": ("rgb", "depth", "masks"),
}


def members(shard: Path) -> Iterator[tuple[str, Members]]:
    with tarfile.open(shard) as tar:
        files = ((*entry.name.split(".", 1), tar.extractfile(entry)) for entry in tar if "." in entry.name)
        for key, group in itertools.groupby(files, lambda file: str(file[0])):
            yield key, {name: file.read() for _, name, file in group}  # type: ignore[misc, union-attr]


class Frame:
    def __init__(self, files: Members) -> None:
        camera, self.labels = json.loads(files["camera.json"]), json.loads(files["gt.json"])
        self.rgb, self.stored = (cv2.imdecode(np.frombuffer(files[n], np.uint8), -1) for n in ("rgb.jpg", "depth.png"))
        self.depth, self.K = self.stored * np.float32(camera["depth_scale"]), np.reshape(camera["cam_K"], (3, 3))
        self.masks, self.amodal = (
            [_mask(**rle) for rle in json.loads(files[name]).values()] for name in ("mask_visib.json", "mask.json")
        )

    def instances(self) -> Iterator[tuple[int, Any, Any, Any]]:
        for label, mask in zip(self.labels, self.masks, strict=True):
            if mask.any():
                yield label["obj_id"], np.reshape(label["cam_R_m2c"], (3, 3)), np.array(label["cam_t_m2c"]), mask

    def points(self, mask: Any) -> Any:
        v, u = np.nonzero(mask)
        return np.column_stack([u, v, np.ones(len(u))]) @ np.linalg.inv(self.K).T * self.depth[v, u, None]

    def coordinates(self) -> Iterator[Any]:
        for _, R, t, mask in self.instances():
            image = np.full((*mask.shape, 3), np.nan, np.float32)
            image[mask] = (self.points(mask) - t) @ R
            yield image


def _mask(size: list[int], counts: list[int]) -> Any:
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size[::-1]).T


def frames(shard: Path) -> Iterator[Frame]:
    return (Frame(files) for _, files in members(shard))


@cache
def vertices(folder: Path, obj_id: int) -> Any:
    from posegen.formats.model_ply import model_name, read_ply

    return read_ply((folder / "models" / model_name(obj_id)).read_bytes()).vertices * 1000


def decode(shard: Path, out: Path, extra: str) -> None:
    rng = np.random.default_rng(0)
    for frame in frames(shard):
        if extra == "noise":
            frame.depth += rng.standard_normal(frame.depth.shape, np.float32) * frame.depth**2 * 1.5e-6
        elif extra == "normals":
            down, across = np.gradient(frame.depth)
            normals = np.dstack([across, down, -frame.depth / np.float32(frame.K[0, 0])])
            normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
        elif extra == "coordinates":
            list(frame.coordinates())
        for _, R, t, mask in frame.instances() if extra == "crops" else ():
            x, y, width, height = cv2.boundingRect(mask := mask.astype(np.uint8))
            for image in (frame.rgb, frame.depth, mask):
                cv2.resize(image[y : y + height, x : x + width], (128, 128))
            cv2.projectPoints(np.eye(9, 3), R, t, frame.K, None)


def view(shard: Path, out: Path, pictures: str) -> None:
    for index, (key, files) in enumerate(members(shard)):
        json.loads(files["gt.json"]), json.loads(files["gt_info.json"])
        for kind in range(4 * (index < int(pictures))):
            cv2.imwrite(out / f"{key}-{kind}.jpg", cv2.resize(Frame(files).rgb, (400, 300), None, 0, 0, cv2.INTER_AREA))


def export(shard: Path, out: Path, name: str) -> None:
    kinds = ENCODED.get(name, ())
    for key, files in members(shard):
        frame = Frame(files)
        images: dict[str, Callable[[Frame], list[Any]]] = {
            "rgb": lambda f: [f.rgb],
            "depth": lambda f: [f.stored],
            "ids": lambda f: [sum(mask * np.uint16(number + 1) for number, mask in enumerate(f.masks))],
            "masks": lambda f: [mask * np.uint8(255) for mask in f.masks],
            "amodal": lambda f: [mask * np.uint8(255) for mask in f.amodal],
            "xyz": lambda f: [np.nan_to_num(100 * image + 32768).astype(np.uint16) for image in f.coordinates()],
        }
        for number, image in enumerate(image for kind in kinds for image in images[kind](frame)):
            cv2.imwrite(out / f"{key}-{number}.png", image)
        if "rgb" not in kinds:
            (out / f"{key}.jpg").write_bytes(files["rgb.jpg"])
        (out / f"{key}.json").write_text(json.dumps(frame.labels))


def rewrite(shard: Path, out: Path, checked: str) -> None:
    """Flips the labels. If `checked`, it also decodes the shard before and after."""
    with tarfile.open(out / shard.name, "w") as tar:
        for key, files in members(shard):
            labels = [label | {"cam_t_m2c": [-x for x in label["cam_t_m2c"]]} for label in json.loads(files["gt.json"])]
            for name, data in (files | {"gt.json": json.dumps(labels).encode()}).items():
                entry = tarfile.TarInfo(f"{key}.{name}")
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
    for path in (shard, out / shard.name) if checked else ():
        decode(path, out, "")


def track(shard: Path, out: Path, rounds: str) -> None:
    """The centroid, and then so many rounds of point-to-point ICP."""
    for frame in frames(shard):
        for obj_id, R, _, mask in frame.instances():
            t = (points := frame.points(mask)).mean(axis=0)
            points = points[:: 1 + len(points) // 300]
            for _ in range(int(rounds)):
                tree = _tree(shard.parent, obj_id)
                near = tree.data[tree.query((points - t) @ R)[1]]
                u, _, vt = np.linalg.svd((points - points.mean(axis=0)).T @ (near - near.mean(axis=0)))
                R = u @ vt
                t = points.mean(axis=0) - R @ near.mean(axis=0)


@cache
def _tree(folder: Path, obj_id: int) -> Any:
    """Of points on the faces, since a box has too few corners to fit to."""
    from scipy.spatial import KDTree

    corners, rng = vertices(folder, obj_id).reshape(-1, 3, 3), np.random.default_rng(0)
    return KDTree(np.einsum("sc,sci->si", rng.dirichlet([1] * 3, 5000), rng.choice(corners, 5000)))


def score(shard: Path, out: Path, _: str) -> None:
    """MSSD, MSPD, ADD and ADD-S by their definitions. There is no VSD."""
    from scipy.spatial import KDTree

    from posegen.data.models import read_models_info
    from posegen.geometry.symmetries import Symmetries

    turns = {i: Symmetries.from_bop(info).sampled(315) for i, info in read_models_info(shard.parent / "models").items()}
    for frame in frames(shard):
        for obj_id, R, t, _mask in frame.instances():
            points = vertices(shard.parent, obj_id)
            estimate, truths = points @ R.T + t + 1, points @ (R @ turns[obj_id][:, :3, :3]).mT + t
            pixels = [(p := each @ frame.K.T)[..., :2] / p[..., 2:] for each in (estimate, truths)]
            for ours, theirs in ((estimate, truths), pixels):
                np.linalg.norm(ours - theirs, axis=2).max(axis=1).min()
            np.linalg.norm(estimate - truths[0], axis=1).mean(), KDTree(estimate).query(truths[0])[0].mean()


def loader(shards: list[Path], workers: int) -> None:
    import torch

    class Dataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
        def __iter__(self) -> Iterator[Any]:
            for shard in shards[torch.utils.data.get_worker_info().id :: workers]:
                yield from ((f.rgb, f.depth, f.K, f.masks[0], f.masks[-1]) for f in frames(shard))

    for _ in torch.utils.data.DataLoader(Dataset(), 8, num_workers=workers):
        pass


JOBS: dict[str, Job] = {job.__name__: job for job in (decode, view, export, rewrite, track, score)}


def main(job: str, workers: str, data: str, out: str, argument: str = "") -> None:
    cv2.setNumThreads(1)
    Path(out).mkdir()
    shards = sorted(Path(data).glob("*.tar"))
    if job == "loader":
        loader(shards, int(workers))
        return
    with ProcessPoolExecutor(int(workers)) as pool:
        list(pool.map(JOBS[job], shards, itertools.repeat(Path(out)), itertools.repeat(argument)))


if __name__ == "__main__":
    main(*sys.argv[1:])
