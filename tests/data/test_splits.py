"""Splits and sensors stay apart. The two splits of `root` have the same scene ids and different pictures."""

import json
import shutil

import h5py
import pytest
import yaml
from support import run

import posegen
from posegen.data.dataset import Dataset
from posegen.data.selection import Default
from posegen.data.stored import image_of
from posegen.exports import FORMATS
from posegen.exports.sides import is_validation, validation_scenes
from posegen.formats.results import Result, write_results


@pytest.fixture(scope="module")
def root(dataset, tmp_path_factory):
    root = posegen.export("bop", dataset, tmp_path_factory.mktemp("splits") / "bop", workers=1).path
    (root / "test").mkdir()
    for scene in (0, 1):
        (root / f"train_pbr/{scene + 2:06d}").rename(root / f"test/{scene:06d}")
    path = root / "test_targets_bop19.json"
    targets = [row | {"scene_id": row["scene_id"] - 2} for row in json.loads(path.read_text()) if row["scene_id"] > 1]
    path.write_text(json.dumps(targets))
    return root


@pytest.fixture
def copy(root, tmp_path):
    return shutil.copytree(root, tmp_path / "copy")


@pytest.fixture
def rig(copy):
    """One scene whose sensor "left" has the frames of one test scene, and "right" those of the other."""
    scene = copy / "val/000000"
    scene.mkdir(parents=True)
    for sensor, source in zip(("left", "right"), sorted((copy / "test").iterdir()), strict=True):
        for path in source.iterdir():
            path.rename(scene / f"{path.stem}_{sensor}{path.suffix}")
    for split in ("train_pbr", "test"):
        shutil.rmtree(copy / split)
    return copy


def pictures(frames):
    return {frame.stored.members["rgb.jpg"] for frame in frames}


def exported(folder):
    return {path.read_bytes() for path in folder.rglob("*.jpg")}


def true_results(frames, path, **about):
    write_results(path, [Result(image_of(f.key), i.obj_id, 1, i.T_cam_obj) for f in frames for i in f.instances], about)
    return path


def recall(*arguments, **options):
    return posegen.score(*arguments, **options).rows[0].data["ar"]


def test_load_asks_for_a_split(root):
    train, test = (pictures(posegen.load(root / name)) for name in ("train_pbr", "test"))
    for mixed in (root, [root / "train_pbr", root / "test"]):
        with pytest.raises(posegen.InputError, match=r"splits .*train_pbr.*--split"):
            posegen.load(mixed)
    assert pictures(posegen.load(root, split="train")) == train
    assert pictures(posegen.load(root, split="test")) == test
    assert pictures(posegen.load(root, split="all")) == pictures(posegen.load(root, split="test,train")) == train | test
    assert len(Dataset(root).parts) == 4
    with pytest.raises(posegen.InputError, match='Did you mean "test"'):
        posegen.load(root, split="tset")


@pytest.mark.parametrize(
    "names", [("train/a.tar", "test/a.tar"), ("train-0.tar", "test-0.tar"), ("puck/a.tar", "puck-val/a.tar")]
)
def test_shards_have_splits_too(dataset, tmp_path, names):
    for name, shard in zip(names, sorted(dataset.glob("*.tar")), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(shard, tmp_path / name)
    with pytest.raises(posegen.InputError, match="kept apart"):
        posegen.load(tmp_path)
    torch = pytest.importorskip("posegen.torch")
    assert pictures(torch.FrameDataset(tmp_path).frames) == pictures(posegen.load(dataset / "shard-000000.tar"))


def test_a_split_of_shards_does_not_hide_one_of_scenes(copy, dataset):
    shutil.rmtree(copy / "train_pbr")
    shutil.copytree(dataset, copy / "train")
    assert [len(posegen.load(copy, split=name)) for name in ("train", "test")] == [20, 10]


def test_training_and_predicting_each_take_their_own_split(root, copy, tmp_path):
    pytest.importorskip("torch")
    for path in (copy / "test").rglob("*.jpg"):
        path.write_bytes(b"never read")
    checkpoint = posegen.train(copy, tmp_path / "m", steps=1, backbone="none").path
    with pytest.raises(posegen.CorruptData, match="test/00000"):
        posegen.train(copy, tmp_path / "n", steps=1, backbone="none", split="all")
    assert posegen.predict(checkpoint, root, tmp_path / "r.csv", workers=1).frames == 10
    assert json.loads((tmp_path / "r.csv.json").read_text())["splits"] == ["test"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_export_keeps_the_splits(root, tmp_path, name):
    done = posegen.export(name, root, tmp_path / "out", val=0.1, workers=1)
    assert done.frames == {"train": 5, "val": 5, "test": 10}
    test = pictures(posegen.load(root, split="test"))
    if name.startswith(("yolo", "coco")):
        assert exported(done.path / "images/test") == test
        assert not test & (exported(done.path / "images/train") | exported(done.path / "images/val"))
    elif name == "bop":
        assert pictures(posegen.load(done.path, split="test")) == test
    elif name == "hdf5":
        with h5py.File(done.path / "test.h5") as file:
            assert (file["rgb"][0] == posegen.load(root, split="test")[0].rgb).all()


def test_export_of_one_split_and_of_a_validation_split(copy, tmp_path):
    assert "10 test frames" in run("export", "yolo-detect", copy, tmp_path / "a", "--split", "test").stdout
    data = yaml.safe_load((tmp_path / "a/data.yaml").read_text())
    assert not exported(tmp_path / "a" / data["train"]) and len(exported(tmp_path / "a" / data["val"])) == 10
    assert posegen.export("coco", copy / "test", tmp_path / "b").frames == {"train": 10}
    (copy / "test").rename(copy / "val")
    assert posegen.export("yolo-detect", copy, tmp_path / "c").frames == {"train": 10, "val": 10}
    assert "of its own" in run("export", "coco", copy, tmp_path / "d", "--val", 0.2).stderr
    (copy / "val").rename(copy / "train_real")
    assert "occurs twice" in run("export", "coco", copy, tmp_path / "d").stderr


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("val", [0.01, 0.1, 0.5, 0.9])
def test_a_scene_keeps_its_side_as_the_dataset_grows(val, seed):
    whole = validation_scenes(range(2000), val, seed)
    assert len(whole) == pytest.approx(2000 * val, abs=4)
    assert whole != validation_scenes(range(2000), val, seed + 2)
    for count in (2, 3, 10, 333):
        assert validation_scenes(range(count), val, seed) == whole & set(range(count))


def test_an_empty_side_is_refused_with_a_seed_that_works():
    scenes = [scene for scene in range(48, 60) if not is_validation(scene, 0.1, 0)][:3]
    with pytest.raises(posegen.InputError, match="all 3 scenes fall in train") as refusal:
        validation_scenes(scenes, 0.1, 0)
    assert validation_scenes(scenes, 0.1, int(str(refusal.value).split("Give --seed ")[1].partition(",")[0]))


def test_score_takes_the_split_that_the_results_are_of(root, tmp_path):
    train, test = (posegen.load(root, split=name) for name in ("train", "test"))
    assert recall(root, true_results(test, tmp_path / "a.csv")) == 1
    assert recall(root, true_results(train, tmp_path / "b.csv")) < 0.3
    assert recall(root, tmp_path / "b.csv", split="train_pbr") == 1
    assert recall(root, true_results(train, tmp_path / "c.csv", splits=["train_pbr"])) == 1
    assert recall(root, true_results(train, tmp_path / "mine_parts-train-pbr.csv")) == 1


def test_sensors_are_read_and_chosen(root, rig, tmp_path):
    left, right = (pictures(posegen.load(scene)) for scene in sorted((root / "test").iterdir()))
    assert pictures(posegen.load(rig)) == left | right and pictures(posegen.load(rig, sensor="right")) == right
    assert exported(posegen.export("coco", rig, tmp_path / "a").path) == left
    assert run("export", "bop", rig, tmp_path / "b", "--sensor", "right").exit_code == 0
    assert exported(tmp_path / "b") == right and posegen.verify(tmp_path / "b").ok
    results = true_results(posegen.load(rig, sensor="right"), tmp_path / "r.csv")
    assert "left, right. Choose one with --sensor" in run("score", rig, results).stderr
    assert recall(rig, results, sensor="right") == 1
    assert recall(rig, true_results(posegen.load(rig, sensor="left"), tmp_path / "l.csv", sensors=["left"])) == 1
    assert "000000_000000, right" in posegen.view(rig, tmp_path / "v.html", frames=10).read_text()
    assert 'no sensor "middle"' in run("track", rig, "--sensor", "middle").stderr


def test_missing_targets_are_refused_unless_an_excerpt_is_asked_for(copy, tmp_path):
    results = true_results(posegen.load(copy / "test/000000"), tmp_path / "r.csv")
    assert recall(copy, results) == pytest.approx(0.5, abs=0.1)
    labels = json.loads((path := copy / "test/000001/scene_gt.json").read_text())
    path.write_text(json.dumps({image: [] for image in labels}))
    assert "of the instances (the first is object" in run("score", copy, results).stderr
    shutil.rmtree(copy / "test/000001")
    for source in (copy, copy / "test/000000"):
        refusal = run("score", source, results)
        assert refusal.exit_code == 2 and "lacks 5 of the images" in refusal.stderr and "--excerpt" in refusal.stderr
    report = posegen.score(copy, results, excerpt=True)
    assert report.rows[0].data["ar"] == 1 and "This is an excerpt" in str(report)


@pytest.mark.parametrize(
    "change",
    [
        {"diameter": 1000.0},
        {"diameter": float("nan")},
        {"diameter": "big"},
        {"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]},
    ],
)
def test_score_refuses_a_false_models_info(copy, tmp_path, change):
    info = json.loads((path := copy / "models_eval/models_info.json").read_text())
    info["3"] |= change
    path.write_text(json.dumps(info))
    result = run("score", copy, true_results(posegen.load(copy, split="test"), tmp_path / "r.csv"))
    assert result.exit_code == 1 and "is wrong about object 3" in result.stderr


@pytest.mark.parametrize(("val", "split"), [(0, "train_pbr"), (0.5, "val_pbr")])
def test_an_export_without_a_test_split_is_held_to_its_targets(dataset, tmp_path, val, split):
    root = posegen.export("bop", dataset, tmp_path / "bop", val=val, workers=1).path
    kept, *others = sorted((root / split).iterdir())
    results = true_results(posegen.load(kept), tmp_path / "r.csv")
    shutil.rmtree(others[0])
    assert "lacks 5 of the images" in run("score", root, results).stderr
    assert "This is an excerpt" in str(posegen.score(root, results, excerpt=True))


@pytest.mark.parametrize(
    ("split", "name"),
    [("test", "test_targets_bop24.json"), ("val", "val_targets_bop19.json"), ("holdout", "test_targets_bop19.json")],
)
def test_a_targets_file_is_applied_to_the_split_that_it_names(copy, tmp_path, split, name):
    results = true_results(posegen.load(copy / "test/000000"), tmp_path / "r.csv")
    shutil.rmtree(copy / "test/000001")
    (copy / "test").rename(copy / split)
    (copy / "test_targets_bop19.json").rename(copy / name)
    assert "lacks 5 of the images" in run("score", copy, results).stderr


def test_the_targets_of_another_split_are_named_and_not_applied(copy, tmp_path):
    results = true_results(posegen.load(copy, split="train"), tmp_path / "r.csv")
    note = "Not applied to this split: test_targets_bop19.json"
    assert note in str(posegen.score(copy, results, split="train"))
    shutil.rmtree(copy / "test")  # What is left is like a BOP download without its test images.
    for path in copy.glob("*/*/scene_gt_coco.json"):
        path.unlink()
    assert note in str(posegen.score(copy, results))


@pytest.mark.parametrize(
    ("name", "role"), [("testset", "test"), ("eval", "test"), ("holdout", "test"), ("dev", "val"), ("kitchen", None)]
)
def test_no_split_beside_a_training_split_is_trained_on_unasked(copy, tmp_path, caplog, name, role):
    (copy / "test").rename(copy / name)
    (copy / "train_pbr").rename(copy / "trainset")
    train = pictures(posegen.load(copy / "trainset"))
    with pytest.raises(posegen.InputError, match="kept apart"):
        posegen.load(copy)
    assert pictures(posegen.load(copy, split=Default.TRAINING)) == train
    caplog.clear()
    posegen.export("coco", copy, tmp_path / "out", workers=1)
    assert exported(tmp_path / "out/images/train") == train
    if role:
        assert len(exported(tmp_path / "out/images" / role)) == 10
    else:
        assert "leaving out kitchen" in caplog.text
        assert len(posegen.load([copy / "trainset", copy / name])) == len(posegen.load(copy, split="all")) == 20


def test_exporting_a_test_folder_as_training_data_warns(root, tmp_path, caplog):
    posegen.export("coco", root / "test", tmp_path / "out", workers=1)
    assert "Do not test on them" in caplog.text
