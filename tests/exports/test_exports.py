"""Each export is read back by its format's own rules. Of three copies of an object, the middle one is hidden."""

import json
import shutil
import sys
import tarfile

import cv2
import h5py
import numpy as np
import pytest
import trimesh
import webdataset
import yaml
from hand_scenes import body, looking, models_of, obstacle, scene_of, shoot
from pyarrow import feather
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.spatial.transform import Rotation
from support import chiral_part, decode_rle, run

import posegen
from posegen.data.encoding import encode_frame
from posegen.data.shards import Sums, assemble, write_frame, write_header
from posegen.exports import FORMATS, yolo
from posegen.exports.keypoints import BoxKeypoints
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, transform

NAME = 'a<b> & "c"'
CORNERS = ["+-+", "--+", "-++", "+++", "+--", "---", "-+-", "++-", "000"]
SIGNS = np.array([["-0+".index(sign) - 1 for sign in corner] for corner in CORNERS])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Two scenes of two frames each, made by hand and written as a build writes them."""
    folder = tmp_path_factory.mktemp("hidden")
    chiral_part().export(folder / "part.stl")
    (model,) = models_of([{"source": folder / "part.stl", "units": "mm", "name": NAME}])
    (out := folder / "data" / "models").mkdir(parents=True)
    (out / "obj_000001.ply").write_bytes(model.shipped_file(".ply"))
    (out / "models_info.json").write_text(json.dumps({"1": model.info | {"name": NAME}}))
    sums = Sums({})
    with (folder / "frames").open("wb") as file:
        for index in range(4):
            turns = Rotation.random(3, random_state=index // 2).as_matrix()
            copies = [
                body(model, pose(R, (x, 0, 0.08) - R @ model.assets.mesh.centre))
                for R, x in zip(turns, (-0.13, 0, 0.12), strict=True)
            ]
            # A thin post also cuts the first copy in two.
            blockers = [
                obstacle((0.05, 0.004, 0.1), (0, -0.06, 0.1)),
                obstacle((0.002, 0.002, 0.1), (-0.113, -0.07, 0.1)),
            ]
            _, frame = shoot(scene_of(*copies, *blockers), looking((0.004 * index, -0.5, 0.15), (0, 0, 0.08)))
            frame = frame.replace(meta=frame.meta | {"sampled": {"time": index % 2}})
            assert [info.px_count_visib > 0 for info in frame.info] == [True, False, True]
            sums.crc32 |= write_frame(file, f"{index // 2:06d}_{index % 2:06d}", encode_frame(frame))
    header = write_header(folder / "header", {"format_version": 1}, [])
    assemble(out.parent / "shard-000000.tar", header, [(folder / "frames").read_bytes()], sums)
    return out.parent


@pytest.fixture
def exported(source, tmp_path):
    return lambda name, **options: posegen.export(name, source, tmp_path / name, **options).path


@pytest.fixture
def truth(source):
    return {frame.key: frame for frame in posegen.load(source)}


def image(data):
    return cv2.imdecode(
        np.frombuffer(data if isinstance(data, bytes) else data.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED
    )


def from_quaternion(xyzw, t):
    return pose(Rotation.from_quat(xyzw).as_matrix(), t)


def assert_pnp_recovers(pixels, used, models, instance):
    info = json.loads((models / "models_info.json").read_text())["1"]
    low, size = (np.array([info[f"{kind}_{axis}"] for axis in "xyz"]) / 1000 for kind in ("min", "size"))
    corners = low + size / 2 + SIGNS * size / 2
    _, rvec, t = cv2.solvePnP(corners[used], np.array(pixels)[used], instance.frame.K, None, flags=cv2.SOLVEPNP_SQPNP)
    assert pose(cv2.Rodrigues(rvec)[0], t[:, 0]) == pytest.approx(instance.T_cam_obj, abs=1e-4)


def test_bop(exported, truth):
    out = exported("bop", xyz=True)
    assert posegen.verify(out).verdict == posegen.verify(out, profile="strict").verdict == "verified"
    info = json.loads((out / "models_eval/models_info.json").read_text())["1"]
    low, size = (np.array([info[f"{kind}_{axis}"] for axis in "xyz"]) / 1000 for kind in ("min", "size"))
    for key, frame in truth.items():
        scene, number = out / "train_pbr" / key[:6], int(key[7:])
        gt, camera = (json.loads((scene / f"scene_{kind}.json").read_text())[str(number)] for kind in ("gt", "camera"))
        assert image(scene / f"depth/{number:06d}.png") * camera["depth_scale"] == pytest.approx(
            frame.depth * 1000, abs=1e-3
        )
        assert [record["instance_id"] for record in gt] == [1, 2, 3]
        for index, (record, instance) in enumerate(zip(gt, frame.instances, strict=True)):
            T = pose(np.reshape(record["cam_R_m2c"], (3, 3)), np.array(record["cam_t_m2c"]) / 1000)
            name = f"{number:06d}_{index:06d}.png"
            assert (
                pytest.approx(instance.T_cam_obj) == T
                and (image(scene / "mask_visib" / name) == 255 * instance.mask_visib).all()
            )
            xyz = image(scene / "xyz" / name)[..., ::-1]
            v, u = (xyz.any(axis=2) & instance.mask_visib).nonzero()
            errors = transform(T, low + (xyz[v, u] - 1) / 65534 * size) - frame.camera.back_project(
                u, v, frame.depth[v, u]
            )
            assert xyz.any() and (np.abs(errors) > 1e-4).sum() <= 3
        assert [a["instance_id"] for a in COCO(scene / "scene_gt_coco.json").imgToAnns[number]] == [1, 3]
    assert [target["inst_count"] for target in json.loads((out / "test_targets_bop19.json").read_text())] == [2] * 4


def test_hdf5(exported, truth):
    with h5py.File(exported("hdf5") / "train.h5") as file:
        assert list(file["objects/name"].asstr()) == [NAME] and file["rgb"].chunks[0] == 1
        for index, frame in enumerate(truth[key] for key in file["key"].asstr()):
            rows = slice(*file["instance_start"][index : index + 2])
            assert (file["rgb"][index] == frame.rgb).all()
            assert file["depth"][index] * file["depth_scale"][index] == pytest.approx(frame.depth)
            columns = (file[f"instances/{name}"][rows] for name in ("instance_id", "T_cam_obj", "mask_rle"))
            for instance, instance_id, T, counts in zip(frame.instances, *columns, strict=True):
                assert (instance.T_cam_obj == T).all() and (
                    (file["instance_map"][index] == instance_id) == instance.mask_visib
                ).all()
                assert (decode_rle({"counts": counts, "size": (240, 320)}) == instance.mask).all()
        assert index == 3


def test_coco(exported, truth):
    out = exported("coco")
    coco = COCO(out / "annotations/instances_train.json")
    assert coco.cats[1]["name"] == NAME and len(coco.anns) == 8
    found = []
    for annotation in coco.anns.values():
        name = coco.imgs[annotation["image_id"]]["file_name"]
        mask = truth[name[:-4]].instances[annotation["instance_id"] - 1].mask_visib
        assert (out / "images/train" / name).is_file() and (coco.annToMask(annotation) == mask).all()
        found.append(
            {
                "image_id": annotation["image_id"],
                "category_id": 1,
                "score": 1,
                "bbox": list(cv2.boundingRect(mask.view(np.uint8))),
            }
        )
    scores = COCOeval(coco, coco.loadRes(found), "bbox")
    for step in (scores.evaluate, scores.accumulate, scores.summarize):
        step()
    assert scores.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("task", ["detect", "segment", "pose"])
def test_yolo(exported, truth, source, task):
    out = exported(f"yolo-{task}", keypoints="box" if task == "pose" else None)
    data = yaml.safe_load((out / "data.yaml").read_text())
    files = {split: sorted((out / data[split]).iterdir()) for split in ("train", "val")}
    assert data["names"] == {0: NAME} and sorted(tuple({f.name[:6] for f in found}) for found in files.values()) == [
        ("000000",),
        ("000001",),
    ]
    for split, file in ((split, file) for split, found in files.items() for file in found):
        rows = [
            np.array(line.split(), float) for line in (out / f"labels/{split}/{file.stem}.txt").read_text().splitlines()
        ]
        assert (out / f"instance_ids/{split}/{file.stem}.txt").read_text().split() == ["1", "3"]
        for row, instance in zip(rows, truth[file.stem].instances[::2], strict=True):
            assert row[0] == 0
            if task == "segment":
                filled = cv2.fillPoly(
                    np.zeros((240, 320), np.uint8), [(row[1:].reshape(-1, 2) * (320, 240)).astype(np.int32)], 1
                )
                assert (filled ^ instance.mask_visib).sum() < 0.03 * filled.sum()
                continue
            x, y, width, height = cv2.boundingRect(instance.mask_visib.view(np.uint8))
            assert row[1:5] * (320, 240, 320, 240) == pytest.approx(
                [x + width / 2, y + height / 2, width, height], abs=1e-3
            )
            if task == "pose":
                points = row[5:].reshape(data["kpt_shape"])
                assert_pnp_recovers(points[:, :2] * (320, 240) - 0.5, points[:, 2] > 0, source / "models", instance)


def test_yolo_keypoints_outside_the_image_are_zero(truth):
    instance = truth["000000_000000"].instances[2]
    row = yolo._keypoints(BoxKeypoints(instance.model), instance, np.array([270, 240]))[4:].reshape(9, 3)
    assert 0 < (row[:, 2] == 0).sum() < 9 and not row[row[:, 2] == 0].any() and row[:, :2].max() <= 1


def test_dope(exported, truth):
    out = exported("dope")
    for key, frame in truth.items():
        objects = json.loads((out / f"train/{key}.json").read_text())["objects"]
        assert (image(out / f"train/{key}.png")[..., ::-1] == frame.rgb).all()
        assert [(o["class"], o["instance_id"], o["visibility"] > 0) for o in objects] == [
            (NAME, i, i != 2) for i in (1, 2, 3)
        ]
        for found, instance in zip(objects, frame.instances, strict=True):
            # DOPE's cuboid is given by its size alone, and is centred on the origin.
            cuboid = SIGNS * np.ptp(instance.model.mesh.bounds, axis=0) / 2
            _, rvec, t = cv2.solvePnP(
                cuboid, np.array(found["projected_cuboid"]), frame.K, None, flags=cv2.SOLVEPNP_EPNP
            )
            solved = pose(cv2.Rodrigues(rvec)[0], t[:, 0])
            assert from_quaternion(found["quaternion_xyzw"], found["location"]) == pytest.approx(solved, abs=1e-6)
            assert np.linalg.norm(solved[:3, 3] - instance.T_cam_obj[:3, 3]) > 0.005
            assert found["raw_T_cam_obj"] == instance.T_cam_obj.tolist()
            assert_pnp_recovers(found["projected_cuboid"], slice(None), out / "models", instance)


def test_megapose(exported, truth):
    out = exported("megapose") / "train"
    scale, index = (
        json.loads((out / "infos.json").read_text())["depth_scale"],
        feather.read_table(out / "frame_index.feather").to_pylist(),
    )
    samples = list(
        webdataset.WebDataset([str(path) for path in sorted(out.glob("*.tar"))], shardshuffle=False).decode()
    )
    assert [(row["key"], str(out / row["shard_fname"])) for row in index] == [
        (s["__key__"], s["__url__"]) for s in samples
    ]
    for sample, frame in zip(samples, truth.values(), strict=True):
        camera = sample["camera_data.json"]
        assert (
            camera["resolution"] == [240, 320]
            and np.abs(image(sample["depth.png"]) / scale - frame.depth).max() < 5.01e-4
        )
        for found, instance in zip(sample["object_datas.json"], frame.instances, strict=True):
            assert np.linalg.inv(from_quaternion(*camera["TWC"])) @ from_quaternion(*found["TWO"]) == pytest.approx(
                instance.T_cam_obj
            )
            assert ((image(sample["segmentation.png"]) == found["unique_id"]) == instance.mask_visib).all()


def test_foundationpose(exported, truth):
    folders = sorted((exported("foundationpose") / "train").iterdir())
    assert [folder.name for folder in folders] == [f"{scene:06d}_{i:06d}" for scene in (0, 1) for i in (1, 3)]
    for folder in folders:
        mesh, K = trimesh.load(folder / "mesh/textured_simple.obj"), np.loadtxt(folder / "cam_K.txt")
        for colour, label in zip(
            sorted(folder.glob("rgb/*.png")), sorted(folder.glob("annotated_poses/*")), strict=True
        ):
            instance = truth[f"{folder.name[:6]}_{colour.stem}"].instances[int(folder.name[7:]) - 1]
            v, u = image(folder / "masks" / colour.name).nonzero()
            points = Camera(K, 320, 240).back_project(u, v, image(folder / "depth" / colour.name)[v, u] / 1000)
            on_model = transform(np.linalg.inv(np.loadtxt(label)), points[::10])
            assert (
                len(v) == instance.visible.count
                and trimesh.proximity.closest_point_naive(mesh, on_model)[1].max() < 6e-4
            )
        assert colour.stem == "000001"


def test_options(dataset, tmp_path):
    result = run(
        "export",
        "bop",
        dataset,
        tmp_path / "a",
        "--objects",
        "bracket,1",
        "--min-visibility",
        0.95,
        "--val",
        0.01,
        "--depth-noise",
    )
    assert result.exit_code == 0 and "15 train, 5 val" in result.stdout
    truth, frames = posegen.load(dataset), list(posegen.load(tmp_path / "a", split="all"))
    for frame in frames:
        kept = [i.instance_id for i in truth[frame.key].instances if i.name != "block" and i.visib_fract >= 0.95]
        assert [instance.instance_id for instance in frame.instances] == kept
        assert 1e-5 < np.median(np.abs(frame.depth - truth[frame.key].depth)) < 0.005
    assert len(frames) == 20 and posegen.verify(tmp_path / "a", profile="sensor").ok


def hdf5_columns(path):
    """Each column's decoded rows."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        columns = [name for name in names if isinstance(file[name], h5py.Dataset)]
        return {name: [np.asarray(row).tobytes() for row in file[name]] for name in columns}


def megapose_frames(index):
    """The index's rows in order, each with the files that the shard it names holds of that frame."""
    rows = feather.read_table(index).to_pylist()
    members = 0
    for path in index.parent.glob("*.tar"):
        with tarfile.open(path) as shard:
            members += len(shard.getnames())
    for row in rows:
        with tarfile.open(index.parent / row.pop("shard_fname")) as shard:
            names = [name for name in shard.getnames() if name.startswith(row["key"])]
            row["files"] = {name: shard.extractfile(name).read() for name in names}
    assert members == 6 * len(rows) == sum(len(row["files"]) for row in rows)
    return rows


def contents(out):
    """Every file's bytes, or its frames where the layout depends on how the work was divided."""
    readers = {".h5": hdf5_columns, ".feather": megapose_frames}
    found = {}
    for path in out.rglob("*"):
        if path.suffix in readers:
            found[path.relative_to(out)] = readers[path.suffix](path)
        elif path.is_file() and path.suffix != ".tar":
            found[path.relative_to(out)] = path.read_bytes()
    return found


@pytest.mark.parametrize("name", FORMATS)
def test_workers_write_the_same_frames(dataset, tmp_path, name):
    one, two = (
        contents(posegen.export(name, dataset, tmp_path / str(workers), workers=workers, val=0.3).path)
        for workers in (1, 2)
    )
    assert one and one.keys() == two.keys()
    assert [path for path in one if one[path] != two[path]] == []


def test_megapose_without_its_extra_is_refused_before_the_input_is_read(source, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    result = run("export", "megapose", tmp_path / "no-such-input", tmp_path / "a")
    assert result.exit_code == 2 and "pip install '.[megapose]'" in result.stderr
    assert not list(tmp_path.iterdir())
    assert run("export", "dope", source, tmp_path / "b").exit_code == 0


def test_wrong_data_and_wrong_calls_leave_nothing(dataset, tmp_path):
    broken = posegen.inject("pose-error", dataset, tmp_path / "in/broken", frames=1)
    (out := tmp_path / "out").mkdir()
    assert run("export", "coco", broken, out / "a").exit_code == 1
    for arguments in (["cocoa"], ["coco", "--objects", "pug"], ["yolo-pose", "--val", 0], ["dope", "--xyz"]):
        assert run("export", arguments[0], dataset, out / "a", *arguments[1:]).exit_code == 2
    assert run("export", "coco", dataset, tmp_path / "in").exit_code == 2
    assert not list(out.iterdir())


def test_a_failure_midway_leaves_nothing(dataset, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(yaml, "safe_dump", full)
    result = run("export", "yolo-detect", dataset, tmp_path / "a")
    assert result.exit_code == 2 and "No space" in result.stderr and not list(tmp_path.iterdir())


def test_a_name_that_is_no_text_is_exported(dataset, tmp_path):
    shutil.copytree(dataset, copy := tmp_path / "data")
    info = json.loads((path := copy / "models/models_info.json").read_text())
    info["1"]["name"] = "a\ud800b\0"
    path.write_text(json.dumps(info))
    with h5py.File(posegen.export("hdf5", copy, tmp_path / "out").path / "train.h5") as file:
        assert file["objects/name"].asstr()[0] == "a\ufffdb\ufffd"
