"""Mistaken calls of an estimator, and impatient interruptions of its training. No network is trained."""

import signal
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import posegen

torch = pytest.importorskip("torch")

from posegen.estimator import fitting  # noqa: E402
from posegen.estimator.checkpoint import Checkpoint, TrainedObject  # noqa: E402
from posegen.estimator.pyramid import Candidate  # noqa: E402

RGB = np.full((24, 32, 3), 90, np.uint8)
K = np.array([[30.0, 0, 16], [0, 30, 12], [0, 0, 1]])
BOX = [4, 5, 20, 21]


@pytest.fixture(scope="module")
def untrained(dataset, tmp_path_factory):
    model = posegen.load(dataset).models()[0]
    obj = TrainedObject(1, model.info | {"name": model.name}, model.mesh)
    checkpoint = fitting.initial_checkpoint([obj], False, True, "none", 0)
    checkpoint.state.examples = {1: 1}
    checkpoint.state.sizes = {1: (0.1, 0.3)}  # as format 2 has them
    path = tmp_path_factory.mktemp("untrained") / "model.safetensors"
    checkpoint.write(path)
    return path


@pytest.fixture(scope="module")
def estimator(untrained):
    estimator = posegen.Estimator(untrained, "cpu")
    estimator.candidates = lambda rgb, camera: []
    estimator.estimate = lambda queries, exact_boxes: queries
    return estimator


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("photo.jpg", K), "posegen.predict"),
        ((None, K), "cv2.imread"),
        ((RGB / 255, K), "of the shape"),
        ((RGB, "camera.yaml"), "3x3"),
        ((RGB, np.eye(4)), "3x3"),
        ((RGB, 0 * K), "of the form"),
        ((RGB, np.nan * K), "of the form"),
        ((RGB, K.T), "of the form"),
        ((RGB, posegen.Camera(np.diag([0.0, 0, 1]), 32, 24)), "in pixels"),
        ((RGB, np.eye(3)), "in pixels"),
        ((RGB, K, np.full((24, 32), 400.0)), "divide millimetres"),
        ((RGB, K, 0.5), "of the shape"),
        ((RGB, K, None, 50), "from 0 to 1"),
    ],
)
def test_find_names_the_mistake(estimator, arguments, message):
    with pytest.raises(posegen.InputError, match=message):
        estimator.find(*arguments)


@pytest.mark.parametrize(
    ("obj_ids", "boxes", "message"),
    [
        (1, BOX, "list of whole numbers"),
        (["puck"], [BOX], "list of whole numbers"),
        ([1], BOX, "for each id"),
        ([1, 1], [BOX], "for each id"),
        ([1], [[20, 15, 8, 8]], "no width or height"),
        ([1], [[np.nan, 0, 8, 8]], "is no box"),
    ],
)
def test_wrong_boxes_are_refused(estimator, obj_ids, boxes, message):
    with pytest.raises(posegen.InputError, match=message):
        estimator(RGB, K, obj_ids, boxes)


def test_lists_tensors_and_pillow_s_images_serve_as_arrays(estimator):
    depth = torch.full((24, 32), 400.0)
    depth[12:] = 0.5  # a table before a far horizon
    (query,) = estimator(Image.fromarray(RGB), K.tolist(), torch.tensor([1.0]), torch.tensor([BOX]), depth)
    assert np.array_equal(query.rgb, RGB) and np.array_equal(query.depth, depth)
    assert (query.camera, query.obj.obj_id, query.box) == (posegen.Camera(K, 32, 24), 1, BOX)
    assert estimator(RGB, K, [], []) == []


@pytest.mark.parametrize("first_at", [3, None])
def test_ctrl_c_while_saving_loses_no_step(untrained, tmp_path, monkeypatch, first_at):
    checkpoint, out, write = Checkpoint.read(untrained), tmp_path / "model.safetensors", Checkpoint.write

    def step(rate):
        checkpoint.state.steps += 1
        if checkpoint.state.steps == first_at:
            signal.raise_signal(signal.SIGINT)

    def interrupted_write(*arguments):
        signal.raise_signal(signal.SIGINT)
        write(*arguments)

    monkeypatch.setattr(fitting, "Trainer", lambda *_: nullcontext(SimpleNamespace(step=step, moments=({}, {}))))
    monkeypatch.setattr(Checkpoint, "write", interrupted_write)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as stop:
        fitting.fit(checkpoint, [], fitting.Budget(5, np.inf), out, "cpu", False)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    steps = first_at or 5
    assert Checkpoint.read(out).state.steps == steps and f"holds {steps} steps" in stop.value.__notes__[0]


def test_a_backbone_that_was_downloaded_needs_no_network(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    from posegen.estimator import pretrained

    (tmp_path / "models--a--b/refs").mkdir(parents=True)
    (tmp_path / "models--a--b/refs/main").write_text("0")
    (tmp_path / "models--a--b/snapshots/0").mkdir(parents=True)
    (tmp_path / "models--a--b/snapshots/0/model.safetensors").touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_: 1 / 0)
    assert pretrained._download("a/b").parent.name == "0"
    with pytest.raises(posegen.InputError, match="cannot fetch the backbone a/c"):
        pretrained._download("a/c")


def test_second_looks_are_chosen_among_all_boxes_whatever_the_batches(untrained, monkeypatch):
    estimator = posegen.Estimator(untrained, "cpu")
    boxes = [Candidate(1, np.add(BOX, index / 9), 0.9 - index / 99) for index in range(9)]
    estimator.candidates = lambda rgb, camera: boxes
    offered = []
    monkeypatch.setattr("posegen.estimator.estimator._BATCH", 2)
    monkeypatch.setattr(
        "posegen.estimator.estimator.worth_a_second_look", lambda *given: offered.append(given[2]) or []
    )
    assert estimator.find(RGB, K) == []
    assert [list(errors) for errors in offered] == [list(range(9))]
