import json
import pickle
import shutil
from functools import partial

import layout_samples as samples
import numpy as np
import pytest
import scipy.io
from PIL import Image
from support import files, in_json, run

import posegen
from posegen.data.model_sources import ModelSource, best_match
from posegen.data.writing import write
from posegen.formats.exr import decode_exr, encode_exr
from posegen.formats.matfiles import read_arrays
from posegen.formats.yamlfiles import from_yaml

WRITERS = {
    "linemod": samples.linemod,
    "ycb-video": samples.ycb_video,
    "graspnet": partial(samples.ycb_video, name="scenes/scene_0003/{kind}/{number:04d}"),
    "nvisii": samples.nvisii,
    "blenderproc": samples.blenderproc_dope,
    "ndds": samples.ndds,
    "foundationpose": samples.foundationpose,
}


@pytest.fixture(scope="module")
def truth(dataset):
    frames = [frame for frame in posegen.load(dataset) if sorted(frame.stored.obj_ids) == [1, 2, 3]]
    return [frame for frame in frames if min(instance.visib_fract for instance in frame.instances) > 0.5][:4]


@pytest.fixture(scope="module", params=WRITERS)
def layout(request, truth, tmp_path_factory):
    return request.param, WRITERS[request.param](truth, tmp_path_factory.mktemp("layout"))


def labelled(name, frame):
    """The instances that the layout's writer keeps."""
    if name == "foundationpose":
        return [instance for instance in frame.instances if instance.obj_id == 1]
    return frame.instances[:1] if name == "linemod" else frame.instances


def edit(path, change):
    path.write_bytes(in_json(change)(path.read_bytes()))


def assert_same_frames(name, path, truth):
    frames = posegen.load(path)
    assert len(frames) == len(truth) == 4
    for frame, true in zip(frames, truth, strict=True):
        assert (frame.rgb == true.rgb).all() and np.allclose(frame.K, true.K)
        if name != "blenderproc":
            near = (true.depth > 0) & (true.depth < 3)
            assert np.abs(frame.depth - true.depth)[near].max() < 6e-4
        for instance, right in zip(frame.instances, labelled(name, true), strict=True):
            assert instance.T_cam_obj == pytest.approx(right.T_cam_obj, abs=1e-6)
            assert instance.model.mesh.bounds == pytest.approx(right.model.mesh.bounds, abs=1e-6)
            if name not in ("blenderproc", "foundationpose"):
                assert (frame.stored.visible_masks[instance.index].as_array() == right.mask_visib).all()


def test_load_gives_the_frames_that_were_written(layout, truth):
    assert_same_frames(*layout, truth)
    copy = pickle.loads(pickle.dumps(posegen.load(layout[1])[1]))
    assert (copy.rgb == truth[1].rgb).all() and copy.instances[0].model.diameter > 0


def test_it_verifies_and_converts(layout, truth, tmp_path):
    name, root = layout
    report = posegen.verify(root, workers=1)
    assert report.verdict == "consistent" and report.fitting_labels >= 0.7 * report.labels, report
    posegen.export("bop", root, tmp_path / "bop", workers=1)
    assert_same_frames(name, tmp_path / "bop", truth)
    assert posegen.verify(tmp_path / "bop", workers=1).ok
    assert_same_frames(name, write(posegen.load(root), tmp_path / "shards"), truth)


def test_it_is_viewed_and_scored(layout, tmp_path):
    root = layout[1]
    posegen.view(root, tmp_path / "page.html")
    assert posegen.load(root)[0].key in (tmp_path / "page.html").read_text()
    recalls = []
    for shift_mm in (0, 300):
        lines = ["scene_id,im_id,obj_id,score,R,t,time"]
        for frame in posegen.load(root):
            for instance in frame.instances:
                R, t = (
                    " ".join(map(str, np.ravel(x)))
                    for x in (instance.T_cam_obj[:3, :3], instance.T_cam_obj[:3, 3] * 1000 + shift_mm)
                )
                lines.append(
                    ",".join([*(str(int(n)) for n in frame.key.split("_")), str(instance.obj_id), "1", R, t, "-1"])
                )
        (tmp_path / "results.csv").write_text("\n".join(lines))
        recalls.append(run("score", root, tmp_path / "results.csv", "--workers", 1).output)
    assert "1.000" in recalls[0] and "1.000" not in recalls[1]


def test_no_fault_is_injected_into_it(layout, tmp_path):
    result = run("inject", "units", layout[1], tmp_path / "out")
    assert result.exit_code == 2 and "export bop" in result.output and not any(tmp_path.iterdir())


def test_wrong_data_is_repaired_by_way_of_shards(truth, tmp_path):
    root = samples.ycb_video(truth, tmp_path / "in")
    for path in root.rglob("*.mat"):
        meta = {name: value for name, value in scipy.io.loadmat(path).items() if name[0] != "_"}
        meta["poses"][1:] *= -1
        scipy.io.savemat(path, meta)
    assert posegen.verify(root, workers=1).faults[0].id == "camera-axes"
    assert "as BOP-WebDataset shards" in str(posegen.repair(root, tmp_path / "fixed", workers=1))
    assert_same_frames("ycb-video", tmp_path / "fixed", truth)


@pytest.mark.parametrize("command", ["verify", "view", "export bop", "score", "repair", "inject units"])
def test_an_unknown_folder_gets_the_list_of_layouts(command, tmp_path):
    samples.put(tmp_path / "in/a.json", {"objects": []})
    samples.put(tmp_path / "in/a.png", np.zeros((2, 2), np.uint8))
    last = {"verify": [], "view": ["--out", tmp_path / "a.html"], "score": [tmp_path / "in/a.json"]}
    result = run(*command.split(), tmp_path / "in", *last.get(command, [tmp_path / "out"]))
    assert result.exit_code == 2
    assert all(
        word in result.output for word in ("BOP", "LINEMOD", "YCB-Video", "NDDS", "FoundationPose", "from_arrays")
    )


def test_two_layouts_in_one_folder_are_refused(truth, tmp_path):
    samples.linemod(truth, tmp_path / "a")
    samples.ndds(truth, tmp_path / "b")
    with pytest.raises(posegen.InputError, match="several datasets"):
        posegen.load(tmp_path)


@pytest.fixture(scope="module")
def exports(dataset, tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    for name in ("dope", "foundationpose"):
        posegen.export(name, dataset / "shard-000000.tar", root / name, workers=1)
    return root


def test_our_dope_export_verifies_and_loads_as_it_was(exports, dataset):
    assert posegen.verify(exports / "dope", workers=1).ok
    original = posegen.load(dataset)
    for frame in posegen.load(exports / "dope"):
        for instance, true in zip(frame.instances, original[frame.key].instances, strict=True):
            assert instance.T_cam_obj == pytest.approx(true.T_cam_obj, abs=1e-9)
            assert (instance.obj_id, instance.name, instance.visib_fract) == (true.obj_id, true.name, true.visib_fract)


@pytest.mark.parametrize("field", ["location", "quaternion_xyzw", "projected_cuboid", "raw_T_cam_obj"])
def test_a_changed_field_of_our_dope_export_is_caught(field, exports, tmp_path):
    def change(record):
        value = np.array(record["objects"][0][field])
        value.flat[{"raw_T_cam_obj": 3}.get(field, 0)] += {"projected_cuboid": 4, "quaternion_xyzw": 0.2}.get(
            field, 0.005
        )
        record["objects"][0][field] = value.tolist()

    root = shutil.copytree(exports / "dope", tmp_path / "dope")
    edit(root / "train/000000_000001.json", change)
    report = posegen.verify(root, workers=1)
    assert report.verdict == "rejected" and report.faults[-1].keys == ["000000_000001"]


def test_a_label_of_our_dope_export_that_is_moved_in_all_its_fields_is_caught(exports, tmp_path):
    root = shutil.copytree(exports / "dope", tmp_path / "dope")
    frame = posegen.load(root)["000000_000001"]
    instance = max(frame.instances, key=lambda each: each.visible.count)
    T = instance.T_cam_obj.copy()
    T[0, 3] += 0.008
    corners = instance.model.keypoints @ instance.model.canonical(T)[:3, :3].T + instance.model.canonical(T)[:3, 3]
    moved = {
        "raw_T_cam_obj": T.tolist(),
        "location": corners[8].tolist(),
        "projected_cuboid": frame.camera.project(corners).tolist(),
    }
    edit(root / "train/000000_000001.json", lambda record: record["objects"][instance.index].update(moved))
    (fault,) = posegen.verify(root, workers=1).faults
    assert (fault.id, fault.keys) == ("pose-error", ["000000_000001"])


def test_our_foundationpose_export_verifies_until_a_label_is_moved(exports, tmp_path):
    root = shutil.copytree(exports / "foundationpose", tmp_path / "copy")
    report = posegen.verify(root, workers=1)
    assert report.ok and report.fitting_labels > 20
    assert {each.name for frame in posegen.load(root) for each in frame.instances} == {"puck", "block", "bracket"}
    path = min(root.rglob("annotated_poses/*.txt"))
    T = np.loadtxt(path)
    T[0, 3] += 0.01
    np.savetxt(path, T)
    report = posegen.verify(root, workers=1)
    assert (report.verdict, report.failed_frames) == ("rejected", 1)


@pytest.mark.parametrize("poses", ["video/ob_in_cam", "video/debug/ob_in_cam", "debug/ob_in_cam"])
def test_foundationpose_results_serve_as_labels(poses, truth, tmp_path):
    root = samples.foundationpose(truth, tmp_path, poses)
    assert_same_frames("foundationpose", root / "video", truth)
    (root / poses / "10.500000.txt").unlink()
    assert [frame.key[-1] for frame in posegen.load(root / "video")] == ["0", "2", "3"]


def test_results_that_may_be_another_videos_are_not_taken(truth, tmp_path):
    root = samples.foundationpose(truth, tmp_path, "debug/ob_in_cam")
    shutil.copytree(root / "video", root / "other")
    report = posegen.verify(root / "video", workers=1)
    assert report.verdict == "unchecked" and "no poses" in str(report)
    assert [frame.instances for frame in posegen.load(root / "video")] == [[]] * 4


@pytest.mark.parametrize("name, per_metre", [("a.glb", 1), ("A.STL", 1000), ("obj_7.ply", 1), ("a/model.obj", 1000)])
def test_models_are_given_in_any_format(name, per_metre, truth, tmp_path):
    root = samples.foundationpose(truth, tmp_path / "in")
    shutil.rmtree(root / "video/mesh")
    model = labelled("foundationpose", truth[0])[0].model
    samples.put_mesh(tmp_path / "meshes" / name, model, per_metre)
    (found,) = posegen.load(root, models=tmp_path / "meshes").models()
    assert found.mesh.bounds == pytest.approx(model.mesh.bounds, abs=1e-6)


def test_a_mesh_whose_unit_is_open_needs_a_size(truth, tmp_path):
    model = truth[0].instances[0].model
    samples.put_mesh(tmp_path / "a.obj", model, 100)
    with pytest.raises(posegen.CorruptData, match="does not say its unit"):
        ModelSource(tmp_path / "a.obj").read()
    assert ModelSource(tmp_path / "a.obj", size=1.3 * model.diameter).read().radius == pytest.approx(model.mesh.radius)


def test_classes_find_their_meshes_by_whole_words():
    meshes = ["003_cracker_box", "004_sugar_box", "Ketchup"]
    found = [best_match(name, meshes) for name in ("cracker", "004_sugar_box_16k", "ketchup", "box", "up", "")]
    assert found == [*meshes, None, None, None]


def test_ycb_video_models_have_their_indices_without_a_class_list(truth, tmp_path):
    root = samples.ycb_video(truth, tmp_path)
    shutil.rmtree(root / "image_sets")
    shutil.rmtree(root / "models/puck")
    (root / "models/block").rename(root / "models/003_cracker_box")
    (root / "models/bracket").rename(root / "models/004_sugar_box")
    assert [(model.obj_id, model.name[4:]) for model in posegen.load(root).models()] == [
        (2, "cracker_box"),
        (3, "sugar_box"),
    ]


def test_label_images_with_a_palette_or_a_class_twice(truth, tmp_path):
    scene = samples.ycb_video(truth, tmp_path) / "data/0048"
    image = Image.open(scene / "000000-label.png").convert("L")
    image.putpalette(np.random.default_rng(0).bytes(768))
    image.save(scene / "000000-label.png")
    assert_same_frames("ycb-video", scene, truth)
    meta = {name: value for name, value in scipy.io.loadmat(scene / "000001-meta.mat").items() if name[0] != "_"}
    scipy.io.savemat(scene / "000001-meta.mat", meta | {"cls_indexes": [1, 1, 2]})
    assert posegen.load(scene)["000048_000001"].stored.visible_masks is None


def test_stereo_pairs_are_sensors(truth, tmp_path):
    samples.ndds(truth, tmp_path, ".left")
    samples.ndds(truth[::-1], tmp_path, ".right")
    assert (posegen.load(tmp_path, sensor="right")[0].rgb == truth[-1].rgb).all()
    assert len(posegen.load(tmp_path)) == 8


def test_ndds_places_a_mesh_by_its_box_where_the_transform_is_the_actors(truth, tmp_path):
    root = samples.ndds(truth, tmp_path)
    bracket = next(each for each in truth[0].instances if each.name == "bracket")

    def spoil(settings):
        for entry in settings["exported_objects"]:
            entry["fixed_model_transform"] = [[0.6, 0.8, 0, 0], [-0.8, 0.6, 0, 0], [0, 0, 1, 0], [50, 60, 70, 1]]

    edit(root / "kitchen/_object_settings.json", spoil)
    found = posegen.load(root)[0].instances[bracket.index].T_cam_obj
    assert found[:3, :3] == pytest.approx(bracket.T_cam_obj[:3, :3], abs=1e-6)


def test_a_stated_diameter_settles_the_unit_of_dope_labels(truth, tmp_path):
    root = samples.ndds(truth, tmp_path)
    models = posegen.load(root).models()
    for model in models:  # They were rendered as centimetres, and are in truth millimetres.
        samples.put_mesh(root / f"models/{model.name.lower()}.obj", model, 100)
    samples.put(root / "models/models_info.json", {each.obj_id: {"diameter": each.diameter * 100} for each in models})
    frame = posegen.load(root)[0]
    assert frame.instances[0].T_cam_obj[:3, 3] == pytest.approx(truth[0].instances[0].T_cam_obj[:3, 3] / 10)
    assert posegen.verify(root, workers=1).ok


@pytest.mark.parametrize("name", ["linemod", "ndds", "foundationpose", "ycb-video"])
def test_files_as_windows_saves_them(name, truth, tmp_path):
    root = WRITERS[name](truth, tmp_path)
    for path, data in ((root / name, data) for name, data in files(root).items()):
        if path.suffix in (".yml", ".json", ".txt"):
            path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
        elif path.suffix in (".png", ".mat", ".obj", ".ply"):
            path.with_name(f"._{path.name}").write_bytes(b"\0")
            path.rename(path.with_suffix(path.suffix.upper()))
    assert_same_frames(name, root, truth)


@pytest.mark.parametrize(
    "name, lost",
    [
        ("linemod", "data/01/mask/0002.png"),
        ("ycb-video", "data/0048/000002-meta.mat"),
        ("nvisii", "output/00002.seg.exr"),
        ("ndds", "kitchen/000002.json"),
        ("foundationpose", "video/depth/11.500000.png"),
    ],
)
def test_a_lost_file_is_damage(name, lost, truth, tmp_path):
    (WRITERS[name](truth, tmp_path) / lost).unlink()
    (fault,) = posegen.verify(tmp_path, workers=1).faults
    assert fault.id == "corrupt" and [key[-1] for key in fault.keys] == ["2"]


@pytest.mark.parametrize("compression", [0, 2, 3])
@pytest.mark.parametrize("dtype", ["<f2", "<f4"])
def test_exr(compression, dtype):
    image = np.random.default_rng(0).integers(0, 4, (35, 21)) / 4
    assert (decode_exr(samples.exr(image, compression, dtype)) == image).all()
    assert (decode_exr(encode_exr(image)) == image).all()
    with pytest.raises(ValueError, match="truncated"):
        decode_exr(samples.exr(image, compression, dtype)[:-9])


def test_yaml_makes_no_objects_and_has_limits():
    assert from_yaml(b"007: [1e-05, -2, '3', true]") == {7: [1e-5, -2, "3", True]}
    bomb = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    wrong = {"a: !!python/object/apply:os.getcwd []": "Python object", "[" * 10**5: "nest", bomb: "aliases"}
    for text, cause in (wrong | {"1: a\n1: b": "twice"}).items():
        with pytest.raises(ValueError, match=cause):
            from_yaml(text.encode())


def test_matlab_files_have_limits(tmp_path):
    arrays = {"large": np.zeros((1000, 1000)), "cells": np.array([[1], "a"], object), "small": np.eye(2)}
    scipy.io.savemat(tmp_path / "a.mat", arrays, do_compression=True)
    data = (tmp_path / "a.mat").read_bytes()
    assert json.dumps(read_arrays(data, ["small"])["small"].tolist()) == "[[1.0, 0.0], [0.0, 1.0]]"
    for name, cause in (("large", "limit"), ("cells", "real numbers")):
        with pytest.raises(ValueError, match=cause):
            read_arrays(data, [name])


def test_ndds_settings_are_found_in_any_case_and_a_missing_class_is_noted(truth, tmp_path):
    root = samples.ndds(truth, tmp_path)
    right = [each.T_cam_obj for each in posegen.load(root)[0].instances]

    def rename(change):
        def spoil(settings):
            for entry in settings["exported_objects"]:
                entry["class"] = change(entry["class"])

        edit(root / "kitchen/_object_settings.json", spoil)

    rename(str.title)
    assert np.allclose([each.T_cam_obj for each in posegen.load(root)[0].instances], right)
    rename(lambda name: f"{name}_old")
    assert any("lacks the class" in note for note in posegen.verify(root, workers=1).notes)
