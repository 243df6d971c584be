"""`predict`'s inputs and outputs. In place of a network, a finder locates a red spot."""

import json
import shutil
import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image
from support import as_scenewise, edited, files, run

import posegen
from posegen.estimator.predicting import predictor, tasks
from posegen.formats.exr import encode_exr
from posegen.formats.results import read_about, read_detections, read_results
from posegen.formats.videos import read_frames, read_header, write_frames
from posegen.geometry.transforms import pose, transform
from posegen.geometry.turning import turned_camera, turned_pose

K = np.array([[150.0, 0, 83], [0, 155, 57], [0, 0, 1]])
CALIBRATION = {"fx": 150, "fy": 155, "cx": 83, "cy": 57, "width": 160, "height": 120}
SPOT = np.array([-33 / 150, -17 / 155, 1])  # the ray of the pixel (50, 40)
LENS = [-0.2, 0.05, 0.01, -0.02]


class SpotFinder:
    """It finds a puck at the red pixels, at their depth or else at 0.5 m, and notes what it was shown."""

    detects = True
    needs_depth = False

    def __init__(self, model):
        self.objects = {1: SimpleNamespace(mesh=model.mesh, info=model.info, is_same_shape=lambda model: True)}
        self.shown = []

    def find(self, rgb, camera, depth, min_confidence):
        assert rgb.dtype == np.uint8 and rgb.shape == (camera.height, camera.width, 3)
        self.shown.append(rgb)
        v, u = np.nonzero(rgb[..., 0].astype(int) - rgb[..., 1] > 100)
        if not len(u) or min_confidence > 0.9:
            return []
        z = 0.5 if depth is None else np.median(depth[v, u])
        T_cam_obj = pose(np.eye(3), camera.back_project(u.mean(), v.mean(), z))
        return [posegen.Finding(1, "puck", T_cam_obj, 0.9, (u.min(), v.min(), u.max() + 1, v.max() + 1))]

    def queries(self, rgb, camera, obj_ids, boxes, depth):
        return [camera.back_project((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2, 0.5) for x0, y0, x1, y1 in boxes]

    def estimate(self, queries, exact_boxes):
        return [(pose(np.eye(3), point), 1.0) for point in queries]


@pytest.fixture(autouse=True)
def finder(dataset, tmp_path, monkeypatch):
    finder = SpotFinder(posegen.load(dataset).models()[0])
    monkeypatch.setattr(tasks, "_load", lambda source: finder)
    monkeypatch.setattr(predictor, "default_count", lambda *_: 1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "camera.yaml").write_text(json.dumps(CALIBRATION))
    return finder


def picture(x=50, y=40):
    rgb = np.full((120, 160, 3), 90, np.uint8)
    rgb[y - 8 : y + 9, x - 8 : x + 9] = 255, 0, 0
    return rgb


def save(name, rgb=None, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(picture() if rgb is None else rgb).save(name, exif=exif)
    return name


def predict(paths, out=None, **options):
    return posegen.predict("model", paths, out, **{"camera": "camera.yaml"} | options)


def command(*arguments):
    return run("predict", "model", *arguments, "--camera", "camera.yaml")


def position(summary):
    (finding,) = summary.findings
    return finding.T_cam_obj[:3, 3]


def video(path, count=8):
    write_frames(path, (picture(40 + 4 * number) for number in range(count)), 12.5)
    return path


def test_one_photograph_gives_a_table_and_an_overlay(tmp_path):
    for _ in range(2):
        result = command(save("photo.png"), "--overlay", "found.png")
    assert result.exit_code == 0 and "Found 1 object in photo.png" in result.stdout
    assert result.stdout.splitlines()[1].split()[:5] == ["puck", "0.90", "-110.0", "-54.8", "500.0"]
    v, u = np.nonzero((np.asarray(Image.open("found.png")) != picture()).any(axis=2))
    assert 40 < np.median(u) < 60 and 20 < np.median(v) < 50


def test_finding_nothing_is_a_success(tmp_path):
    outputs = "--out", "r.csv", "--save-detections", "d.json", "--overlay", "found.jpg"
    for _ in range(2):
        result = command(save("photo.png"), "--min-confidence", 0.95, *outputs)
        assert result.exit_code == 0 and "Found nothing" in result.stdout
    assert read_results(tmp_path / "r.csv") == read_detections(tmp_path / "d.json") == {}
    assert predict("photo.png", detections="d.json").poses == 0 and Image.open("found.jpg").size == (160, 120)


def test_every_kind_of_file_gives_the_same_picture(finder):
    clean = Image.fromarray(picture())
    kinds = {"a.JPG": "RGB", "b.jpg": "CMYK", "d.png": "RGBA", "e.webp": "RGB", "f\udcff.png": "RGB"}
    for name, mode in kinds.items():
        clean.convert(mode).save(name, quality=100, subsampling=0, lossless=True)
    clean.convert("CMYK").save("c.tif")
    clean.quantize().save("g.tiff")
    cv2.imwrite("h.png", picture()[..., ::-1].astype(np.uint16) * 16)
    clean.convert("LA").save("i.png")
    summary = predict(".")
    assert [len(image.findings) for image in summary.images] == [1] * 8 + [0] and str(summary).encode()
    assert all(np.abs(rgb - picture().astype(int)).mean() < 1.5 for rgb in finder.shown[:8])
    assert np.array_equal(finder.shown[8][..., 2], clean.convert("L"))


@pytest.mark.parametrize(("orientation", "turns"), [(2, 0), (3, 2), (6, 1), (8, 3)])
def test_a_phone_s_calibration_is_of_its_stored_pixels(orientation, turns, finder):
    camera = CALIBRATION | {"distortion": LENS}
    plain = predict(save("plain.png"), camera=camera)
    tagged = predict(save("tagged.png", orientation=orientation), camera=camera, overlay="found.png")
    assert np.allclose(position(tagged), position(plain)) and tagged.findings[0].box == plain.findings[0].box
    assert np.array_equal(finder.shown[1], np.rot90(picture(), -turns))
    assert np.asarray(Image.open("found.png")).shape == finder.shown[1].shape


@pytest.mark.parametrize("camera", ["camera.yaml", "K.txt", K], ids=["sized", "bare", "matrix"])
def test_a_calibration_of_upright_pictures_serves_too(camera):
    np.savetxt("K.txt", K)
    assert np.allclose(position(predict(save("p.png", np.rot90(picture()), 6), camera=camera)), 0.5 * SPOT)


@pytest.mark.parametrize("model", ["opencv", "realsense"])
def test_a_turned_camera_projects_to_the_turned_pixel(model):
    coefficients = (*LENS, 0.01, 0, 0, 0, 0.01, 0.02, -0.03, 0.04)[: 12 if model == "opencv" else 5]
    camera = posegen.Camera(K, 160, 120, posegen.Lens(model, coefficients))
    points = np.array([[0.3, -0.2, 1], [-0.1, 0.25, 0.8]])
    u, v = camera.project(points).T
    turned = turned_camera(camera, 1).project(transform(turned_pose(np.eye(4), 1), points))
    assert np.allclose(turned, np.column_stack([119 - v, u]))


def test_sizes_rigs_and_lenses(tmp_path):
    assert np.allclose(position(predict(save("large.png", picture().repeat(2, 0).repeat(2, 1)))), 0.5 * SPOT)
    np.savetxt("K.txt", K)
    assert "states no image size" in run("predict", "model", "large.png", "--camera", "K.txt").stderr
    assert "another shape" in command(save("cropped.png", picture()[:90])).stderr
    assert "Turn it back" in command(save("turned.png", np.rot90(picture()))).stderr
    rig = [CALIBRATION | {"name": "left", "fx": 99}, CALIBRATION | {"name": "right", "distortion": LENS}]
    (tmp_path / "camera.yaml").write_text(json.dumps({"cameras": rig}))
    assert "left, right" in command(save("p.png")).stderr
    pixel, _ = cv2.projectPoints(
        position(predict("p.png", sensor="right")), np.zeros(3), np.zeros(3), K, np.array(LENS)
    )
    assert np.allclose(pixel.ravel(), (50, 40), atol=1e-3)
    assert np.allclose(position(predict("p.png", sensor="right", rectify=True)), 0.5 * SPOT)


def test_a_folder_is_read_in_order_and_a_damaged_file_costs_only_itself(tmp_path, caplog):
    (folder := tmp_path / "shots").mkdir()
    for name, x in {"p10.jpg": 70, "p9.jpg": 50, "p9.png": 60, ".hidden.jpg": 20, "p2.jpg": 30}.items():
        save(folder / name, picture(x))
    (folder / "p2.jpg").write_bytes((folder / "p2.jpg").read_bytes()[:-150])
    (folder / "notes.txt").write_text("mine")
    command("shots/p9.jpg", "--overlay", "shots/found.jpg")
    for _ in range(2):
        result = command("shots", "--out", "r.csv", "--overlay", "drawn", "--save-detections", "d.json")
        assert result.exit_code == 1 and "Skipped 1 file" in result.stdout and "shots/p2.jpg" in caplog.text
    about = read_about(tmp_path / "r.csv")
    assert about["detected"] and about["objects"] == {"1": "puck"} and len(files(tmp_path / "drawn")) == 3
    names = {(image["scene_id"], image["im_id"]): image["file"] for image in about["images"]}
    found = read_results(tmp_path / "r.csv")
    columns = [(names[ids], round(own.T_cam_obj[0, 3] * 300 + 83)) for ids, (own,) in found.items()]
    assert columns == [("shots/p9.jpg", 50), ("shots/p9.png", 60), ("shots/p10.jpg", 70)]

    predict("shots", "r.json", detections="d.json")
    image = json.loads((tmp_path / "r.json").read_text())["images"][2]
    (finding,) = image["findings"]
    assert (image["file"], finding["name"], finding["box"]) == ("shots/p9.png", "puck", [52, 32, 69, 49])
    assert np.allclose(finding["T_cam_obj"], found[0, image["im_id"]][0].T_cam_obj)


def test_depth_is_read_in_its_unit_and_paired_by_name(tmp_path):
    millimetres = np.full((120, 160), 700, np.uint16)
    cv2.imwrite("a_depth.png", millimetres)
    (tmp_path / "b_depth.exr").write_bytes(encode_exr(millimetres / 2000))
    np.save("depth_07.npy", np.where(picture()[..., 0] > 99, 0.9, np.nan))
    for name in ("a_rgb.png", "b.jpg", "color_7.png"):
        save(name)
    assert [each.T_cam_obj[2, 3] for each in predict(".", depth=".").findings] == pytest.approx([0.7, 0.35, 0.9], 1e-3)
    assert position(predict("b.jpg", depth="a_depth.png", depth_scale=0.5))[2] == pytest.approx(0.35)
    assert position(predict(save("c.png", orientation=6), depth="depth_07.npy")) == pytest.approx(0.9 * SPOT, 1e-3)
    cv2.imwrite("a.depth.tif", millimetres[:60, :80])
    for arguments, message in (
        (["c.png", "--depth", "."], "no depth for c.png"),
        (["a_rgb.png", "--depth", "."], "Keep one"),
        (["b.jpg", "c.png", "--depth", "a_depth.png"], "Give a folder"),
        (["b.jpg", "--depth", "c.png"], "one channel"),
        (["b.jpg", "--depth", "a.depth.tif"], "aligned"),
        (["b.jpg", "--depth", "a_depth.png", "--depth-scale", 0.001], "--depth-scale"),
    ):
        result = command(*arguments)
        assert result.exit_code == 2 and message in result.stderr, result.stderr


def test_a_video_gives_rows_by_frame_and_a_video(tmp_path):
    (tmp_path / "depth").mkdir()
    for number in range(8):
        cv2.imwrite(f"depth/{5 + number}.png", np.full((120, 160), 500 + number, np.uint16))
    for _ in range(2):
        summary = predict(video(tmp_path / "clip%d.mp4"), overlay="found.mp4", depth="depth")
    assert [image.frame for image in summary.images] == list(range(8))
    assert [each.T_cam_obj[2, 3] * 1000 for each in summary.findings] == pytest.approx(range(500, 508))
    assert [each.box[0] for each in summary.findings] == pytest.approx(range(32, 64, 4), abs=1)
    assert read_header(tmp_path / "found.mp4").rate == 12.5
    green = [np.nonzero(frame[..., 1] > 150)[1].mean() for frame in read_frames(tmp_path / "found.mp4")]
    assert len(green) == 8 and green[-1] - green[0] > 20
    assert "one for each frame" in command(video(tmp_path / "short.avi", 3), "--depth", "depth").stderr


def test_a_video_s_rotation_and_truncation(tmp_path, finder, caplog):
    data = video(tmp_path / "clip.mov").read_bytes()
    matrix = data.index(b"tkhd") + 44
    clockwise = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    (tmp_path / "phone.MOV").write_bytes(data[:matrix] + clockwise + data[matrix + 36 :])
    plain, turned = (predict(name).findings[0] for name in ("clip.mov", "phone.MOV"))
    assert np.allclose(plain.T_cam_obj[:3, 3], turned.T_cam_obj[:3, 3])
    assert np.array_equal(finder.shown[8], np.rot90(finder.shown[0], -1))

    (tmp_path / "cut.mov").write_bytes(data[:-900])
    data = video(tmp_path / "clip.avi", 30).read_bytes()
    (tmp_path / "cut.avi").write_bytes(data[: len(data) * 2 // 3])
    summary = predict(["cut.mov", "cut.avi"], overlay="drawn")
    assert "cut.mov" in summary.skipped[0] and "of the 30 frames" in caplog.text
    assert 10 < summary.frames == read_header(tmp_path / "drawn/cut.mp4").frames < 25


def test_a_video_is_not_read_ahead(tmp_path, finder, monkeypatch):
    def frames(path):
        for number in range(40):
            assert number - len(finder.shown) < 8
            yield picture()

    monkeypatch.setattr("posegen.estimator.predicting.inputs.read_frames", frames)
    assert predict(video(tmp_path / "clip.mp4"), overlay="found.avi").poses == 40


def test_wrong_calls_are_refused_before_the_work(dataset, tmp_path, finder):
    (tmp_path / "theirs").mkdir()
    for name in ("a.jpg", "b.jpg", "theirs/b.jpg"):
        save(name)
    video(tmp_path / "clip.mp4")
    video(tmp_path / "theirs/clip.mp4")
    (tmp_path / "boxes.json").write_text('[\n{"scene_id": 0, "image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4]}]')
    (tmp_path / "p.heic").write_bytes(b"....ftypheic")
    (tmp_path / "heic.jpg").write_bytes(b"....ftypheic")
    command("a.jpg", "--overlay", "ours.jpg")
    before = files(tmp_path)
    finder.shown.clear()
    for arguments, message in (
        (["a.jpg", "--overlay", "b.jpg"], "is not overwritten"),
        (["ours.jpg", "--overlay", "ours.jpg"], "is an input"),
        (["theirs", "--overlay", "theirs"], "is an input"),
        (["a.jpg", "b.jpg", "--overlay", "theirs"], "is not overwritten"),
        (["clip.mp4", "--overlay", "theirs/clip.mp4"], "is not overwritten"),
        (["a.jpg", "b.jpg", "--overlay", "c.jpg"], "Give a folder"),
        (["clip.mp4", "--overlay", "c.jpg"], "End it in .mp4"),
        (["a.jpg", "--overlay", "nowhere/c.jpg"], "there is no folder"),
        (["a.jpg", "--save-detections", "boxes.json"], "is not overwritten"),
        (["a.jpg", "--out", "r.csv", "--save-detections", "r.csv.json"], "two outputs"),
        (["a.jpg", "--out", "r", "--overlay", "r"], "two outputs"),
        (["a.jpg", "--min-confidence", 50], "from 0 to 1"),
        (["a.jpg", "--dataset-depth"], "Give --depth FILE"),
        (["a.jpg", "--out", "results/"], "names a folder"),
        ([], "Missing argument"),
        (["a.jpg", dataset], "is a dataset"),
        (["p.heic"], "converted to JPEG"),
        (["heic.jpg"], "heif-convert"),
        (["boxes.json"], "not an image"),
    ):
        result = command(*arguments)
        assert result.exit_code == 2 and message in result.stderr, (arguments, result.stderr)
    assert "Give --camera FILE" in run("predict", "model", "a.jpg").stderr
    assert "Give --detect" in run("predict", "model", dataset, "--save-detections", "d.json").stderr
    finder.needs_depth = True
    assert "trained with depth" in command("a.jpg").stderr
    finder.detects = False
    assert "has no detector" in command("a.jpg").stderr
    assert files(tmp_path) == before and not finder.shown


def test_misplaced_arguments_are_named(dataset, tmp_path):
    save("photo.png")
    (tmp_path / "part.safetensors").touch()
    (tmp_path / "mm.yaml").write_text(json.dumps(CALIBRATION | {"fx": 4.2, "fy": 4.2}))
    assert command("photo.png", "--out", "poses.json").exit_code == 0
    assert command("photo.png", "--out", "poses.csv").exit_code == 0
    before = files(tmp_path)
    for result, message in [
        (run("predict", "photo.png", "part.safetensors", "--camera", "camera.yaml"), "Give one checkpoint first"),
        (run("predict", "model", "photo.png", "camera.yaml"), "put --camera before it"),
        (run("predict", "model", "photo.png", "--camera", "mm.yaml"), "mm.yaml has the focal lengths 4.2"),
        (command("photo.png", "--out", "found.JPG"), "give --overlay found.JPG"),
        (command("photo.png", "--save-detections", "found.mp4"), "give --overlay found.mp4"),
        (command("photo.png", "--overlay", "found.gif"), "End it in .jpg"),
        (run("score", dataset, "poses.json"), "--out FILE.csv"),
        (run("score", dataset, "poses.csv.json"), "--out FILE.csv"),
        (run("score", "poses.csv", dataset), "Give the dataset first"),
    ]:
        assert result.exit_code == 2 and message in result.stderr
    for paths, options in [(picture(), {}), ("photo.png", {"depth": np.ones((120, 160))})]:
        with pytest.raises(posegen.InputError, match="For an image in memory"):
            predict(paths, **options)
    assert files(tmp_path) == before


def test_detecting_reads_no_label(dataset, tmp_path):
    def found(path):
        summary = posegen.predict("model", path, detect=True)
        assert summary.frames == 20 and summary.poses
        return [(image.ids, [each.T_cam_obj.tolist() for each in image.findings]) for image in summary.images]

    root = as_scenewise(dataset, tmp_path / "bop")
    save(root / "preview.jpg")
    scene = root / "train_pbr/000000"
    expected = found(root)
    for path in [*scene.glob("scene_gt*"), *scene.glob("mask*/*"), scene / "mask/000099_000000.png"]:
        path.write_text("garbled")
    assert found(root) == expected
    for path in scene.glob("scene_gt*"):
        path.unlink()
    for path in scene.glob("mask*"):
        shutil.rmtree(path)
    assert found(root) == expected

    garbled = dataset
    for kind in ("gt", "gt_info", "mask", "mask_visib"):
        garbled = edited(garbled, tmp_path / kind, f"000000_000000.{kind}.json", lambda data: b"garbled")
    assert found(garbled) == found(dataset)


def test_a_dataset_s_depth_is_used_only_when_asked_for(dataset, tmp_path):
    for flags in ([], ["--dataset-depth"]):
        outputs = "--out", "r.csv", "--save-detections", "d.json", "--overlay", "drawn"
        assert run("predict", "model", *flags, dataset / "shard-000000.tar", "--detect", *outputs).exit_code == 0
        depths = {result.T_cam_obj[2, 3] for own in read_results(tmp_path / "r.csv").values() for result in own}
        assert read_about(tmp_path / "r.csv")["depth"] == bool(flags) == (depths != {0.5})
    assert "000000_000000.jpg" in files(tmp_path / "drawn")
    report = posegen.score(dataset, "r.csv", detections="d.json", workers=1)
    assert report.data["detected"] and "box_ap_amodal" in report.rows[0].data


def test_axes_reports_the_whole_chain_and_splits_the_loss(finder, monkeypatch):
    settings = {"objects": "puck", "size": "160x120", "n": 2, "workers": 1, "axis": "nominal", "checkpoint": "model"}
    posegen.axes(**settings | {"checkpoint": None}, out="sets")
    truths = [frame.instances[0].T_cam_obj for frame in posegen.load("sets/nominal")]
    monkeypatch.setattr(finder, "estimate", lambda queries, exact: [(truths[0], 1.0), None])
    monkeypatch.setattr(finder, "find", lambda *_: [])
    chain = posegen.axes(**settings, out="sets")
    row = chain.rows[0].data
    assert (row["ar"], row["lost_to_detection"], row["lost_to_pose"]) == (0, 0.5, 0.5)
    assert "no boxes given" in str(chain) and "lost to detection" in str(chain)
    assert posegen.axes(**settings, out="sets", true_boxes=True).rows[0].data["ar"] == 0.5
    finder.detects = False
    assert "given the true boxes" in str(posegen.axes(**settings, out="sets"))
