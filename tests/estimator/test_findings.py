import numpy as np
import pytest

import posegen
from posegen.data.silhouette import Silhouette
from posegen.estimator.estimates import OWN_BOXES, Estimate, estimate_pose
from posegen.estimator.findings import Posed, distinct_findings, worth_a_look, worth_a_second_look
from posegen.estimator.pyramid import Candidate
from posegen.estimator.query import Query
from posegen.estimator.solve import Correspondences
from posegen.evaluation.scoring.distances import Distances
from posegen.generation.objects import shapes
from posegen.geometry.transforms import pose

pytest.importorskip("torch")

from posegen.estimator.checkpoint import TrainedObject


def trained_object(model):
    return TrainedObject(model.obj_id, model.info | {"name": model.name}, model.mesh)


def test_the_image_corrects_a_range_that_the_network_and_the_box_have_wrong():
    errors = []
    for frame in posegen.stream(objects="bracket", n=5, workers=1, placement={"distractors": 0}):
        (instance,) = frame.instances
        too_far = pose(instance.T_cam_obj[:3, :3], 1.04 * instance.T_cam_obj[:3, 3])
        (v, u), points = Silhouette.at(instance.model.mesh, too_far, frame.camera).surface_points()
        ones = np.ones(len(u))
        crop = Correspondences(np.column_stack([u, v]).astype(float), points, 0.008 * ones, ones)
        box = [u.min(), v.min(), u.max() + 1, v.max() + 1]
        estimate = estimate_pose(
            [crop], Query(frame.rgb, None, frame.camera, trained_object(instance.model), box), OWN_BOXES
        )
        errors.append([Distances(instance.model).mssd(T, instance.T_cam_obj) for T in (too_far, estimate.T_cam_obj)])
        assert estimate.contrast > 0.5
    before, after = np.mean(errors, axis=0)
    assert after < before / 3


def test_repeated_and_hidden_poses_are_left_out(dataset):
    block = trained_object(posegen.load(dataset).models()[1])
    camera = posegen.Camera.from_fov(45, 1600, 1200)

    def posed(x, z, score):
        return Posed(block, Candidate(0, np.array([700, 500, 900, 700]), score), Estimate(pose(t=[x, 0, z]), 0.1, 1, 1))

    given = [posed(0.003, 0.3, 0.8), posed(0, 0.3, 0.9), posed(0, 0.9, 0.85), posed(0.045, 0.4, 0.7), posed(9, 0.3, 1)]
    first, second = distinct_findings(given, camera)
    assert [first.T_cam_obj[0, 3], second.T_cam_obj[0, 3]] == [0, 0.045] and first.confidence > second.confidence
    half = camera.K[0, 0] * 0.02 / 0.28
    assert first.box == pytest.approx([800 - half, 600 - half, 800 + half, 600 + half], abs=2)


def test_things_like_one_object_do_not_crowd_out_another():
    given = [Candidate(slot, np.zeros(4), score) for slot, score in [(0, 0.9)] * 5 + [(0, 0.4)] * 50 + [(1, 0.3)] * 9]
    assert [candidate.obj_id for candidate in worth_a_look(given, 0.5)] == [0] * 5 + [1] * 3
    assert len(list(worth_a_look(given, 0.1))) == len(given)


def test_a_part_of_a_larger_finding_is_no_finding_but_a_thing_on_it_is():
    camera = posegen.Camera.from_fov(45, 640, 480)

    def posed(obj_id, half_sides, place, score):
        obj = TrainedObject(obj_id, {"name": ""}, shapes.box(half_sides))
        return Posed(obj, Candidate(obj_id, np.zeros(4), score), Estimate(pose(t=place), 0.1, 1, 0))

    handle = posed(1, [0.1, 0.01, 0.001], [0, 0, 0.4], 0.6)
    along = posed(2, [0.04, 0.01, 0.001], [0.03, 0, 0.39], 0.9)
    across = posed(3, [0.01, 0.04, 0.001], [-0.05, 0, 0.39], 0.8)
    upon = posed(4, [0.004, 0.004, 0.001], [-0.08, 0, 0.39], 0.7)
    assert [one.obj_id for one in distinct_findings([handle, along, across, upon], camera)] == [3, 4, 1]
    doubtful = posed(1, [0.1, 0.01, 0.001], [0, 0, 0.4], 0.2)
    assert next(distinct_findings([doubtful, along], camera)).obj_id == 2


def test_the_best_boxes_get_a_second_look_however_unsure_the_network_is():
    given = [Candidate(1, np.zeros(4), score) for score in (0.3, 0.52, 0.4, 0.35, 0.25, 0.26, 0.27, 0.28)]
    assert worth_a_second_look(given, 0.5, dict.fromkeys(range(8), 0.38)) == [1, 2, 3, 0, 7, 6]
    assert worth_a_second_look(given, 0.5, dict.fromkeys(range(8), 0.05)) == [1, 2, 3, 0, 7, 6, 5, 4]
