"""The simplest tracker."""

from posegen.geometry.arrays import Pose
from posegen.pushing.tracking.tracker import Reading, Tracker


class Centroid(Tracker):
    """Takes the mean of the visible points. They all face the camera, so it errs towards it."""

    def locate(self, reading: Reading) -> Pose | None:
        points = reading.points()
        if not len(points):
            return None
        return self.centred(self.T_world_obj, points.mean(axis=0))
