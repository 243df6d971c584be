"""Faults of the lens: a distortion that was forgotten, is stated for rectified images, or is of another model."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from posegen.data.records import LENS_NAMES
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.camera import STEEP_RAY_Z, Camera, intrinsics
from posegen.geometry.lens import Lens, lens_of
from posegen.geometry.transforms import transform
from posegen.recipe.schema import Intrinsics
from posegen.validation.checking.comparison import CalibratedProfile, has_masks
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.offsets import calibrate
from posegen.validation.checking.profiles import Profile, load_profile
from posegen.validation.diagnosing.case_result import outcome_of
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults.masks import TOO_COARSE
from posegen.validation.diagnosing.hypothesis import Hypothesis, MovedModels
from posegen.validation.diagnosing.lens_fit import (
    EQUIDISTANT,
    Contacts,
    Unknowns,
    depth_cost,
    fit_to_depth,
    outline_contacts,
)
from posegen.validation.diagnosing.observations import Observation, observe
from posegen.validation.optics import describe_lens, is_invertible, pixel_gap

_LABELS = 30
_FRAMES = 10
_MANY_LABELS = 8
_FEWEST_CONTACTS = 36
_FEWEST_TO_FIT = 60  # contacts: a camera's nine numbers could put four labels almost anywhere
_RICHEST = (Unknowns("opencv", 5), Unknowns("fisheye", 4))
_K_ALONE = Unknowns(None)
_CENTRE_ALONE = Unknowns(None, focal=False)
# The simplest first. Among equals, a lens is likelier to be radial-tangential.
_LENSES = (("opencv", 0), ("opencv", 1), ("opencv", 2), ("opencv", 4), ("opencv", 5), ("fisheye", 2), ("fisheye", 4))
_CLEARLY = 0.85  # A lens must leave less than this share of what another K alone leaves.
_AGREES = 0.97
_ENOUGH_REACH = 0.5  # of the way from the principal point to the farthest corner


def conventions(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The images have the lens of the dataset's recipe, or none, or the stored coefficients in another model."""
    first = case_set.failed[0]
    stored = first.frame.camera
    cameras = [*_recorded_cameras(first), *(replace(stored, lens=lens) for lens in _other_readings(stored.lens))]
    cameras = [camera for camera in dict.fromkeys(cameras) if camera.lens != stored.lens]
    suited = _suit_the_masks(cameras, _cases_of(first, case_set.failed))
    for camera in cameras:
        if camera in suited:
            yield _with_tolerances(_hypothesis(first, camera), case_set)
        elif first.calibrated.profile.exact:  # It sees what outlines are too coarse for.
            yield _hypothesis(first, camera)


def _suit_the_masks(cameras: list[Camera], cases: list[Case]) -> list[Camera]:
    """The cameras that fit the masks clearly better than the stored one does, and as well as with any other K."""
    if not (cameras and cases and has_masks(cases[0].frame)):
        return cameras
    stored = cases[0].frame.camera
    contacts = outline_contacts([(case, index) for case in cases for index in case.drawable][: 2 * _LABELS], stored)
    if len(contacts.points) < _FEWEST_CONTACTS:
        return cameras
    limit = min(0.7 * contacts.cost(stored), 1.1 * contacts.cost(contacts.fit(stored, _K_ALONE)))
    return [camera for camera in cameras if contacts.cost(contacts.fit(camera, _CENTRE_ALONE)) < limit]


def _cases_of(first: Case, cases: list[Case]) -> list[Case]:
    """The frames with labels that have the very camera of the first."""
    same = (case for case in cases if case.drawable and _is_same_camera(first, case))
    return [case for case in same if case.frame.camera == first.frame.camera]


def fitted(case_set: CaseSet) -> Iterator[Hypothesis]:
    """A lens that is fitted to the frames of one camera explains them clearly better than any other K does."""
    first = case_set.failed[0]
    cases = _cases_of(first, case_set.failed)
    if case_set.widespread or spares_the_middle(case_set):  # Those that pass then have the lens too.
        cases += _cases_of(first, case_set.controls)
    if cases and (hypothesis := _fit(cases)):
        yield _with_tolerances(hypothesis, case_set)


def _with_tolerances(hypothesis: Hypothesis, case_set: CaseSet) -> Hypothesis:
    """Images that were warped fit even their right lens only loosely. That counts where the stored one does not fit."""
    first = case_set.failed[0]
    own = first.calibrated.profile
    loose = load_profile("resampled")
    if own.ray_slack_px >= loose.ray_slack_px or own.outline_share >= loose.outline_share:
        return hypothesis
    pairs = [(case, frame) for case in case_set.failed[:_FRAMES] if (frame := hypothesis.undone(case))]
    if not pairs or not check_frame(pairs[0][1], first.models, CalibratedProfile(loose).lenient()).fitting:
        return hypothesis

    def mended(candidate: Hypothesis, profile: Profile) -> int:
        calibrated = calibrate(((candidate.undone(case) or case.frame, case.models) for case, _ in pairs), profile)
        outcomes = (outcome_of(candidate, case, MovedModels({}), calibrated) for case, _ in pairs)
        return sum(len(outcome.turned) for outcome in outcomes if outcome)

    loosely = mended(hypothesis, loose)
    unchanged = replace(hypothesis, undo=lambda case: case.frame)
    if mended(hypothesis, own) >= 0.8 * loosely:
        return hypothesis
    # One fitted coefficient cannot beat every other K on so many labels by chance. Anything else must mend more.
    frame = pairs[0][1]
    is_plain = frame.lens is not None and np.count_nonzero(frame.lens.coefficients) == 1
    is_plain &= hypothesis.fitted and loosely >= _MANY_LABELS and np.array_equal(frame.K, pairs[0][0].frame.K)
    if not is_plain and loosely < mended(unchanged, loose) + 3:
        return hypothesis
    fix = f"{hypothesis.fix} They fit only as warped images do, so give --profile resampled to `verify` and `repair`."
    return replace(hypothesis, fix=fix, repairable=False, profile=loose)


def spares_the_middle(case_set: CaseSet) -> bool:
    """Whether several labels fail, and lie farther from the axis than most of those that fit, as under distortion."""
    angles: dict[bool, list[float]] = {True: [], False: []}
    sensor = case_set.failed[0].sensor
    for case in (case for case in case_set.failed + case_set.controls if case.sensor == sensor):
        for index in set(case.drawable) - set(case.result.unchecked):
            x, y, z = transform(case.frame.poses[index], case.mesh(index).centre)
            angles[index in case.failing].append(np.arctan2(np.hypot(x, y), z))
    if len(angles[True]) < 3 or not angles[False]:
        return False
    return bool(np.quantile(angles[True], 0.25) > np.median(angles[False]))


def _recorded_cameras(case: Case) -> Iterator[Camera]:
    """Each calibration in the recipe of posegen's shard, with the stored K and with its own, and rectified."""
    stored = case.frame.camera
    with suppress(CorruptData, msgspec.ValidationError, ValueError, LookupError, TypeError):
        recorded = getattr(case.dataset.reader(case.place[0]), "about", {})["recipe"]["camera"]
        for given in msgspec.convert(recorded if isinstance(recorded, list) else [recorded], list[Intrinsics]):
            lens = lens_of(given.model, given.distortion)
            K = intrinsics(given.fx, given.fy, given.cx, given.cy)
            K[0, 1] = given.skew
            yield replace(stored, lens=lens)
            if given.rectified:
                rectified = Camera(intrinsics(*given.rectified), given.width, given.height)
                yield rectified.resized(stored.width, stored.height)
            yield Camera(K, given.width, given.height, lens).resized(stored.width, stored.height)


def _other_readings(lens: Lens | None) -> Iterator[Lens | None]:
    """No lens at all, and the same coefficients in other models and orders."""
    if lens is None:
        return
    yield None
    a, b, c, d, e = (*lens.coefficients, 0, 0, 0, 0)[:5]
    if lens.model == "fisheye":
        yield lens_of("opencv", (a, b, c, d))
        yield lens_of("opencv", (a, b, 0, 0, c))
    elif lens.model != "fov":
        yield lens_of("fisheye", (a, b, c, d))
        yield lens_of("fisheye", (a, b, e, 0))
        yield lens_of("realsense" if lens.model == "opencv" else "opencv", (a, b, c, d, e))
        for order in ((a, b, d, c, e), (a, b, d, e, c)):  # p2 before p1, and k3 before both
            yield lens_of(lens.model, (*order, *lens.coefficients[5:]))


def _fit(cases: list[Case]) -> Hypothesis | None:
    """The simplest camera that fits these frames as well as any, if that has another lens."""
    stored = cases[0].frame.camera
    fits = [_fit_outlines(cases, stored)]
    is_wide = np.abs(stored.pinhole().rays(*stored.pixel_grid().T)).max() > 1
    if is_wide and stored.lens is None and not has_masks(cases[0].frame):
        # Objects are looked for near their labels, and a fisheye shows them far from where a pinhole would.
        fits.append(_fit_outlines([_seen_by(case, replace(stored, lens=EQUIDISTANT)) for case in cases], stored))
    if not any(fits):
        return None
    contacts, best = min(filter(None, fits), key=lambda fit: fit[0].cost(fit[1]))
    other_K = contacts.fit(stored, _K_ALONE)
    # Where the outlines show the lens, coarse depth need only agree with them.
    needed = _AGREES if contacts.cost(best) < _CLEARLY * contacts.cost(other_K) else _CLEARLY
    observations = observe([_seen_by(case, best) for case in cases], _LABELS)
    observations = [seen for seen in observations if np.median(best.directions(seen.u, seen.v)[:, 2]) > STEEP_RAY_Z]
    cost: Callable[[Camera], float] = contacts.cost
    if len(observations) < 3:
        observations = []
    else:
        cost = partial(depth_cost, observations)
        refined = [fit_to_depth(observations, contacts.fit(stored, each), each) for each in _RICHEST]
        best = min([best, *refined], key=cost)
        other_K = fit_to_depth(observations, other_K, _K_ALONE)
        contacts = _depth_contacts(observations, best)
    if not len(contacts.points):
        return None
    least = cost(best)
    without_lens = cost(other_K)
    if not least < (needed if observations else _CLEARLY) * without_lens:
        return None

    # Many coefficients also fit a little of what rounding to pixels leaves, and then go wild beyond the objects.
    good_enough = least + min(0.25 * least, 0.5 * (without_lens - least))
    max_offset_px = cases[0].calibrated.profile.max_offset_px
    candidates = _simpler_cameras(contacts, stored, bool(max_offset_px), margin=not observations)
    camera = next((each for each in candidates if is_invertible(each) and cost(each) <= good_enough), best)
    if camera.lens == stored.lens:
        return None
    # The rivals' costs are distances from the depth. Without depth, a fitted K has the cost 1.
    relative_cost = cost(camera) if observations else cost(camera) / without_lens
    if np.abs(camera.K - stored.K).max() <= max_offset_px:  # That is a convention for pixel centres.
        camera = camera.with_K(stored.K)
    doubt = _doubt(camera, contacts, bool(observations))
    return replace(_hypothesis(cases[0], camera), fitted=True, cost=relative_cost, doubt=doubt)


def _fit_outlines(cases: list[Case], stored: Camera) -> tuple[Contacts, Camera] | None:
    """The objects' outlines and the camera that fits them best, unless they show that no lens is at fault."""
    labels = [(case, index) for case in cases for index in case.drawable]
    labels = labels[: 2 * _LABELS if has_masks(cases[0].frame) else _LABELS]  # Without masks, each is searched for.
    contacts = outline_contacts(labels, stored)
    if len(contacts.points) < _FEWEST_TO_FIT:
        return None
    fits = {unknowns: contacts.fit(stored, unknowns) for unknowns in _RICHEST}
    richest = min(fits, key=lambda unknowns: contacts.cost(fits[unknowns]))
    least = contacts.cost(fits[richest])
    if least > 0.7 * contacts.cost(stored):
        return None
    # Near the axis a lens looks like a focal length, and only depth tells them apart. It never looks like a shift.
    K_alone = contacts.cost(contacts.fit(stored, _K_ALONE))
    lens_alone = contacts.cost(contacts.fit(stored, replace(richest, focal=False)))
    centre_alone = contacts.cost(contacts.fit(stored, _CENTRE_ALONE))
    if least > _CLEARLY * K_alone and not lens_alone < min(1.2 * K_alone, _CLEARLY * centre_alone):
        return None
    if lens_alone < 1.02 * least:  # Objects at one angle from the axis leave the focal length open.
        richest = replace(richest, focal=False)
    contacts = outline_contacts(labels, contacts.fit(stored, richest))
    return contacts, contacts.fit(stored, richest)


def _seen_by(case: Case, camera: Camera) -> Case:
    """The case with another camera, by which the pixels of objects without masks are picked."""
    return replace(case, frame=case.frame.replace(K=camera.K, lens=camera.lens))


def _depth_contacts(observations: list[Observation], camera: Camera) -> Contacts:
    """Some of the observed pixels, with the rays that a camera gives them."""
    pixels = np.concatenate([np.column_stack([seen.u, seen.v])[::8] for seen in observations])
    rays = camera.directions(*pixels.T)
    known = np.isfinite(rays[:, 2])
    return Contacts.at(rays[known], pixels[known])


def _simpler_cameras(contacts: Contacts, stored: Camera, any_centre: bool, margin: bool) -> Iterator[Camera]:
    """Fits with the stored K, and then with any, the fewest coefficients first."""
    for any_K in (False, True):
        for model, count in _LENSES:
            yield contacts.fit(stored, Unknowns(model, count, any_K, any_K or any_centre), margin)


def _doubt(camera: Camera, contacts: Contacts, has_depth: bool) -> str:
    if not has_depth:
        return TOO_COARSE
    if camera.lens is None:
        return ""
    centre = camera.K[:2, 2]
    reach = np.linalg.norm(camera.project(contacts.points) - centre, axis=1).max(initial=0)
    corner = np.linalg.norm(camera.pixel_grid() - centre, axis=1).max()
    if reach < _ENOUGH_REACH * corner or not is_invertible(camera):
        return f"the objects reach only {reach / corner:.0%} of the way to the corners, and the lens beyond is a guess"
    return ""


def _hypothesis(first: Case, camera: Camera) -> Hypothesis:
    """That the frames of this case's camera were made by another."""
    stored = first.frame.camera
    claim, fix = _words(stored, camera)
    if first.sensor:
        claim += f' for camera "{first.sensor}"'
    detail = f"They fit {_describe(camera, stored)}, which moves pixels by up to {pixel_gap(camera, stored):,.1f}."
    if camera.lens is not None and camera.lens.is_fisheye:  # A pinhole has no pixel for much of what it shows.
        detail = f"They fit {_describe(camera, stored)}."
    return Hypothesis("distortion", claim, fix, partial(_with_camera, first, camera), detail=detail, of_camera=True)


def _words(stored: Camera, camera: Camera) -> tuple[str, str]:
    """The claim and the fix."""
    if stored.lens is None:
        claim = "The distortion was forgotten: the images have a lens, but the camera is stored as a pinhole,"
        return claim, "Store the lens as cam_model in place of cam_K, or rectify the images."
    if camera.lens is None:
        claim = "The distortion is doubled: the images are already rectified, but the camera still gives a lens,"
        return claim, "Store the rectified images' cam_K in place of cam_model."
    if _is_twice(stored, camera):
        claim = "The distortion is doubled: the images have the stored lens's twice over,"
        return claim, "Do not distort images that were made through the lens, or store the lens that they now have."
    if camera.lens.model != stored.lens.model:
        right, wrong = LENS_NAMES[camera.lens.model], LENS_NAMES[stored.lens.model]
        return f"The distortion is of the model {right}, but is stored as {wrong},", "Correct cam_model."
    return "The stored distortion is not that of the images", "Check cam_model's coefficients, and their order."


def _is_twice(stored: Camera, camera: Camera) -> bool:
    """Whether a camera moves the pixels of the image's middle about twice as far as the stored distortion does."""
    assert stored.lens is not None
    plain = replace(stored, lens=Lens(stored.lens.model, ()) if stored.lens.model == "fisheye" else None)
    pixels = (stored.pixel_grid() + stored.K[:2, 2]) / 2
    rays = plain.directions(*pixels.T)
    once = stored.project(rays) - pixels
    return bool(np.linalg.norm(camera.project(rays) - pixels - 2 * once) < 0.3 * np.linalg.norm(once))


def _describe(camera: Camera, stored: Camera) -> str:
    text = describe_lens(camera.lens)
    if np.array_equal(camera.K, stored.K):
        return f"{text} with the stored K"
    (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
    return f"{text} with fx {fx:.2f}, fy {fy:.2f}, cx {cx:.2f}, cy {cy:.2f}"


def _is_same_camera(a: Case, b: Case) -> bool:
    """Crops of one camera's images differ in the principal point."""
    same_focal = np.array_equal(a.frame.K[:2, :2], b.frame.K[:2, :2])
    return a.sensor == b.sensor and a.frame.lens == b.frame.lens and same_focal


def _with_camera(first: Case, camera: Camera, case: Case) -> StoredFrame | None:
    if not _is_same_camera(first, case):
        return None
    frame = case.frame
    if not (frame.colour_member or frame.depth_member):  # An excerpt's labels may lack their images.
        frame = frame.replace(shape=first.frame.shape)
    return frame.replace(K=camera.K + (frame.K - first.frame.K), lens=camera.lens)
