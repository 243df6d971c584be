import cv2
import numpy as np
import pytest

import posegen
from posegen.estimator import pyramid
from posegen.estimator.clutter import Clutter
from posegen.estimator.decoys import draw_decoy
from posegen.estimator.mosaics import BACKGROUND, IGNORED, draw_mosaic
from posegen.estimator.patches import cut_patches
from posegen.estimator.pictures import Picture, Shown, usual_sizes
from posegen.estimator.pyramid import STRIDE, candidates
from posegen.geometry.boxes import as_xywh, box_ious

torch = pytest.importorskip("torch")

from posegen.estimator import mosaics  # noqa: E402
from posegen.estimator.detector import detector_loss  # noqa: E402
from posegen.estimator.muon import _orthogonalised  # noqa: E402
from posegen.estimator.winograd import Winograd  # noqa: E402


@pytest.mark.parametrize("shape", [(2, 5, 6, 6), (1, 8, 8, 12), (3, 3, 7, 13), (2, 4, 1, 2)])
def test_winograd_equals_the_plain_convolution_and_so_do_its_gradients(shape):
    torch.manual_seed(0)
    x = torch.randn(shape, requires_grad=True)
    weight = torch.randn(6, shape[1], 3, 3, requires_grad=True)
    plain, fast = torch.nn.functional.conv2d(x, weight, padding=1), Winograd.apply(x, weight)
    gradient = torch.randn_like(plain)
    assert torch.allclose(fast, plain, atol=2e-4)
    for a, b in zip(*(torch.autograd.grad(y, (x, weight), gradient) for y in (fast, plain)), strict=True):
        assert torch.allclose(a, b, atol=5e-4)


def test_updates_are_nearly_orthogonal():
    torch.manual_seed(0)
    matrix = 1e-3 * torch.linspace(0.1, 1, 16)[:, None] * torch.randn(16, 90)
    for given in (matrix, matrix.T):
        update = _orthogonalised(given)
        values = torch.linalg.svdvals(update)
        assert values.min() > 0.6 and values.max() < 1.25 and (update * given).sum() > 0


def white_disc(radius):
    owners = cv2.circle(np.zeros((400, 400), np.uint8), (200, 200), radius, 1, cv2.FILLED)
    outline = np.argwhere(owners)[:, ::-1].astype(float)
    return Picture(np.dstack([owners * 255] * 3), owners, [Shown(7, outline, owners.sum(), True)])


def test_a_mosaics_targets_are_the_boxes_of_its_pixels(monkeypatch):
    for name, value in {"_CLUTTERED": 0, "_OCCLUDED": 0, "_ANYWHERE": 0, "_WITH_DECOY": {False: 0}}.items():
        monkeypatch.setattr(mosaics, name, value)
    for name in ("degrade", "jitter_colour"):
        monkeypatch.setattr(mosaics, name, lambda rgb, _: rgb)
    rng = np.random.default_rng(0)
    mosaic = draw_mosaic([white_disc(60)], Clutter(np.zeros((1, 3)), rng), rng)
    assert set(np.unique(mosaic.obj_ids)) == {IGNORED, BACKGROUND, 7}
    cells = cv2.resize(mosaic.rgb[..., 0], mosaic.obj_ids.shape, interpolation=cv2.INTER_AREA)
    assert cells[mosaic.obj_ids == 7].min() > 15 and cells[mosaic.obj_ids == BACKGROUND].max() < 40
    rows, columns = np.nonzero(mosaic.obj_ids == 7)
    centres = (np.column_stack([columns, rows, columns, rows]) + 0.5) * STRIDE
    boxes = np.unique((centres + mosaic.reaches[rows, columns] * [-1, -1, 1, 1]).round(1), axis=0)
    blobs = cv2.connectedComponentsWithStats((mosaic.rgb[..., 0] > 127).view(np.uint8))[2][1:, :4]
    blobs[:, 2:] += blobs[:, :2]
    errors = [np.abs(blobs - box).max(axis=1).min() for box in boxes]
    assert len(boxes) in (4, 9) and np.mean(np.less(errors, 1.2)) > 0.4  # The others are cut by their tiles.

    right = torch.tensor(np.where(mosaic.obj_ids == 7, 9.0, -9.0), dtype=torch.float32)[None, ..., None]
    reaches = torch.tensor(mosaic.reaches)[None]
    assert detector_loss(right, reaches, [mosaic], {7: 0}) < 1e-3
    assert detector_loss(right, 1.3 * reaches, [mosaic], {7: 0}) > 0.5
    assert detector_loss(-right, reaches, [mosaic], {7: 0}) > 5


def white_blobs(level):
    """In place of the network: it knows white blobs, of the sizes that are learnt."""
    rows, columns = np.array(level.shape[:2]) // STRIDE
    scores, reaches = np.zeros((rows, columns, 1)), np.ones((rows, columns, 4))
    _, labels, stats, _ = cv2.connectedComponentsWithStats((level[..., 0] > 127).view(np.uint8))
    for row, column in np.argwhere(labels[4::STRIDE, 4::STRIDE]):
        x, y, width, height = stats[labels[row * STRIDE + 4, column * STRIDE + 4], :4]
        u, v = (column + 0.5) * STRIDE, (row + 0.5) * STRIDE
        scores[row, column] = 0.9 * (pyramid.SMALLEST <= max(width, height) <= pyramid.LARGEST)
        reaches[row, column] = u - x, v - y, x + width - u, y + height - v
    return scores, reaches


@pytest.mark.parametrize(("width", "height", "fy"), [(640, 480, 500), (3000, 4000, 500), (333, 250, 650)])
def test_objects_of_every_size_are_found_once(width, height, fy):
    boxes = np.array([[0.02, 0.03, 0.07, 0.08], [0.1, 0.1, 0.27, 0.3], [0.3, 0.25, 0.95, 0.9]])
    boxes = (boxes * [width, height, width, height]).round().astype(int)
    rgb = np.zeros((height, width, 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        rgb[y0:y1, x0:x1] = 255
    camera = posegen.Camera(np.diag([500.0, fy, 1]), width, height)
    found = np.array([candidate.box for candidate in candidates(rgb, camera, [5], 0.04, white_blobs)])
    assert len(found) == 3 and box_ious(as_xywh(np.array(boxes)), as_xywh(found)).max(axis=1).min() > 0.9
    assert candidates(0 * rgb, camera, [5], 0.04, white_blobs) == []


def test_a_picture_has_square_pixels_and_its_outlines_fit_its_masks():
    camera = {"fx": 200, "fy": 300, "cx": 160, "cy": 120, "width": 320, "height": 240}
    frame = next(posegen.stream(objects="puck", camera=camera, n=1, workers=1, placement={"distractors": 0}))
    picture = Picture.of(frame)
    assert picture.rgb.shape == (160, 320, 3)
    x, y, width, height = cv2.boundingRect(picture.owners)
    outline = picture.shown[0].outline
    assert (
        np.abs([*outline.min(axis=0), *outline.max(axis=0)] - np.array([x, y, x + width - 1, y + height - 1])).max()
        < 1.1
    )
    assert usual_sizes([picture])[1].smallest == pytest.approx(max(width, height) / np.sqrt(160 * 320), rel=0.06)


def test_a_decoy_has_the_colour_of_an_object_and_not_its_shape(dataset):
    rng = np.random.default_rng(0)
    example = cut_patches(posegen.load(dataset)[0], False)[0].draw(rng)
    own = example.silhouette > 0
    for _ in range(20):
        decoy = draw_decoy([example] * 3, np.array([[20, 160, 20]]), rng)
        covered = decoy[..., 3] > 0
        red, green, blue = np.median(decoy[covered, :3], axis=0)
        assert green > max(red, blue) and (covered & own).sum() < 0.85 * (covered | own).sum()


def test_a_decoy_behind_an_object_leaves_it_whole():
    rng = np.random.default_rng(0)
    rgb = np.full((64, 64, 3), (255, 0, 255), np.uint8)
    kept = np.zeros((64, 64), bool)
    kept[:, :32] = True
    laid, covered = Clutter(np.zeros((1, 3)), rng).decoy(rgb, np.array([32, 32]), 64, rng, kept)
    assert covered.any() and not covered[kept].any()
    assert (laid[:, :31] == rgb[:, :31]).all() and (laid[covered] != rgb[covered]).any(axis=1).all()
