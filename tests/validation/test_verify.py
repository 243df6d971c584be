"""The validator on data that is edited by hand, incomplete or damaged."""

import json
import shutil
import struct

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import as_scenewise, edited, frames_of, in_json, members_of, run, run_process, write_tar

import posegen

KEY = "000001_000002"


def ids(report):
    return [fault.id for fault in report.faults]


@pytest.fixture(scope="module")
def bracket(dataset):
    """The key and place of a bracket in full view."""
    return next(
        (frame.key, index)
        for frame in frames_of(dataset)[:10]
        for index, info in enumerate(frame.info)
        if frame.obj_ids[index] == 3 and info.visib_fract == 1 and info.px_count_visib > 500
    )


@pytest.fixture
def bop(dataset, tmp_path):
    return as_scenewise(dataset, tmp_path / "bop")


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("size", [0.5, -0.5, 0.2])
@pytest.mark.parametrize("kind", ["shift", "turn"])
def test_one_slightly_wrong_label_fails_by_geometry(dataset, bracket, tmp_path, kind, size, axis):
    key, index = bracket

    def change(gt):
        if kind == "shift":
            gt[index]["cam_t_m2c"][axis] += size
        else:
            turn = Rotation.from_rotvec(np.eye(3)[axis] * size, degrees=True).as_matrix()
            gt[index]["cam_R_m2c"] = (np.reshape(gt[index]["cam_R_m2c"], (3, 3)) @ turn).ravel().tolist()

    report = posegen.verify(edited(dataset, tmp_path / "d", f"{key}.gt.json", in_json(change)))
    assert (report.verdict, report.failed_frames, ids(report)) == ("rejected", 1, ["pose-error", "corrupt"])
    assert (report.faults[0].example, report.faults[0].objects) == (key, [3])


def test_a_pose_error_is_given_in_millimetres(dataset, bracket, tmp_path):
    key, index = bracket
    change = in_json(lambda gt: gt[index]["cam_t_m2c"].__setitem__(2, gt[index]["cam_t_m2c"][2] + 3))
    message = posegen.verify(edited(dataset, tmp_path / "d", f"{key}.gt.json", change)).faults[0].message
    assert float(message.split("fits the depth is ")[1].split()[0]) == pytest.approx(3, abs=0.2)


def huge(png):
    return png[:16] + struct.pack(">II", 10**6, 10**6) + png[24:]


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("gt.json", lambda data: data[:-5]),
        ("gt.json", lambda data: b"[" * 100_000),
        ("gt.json", lambda data: b"[]"),
        ("gt.json", in_json(lambda gt: gt[0].update(cam_t_m2c=[float("nan")] * 3))),
        ("gt.json", in_json(lambda gt: gt[0].update(cam_R_m2c=[1, 2]))),
        ("camera.json", in_json(lambda camera: camera.update(cam_K=[float("inf")] * 9))),
        ("camera.json", in_json(lambda camera: camera.update(depth_scale=0))),
        ("mask.json", in_json(lambda masks: masks["0"].update(size=[10**9, 10**9]))),
        ("mask_visib.json", in_json(lambda masks: masks["0"].update(counts=[10**30, -1]))),
        ("depth.png", huge),
        ("depth.png", lambda data: data[:1000]),
        ("depth.png", lambda data: cv2.imencode(".png", np.zeros((240, 320), np.uint16))[1].tobytes()),
        ("depth.png", lambda data: cv2.imencode(".png", np.ones((24, 32), np.uint16))[1].tobytes()),
        ("rgb.jpg", lambda data: data[: len(data) // 2]),
        ("rgb.jpg", lambda data: b""),
    ],
)
@pytest.mark.parametrize("own", [True, False])
def test_a_damaged_member_is_corrupt_with_or_without_checksums(dataset, tmp_path, member, change, own):
    shard = edited(dataset, tmp_path / "d", f"{KEY}.{member}", change) / "shard-000000.tar"
    if not own:
        write_tar(shard, [(name, data) for name, data in members_of(shard) if "." in name])
        (shard.parent / "manifest.json").unlink()
    report = posegen.verify(shard)
    assert (report.verdict, report.failed_frames, set(ids(report))) == ("rejected", 1, {"corrupt"})
    assert report.faults[0].example == KEY


@pytest.mark.parametrize(
    "change",
    [
        lambda members: members[:-1],
        lambda members: members[1:],
        lambda members: [m for m in members if not m[0].startswith(KEY)],
        lambda members: [m for m in members if m[0] != f"{KEY}.depth.png"],
        lambda members: members[:4] + members[3:],
        lambda members: [(members[0][0], b"junk"), *members[1:]],
    ],
)
def test_missing_and_doubled_members(dataset, tmp_path, change):
    write_tar(tmp_path / "s.tar", change(members_of(dataset / "shard-000000.tar")))
    assert ids(posegen.verify(tmp_path / "s.tar", models=dataset / "models")) == ["corrupt"]


@pytest.mark.parametrize("length", [0, 1000, 100_352, -1024, -1])
def test_a_truncated_shard(dataset, tmp_path, length):
    (tmp_path / "s.tar").write_bytes((dataset / "shard-000000.tar").read_bytes()[:length])
    result = run("verify", tmp_path / "s.tar")
    assert result.exit_code == 1 and "corrupt" in result.stdout


@pytest.mark.parametrize("seed", range(25))
def test_a_flipped_bit_never_passes(dataset, tmp_path, seed):
    copy, rng = shutil.copytree(dataset, tmp_path / "d"), np.random.default_rng(seed)
    data = bytearray((copy / "shard-000000.tar").read_bytes())
    data[rng.integers(len(data))] ^= 1 << rng.integers(8)
    (copy / "shard-000000.tar").write_bytes(data)
    assert "corrupt" in ids(posegen.verify(copy))


def test_a_missing_shard_and_a_swapped_model(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "d")
    (copy / "shard-000001.tar").unlink()
    assert "shard-000001.tar" in posegen.verify(copy).faults[0].message
    shutil.copy(copy / "models/obj_000001.ply", copy / "models/obj_000002.ply")
    assert "obj_000002.ply differs" in posegen.verify(copy / "shard-000000.tar").faults[-1].message


@pytest.mark.parametrize("name", ["obj_000003.ply", "models_info.json"])
def test_a_truncated_model_file_is_damage(bop, name):
    (bop / "models" / name).write_bytes((bop / "models" / name).read_bytes()[:500])
    (fault,) = posegen.verify(bop).faults
    assert fault.id == "corrupt" and name in fault.message


@pytest.mark.parametrize("inside", ["", "train_pbr", "train_pbr/000000"])
def test_a_bop_root_split_or_scene(bop, inside):
    report = posegen.verify(bop / inside)
    assert (report.verdict, report.frames, report.profile) == ("verified", 20, "synthetic")
    assert [note.partition(",")[0] for note in report.notes] == ["profile: `synthetic` was taken"]


def test_what_is_missing_is_skipped_and_listed(bop):
    scene = bop / "train_pbr/000000"
    (scene / "scene_gt_info.json").unlink()
    (bop / "models/models_info.json").unlink()
    (bop / "models").rename(bop / "models_eval")
    shutil.rmtree(scene / "mask")
    shutil.rmtree(scene / "mask_visib")
    report = posegen.verify(bop)
    assert report.verdict == "consistent" and len(report.checks_skipped) == 3
    for fault in ("camera-axes", "depth-scale", "transposed-rotation"):
        assert ids(posegen.verify(posegen.inject(fault, bop, bop.with_name(fault))))[0] == fault
    shutil.rmtree(scene / "depth")
    assert (posegen.verify(bop).verdict, run("verify", bop).exit_code) == ("consistent", 0)  # by the colour images


def test_masks_alone_show_a_fault(bop):
    shutil.rmtree(bop / "train_pbr/000000/depth")
    assert posegen.verify(bop).verdict == "consistent"
    for fault in ("inverse-pose", "intrinsics", "mask"):
        assert ids(posegen.verify(posegen.inject(fault, bop, bop.with_name(fault))))[0] == fault


def test_no_models_is_unchecked_until_they_are_given(bop, tmp_path):
    models = (bop / "models").rename(tmp_path / "elsewhere")
    assert "--models" in posegen.verify(bop).notes[0]
    assert posegen.verify(bop, models=models).verdict == "verified"


def test_the_image_wins_over_camera_json_which_fills_gaps(bop):
    nominal = {"fx": 1, "fy": 1, "cx": 0, "cy": 0, "depth_scale": 1.0}
    (bop / "camera.json").write_text(json.dumps(nominal))
    assert posegen.verify(bop).ok
    path = bop / "train_pbr/000000/scene_camera.json"
    path.write_text(path.read_text().replace("depth_scale", "unused"))
    assert ids(posegen.verify(bop))[0] == "depth-scale"


def test_one_missing_file_of_a_scene_is_damage(bop):
    (bop / "train_pbr/000000/depth/000007.png").unlink()
    assert ids(posegen.verify(bop)) == ["corrupt"]
    for path in bop.glob("*/*/*/000007*"):
        path.unlink()
    assert ids(posegen.verify(bop)) == ["corrupt"]


def test_half_a_pixel_is_a_note_in_other_peoples_data(bop, tmp_path):
    report = posegen.verify(posegen.inject("pixel-centre", bop, tmp_path / "shifted"))
    assert report.ok and [note.count("(+0.5, +0.5)") for note in report.notes] == [0, 1, 1]


def test_sensor_noise_is_consistent_under_its_profile(bop):
    rng = np.random.default_rng(0)
    (bop / "train_pbr/000000/scene_gt_info.json").unlink()
    for path in bop.glob("*/*/depth/*.png"):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        cv2.imwrite(
            str(path), ((depth + rng.normal(20, 25, depth.shape)) * (rng.random(depth.shape) > 0.1)).astype(np.uint16)
        )
    assert "--profile sensor" in posegen.verify(bop, profile="synthetic").notes[0]
    assert posegen.verify(bop).verdict == "consistent"
    broken = posegen.inject("transposed-rotation", bop, bop.with_name("broken"))
    assert ids(posegen.verify(broken, profile="sensor"))[0] == "transposed-rotation"


def test_an_empty_folder_is_unchecked(tmp_path):
    assert run("verify", tmp_path).exit_code == run("verify", tmp_path / "nowhere").exit_code == 2


def test_workers_agree(dataset, tmp_path):
    broken = posegen.inject("pose-error", dataset, tmp_path / "d", frames=3)
    assert posegen.verify(broken / "shard-000000.tar", workers=2) == posegen.verify(
        broken / "shard-000000.tar", workers=1
    )


def test_it_runs_without_gl_or_mujoco(dataset, tmp_path):
    broken = posegen.inject("model-frame", dataset, tmp_path / "d")
    blocked = "import sys; sys.modules.update(dict.fromkeys(['mujoco', 'moderngl', 'glcontext', 'OpenGL']));"
    result = run_process("-c", f"{blocked} import posegen; print(posegen.verify({str(broken)!r}).faults[0].id)")
    assert result.stdout == "model-frame\n"
