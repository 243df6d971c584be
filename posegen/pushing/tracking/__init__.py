"""Finds an object's position from a depth camera."""

from posegen.pushing.tracking.calibrated import Calibrated
from posegen.pushing.tracking.centroid import Centroid
from posegen.pushing.tracking.fit import Fit
from posegen.pushing.tracking.tracker import Tracker

TRACKERS: dict[str, type[Tracker]] = {"centroid": Centroid, "fit": Fit, "calibrated": Calibrated}
