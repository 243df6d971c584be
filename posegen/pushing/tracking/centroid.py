"""The mean of the visible points. They all face the camera, so it errs towards it."""

from posegen.geometry.arrays import Array
from posegen.pushing.tracking.tracker import Reading, Tracker


class Centroid(Tracker):
    def locate(self, reading: Reading) -> Array | None:
        points = reading.points()
        return self.centred(self.T_world_obj, points.mean(axis=0)) if len(points) else None
