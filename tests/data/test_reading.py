import itertools
import pickle
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import as_scenewise, frames_of

import posegen
from posegen.generation.scene import View, flip_camera_axes
from posegen.geometry.transforms import invert, pose, transform

SMALL = {"objects": "puck,bracket", "size": "160x120"}


def test_iteration_index_slice_and_key_agree(dataset):
    data = posegen.load(dataset)
    keys = [frame.key for frame in data]
    assert len(data) == 20 and keys == [data[i].key for i in range(20)] == [data[key].key for key in keys]
    assert [frame.key for frame in data[8:12]] == keys[8:12] and data[-1].key == keys[-1]
    assert pickle.loads(pickle.dumps(data))[13].key == keys[13]
    with pytest.raises(IndexError):
        data[20]
    with pytest.raises(KeyError):
        data["000099_000000"]


def test_nothing_is_decoded_until_it_is_used(dataset):
    frame = posegen.load(dataset)[0]
    assert frame.instances[0].T_cam_obj.shape == (4, 4)
    assert not {"rgb", "stored_depth", "visible_masks"} & vars(frame.stored).keys()


def test_damage_is_an_error(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "d")
    (copy / "shard-000001.tar").write_bytes((copy / "shard-000001.tar").read_bytes()[:200_000])
    with pytest.raises(posegen.CorruptData, match="shard-000001"):
        list(posegen.load(copy))


def test_a_lone_shard_knows_its_objects(dataset, tmp_path):
    frame = posegen.load(shutil.copy(dataset / "shard-000001.tar", tmp_path))[0]
    assert frame.catalogue[1].name == "puck" and len(frame.catalogue[2].symmetries.discrete) == 23


def test_missing_masks_are_drawn(dataset, tmp_path):
    scene = as_scenewise(dataset, tmp_path / "bop") / "train_pbr/000000"
    (scene / "scene_gt_info.json").unlink()
    for kind in ("mask", "mask_visib"):
        shutil.rmtree(scene / kind)
    for ours, theirs in zip(
        posegen.load(dataset)[3].instances, posegen.load(tmp_path / "bop")[3].instances, strict=True
    ):
        assert (ours.mask ^ theirs.mask).sum() <= 2 and theirs.visib_fract == pytest.approx(ours.visib_fract, abs=0.1)


def test_object_coordinates_and_normals(dataset):
    frame = posegen.load(dataset)[0]
    normals = frame.normals()
    for instance in (instance for instance in frame.instances if instance.visib_fract > 0.5):
        points = instance.object_coordinates(normalised=False)
        v, u = np.isfinite(points[..., 0]).nonzero()
        seen = frame.camera.back_project(u, v, frame.depth[v, u])
        assert np.quantile(np.abs(transform(instance.T_cam_obj, points[v, u]) - seen), 0.99) < 1e-4
        assert np.nanmax(np.linalg.norm(instance.object_coordinates() - 0.5, axis=-1)) <= 0.5001
        if instance.name == "block":
            assert np.abs(normals[v, u] @ instance.T_cam_obj[:3, :3]).max(axis=1) == pytest.approx(1, abs=1e-5)
        assert ((normals[v, u] * seen).sum(axis=1) < 1e-6).all()
    assert np.median(normals[frame.instance_map() == 0] @ frame.T_cam_world[:3, 2]) > 0.99


@pytest.mark.parametrize("size", [24, 200])
def test_a_crop_has_the_right_intrinsics(dataset, size):
    instance = max(posegen.load(dataset)[0].instances, key=lambda instance: instance.visib_fract)
    crop = instance.crop(size)
    v, u = instance.mask_visib.nonzero()
    expected = crop.camera.project(instance.frame.camera.back_project(u, v, 1.0)).mean(axis=0)
    assert np.argwhere(crop.mask_visib).mean(axis=0)[::-1] == pytest.approx(expected, abs=0.25)
    assert crop.rgb.shape == (size, size, 3) and crop.depth.shape == (size, size)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("obj_id", [1, 2, 3])
def test_canonical_keypoints_stay_put_under_a_symmetry(dataset, obj_id, seed):
    model, rng = posegen.load(dataset)[0].catalogue[obj_id], np.random.default_rng(seed)
    T = pose(Rotation.random(random_state=seed).as_matrix(), (0, 0, 0.5))
    spins = [
        pose(Rotation.from_rotvec(axis * rng.uniform(0, 6)).as_matrix()) for axis, _ in model.symmetries.continuous
    ]
    for S in model.symmetries.discrete + spins:
        assert model.canonical(T @ S) == pytest.approx(model.canonical(T), abs=1e-8)
    assert np.allclose(model.canonical(T), T) or obj_id != 3


def test_depth_noise(dataset):
    exact, noisy = posegen.load(dataset)[4], posegen.load(dataset, depth_noise=True)[4]
    assert (noisy.exact_depth == exact.depth).all() and (
        posegen.load(dataset, depth_noise=True)[4].depth == noisy.depth
    ).all()
    assert (posegen.load(dataset, depth_noise=posegen.DepthNoise(seed=1))[4].depth != noisy.depth).any()

    def sensed(depth):
        return posegen.DepthNoise().apply(np.asarray(depth, np.float32), exact.K, "key")

    near, far = sensed(np.full((240, 320), 1.0)), sensed(np.full((240, 320), 2.0))
    assert (
        near.all()
        and near.std() == pytest.approx(0.0015, rel=0.1)
        and far.std() == pytest.approx(4 * near.std(), rel=0.1)
    )
    assert len(np.unique(far)) < 30
    step = sensed(np.where(np.arange(320) < 160, 1.0, 1.3) * np.ones((240, 1)))
    assert 0.4 < (step[:, 159:161] == 0).mean() < 0.8 and step[:, :150].all()
    floor = sensed(0.1 * exact.K[1, 1] / np.maximum(np.arange(240) - exact.K[1, 2], 1)[:, None] * np.ones(320))
    assert (floor[120:130] == 0).mean() > 0.9 and floor[225:].all()


@pytest.mark.parametrize("workers", [1, 2])
def test_the_stream_yields_the_frames_of_a_build(tmp_path, monkeypatch, workers):
    monkeypatch.chdir(tmp_path)
    endless = posegen.stream(**SMALL, start=3, workers=workers)
    streamed = list(itertools.islice(endless, 25))
    endless.close()
    assert not list(tmp_path.iterdir()) and streamed[0].instances[0].model.mesh.vertices.size
    posegen.build(**SMALL, n=28, out="d", workers=1)
    assert [dict(frame.members) for frame in frames_of("d")[3:]] == [sample.stored.members for sample in streamed]


def test_the_stream_yields_no_wrong_frame(monkeypatch):
    assert len(list(posegen.stream(**SMALL, n=7, workers=1))) == 7
    monkeypatch.setattr(View, "T_cam_world", property(lambda view: invert(flip_camera_axes(view.T_world_cam))))
    with pytest.raises(posegen.DataRejected):
        next(posegen.stream(**SMALL, workers=1))
