"""What a build reports when it ends."""

from dataclasses import dataclass
from pathlib import Path

from posegen.geometry.camera import Camera
from posegen.runtime.text import count_of


@dataclass(frozen=True)
class Summary:
    """What `build` returns. Printing it gives the command's report.

    Attributes:
        path: The dataset's folder.
        frames: The frames of the dataset, or of this part of it.
        built: Those that this run made. The others were found finished.
        shards: The shards that hold the frames.
        complete: Whether the dataset is finished, which it is not after a part.
        seconds: The wall time of this run.
        camera: The intrinsics and image size, before any jitter. Of a rig, its first camera's.
        rig: A rig's cameras, by name.
        depth_scale: Millimetres a stored step of depth.
        renderer: The GL drivers that drew the frames.
        residuals: The validator's worst residuals of any frame.
        stage_seconds: The time of each step, summed over the workers.
        redrawn: The scenes that were drawn again, by reason.
        redrawn_frames: The frames that were drawn again because the driver left a crack.
    """

    path: Path
    frames: int
    built: int
    shards: int
    complete: bool
    seconds: float
    camera: Camera
    rig: dict[str, Camera]
    depth_scale: float
    renderer: str
    residuals: dict[str, float]
    stage_seconds: dict[str, float]
    redrawn: dict[str, int]
    redrawn_frames: int

    def __str__(self) -> str:
        if not self.frames:
            return "This part has nothing to build: there are more parts than shards."
        cameras = [f"{name}: {_described(camera)}" for name, camera in self.rig.items()] or [_described(self.camera)]
        worst = self.residuals["depth_mm"]
        lines = [
            self._headline(),
            f"  data       {self.path} ({count_of(self.shards, 'shard')})",
            f"  residuals  no pixel unexplained; depth within {worst:.3f} mm, stored in steps of {self.depth_scale:g}",
            *(f"  camera     {camera}" for camera in cameras),
            f"  renderer   {self.renderer}",
        ]
        for reason, count in self.redrawn.items():
            lines.append(f"  redrawn    {count_of(count, 'scene')}: {reason}")
        if self.redrawn_frames:
            frames = count_of(self.redrawn_frames, "frame")
            lines.append(f"  redrawn    {frames}: the driver left a crack; checked again")
        if not self.complete:
            lines.append("When all parts have ended, run the same command with --finish in place of --part.")
        return "\n".join(lines)

    def _headline(self) -> str:
        kept = self.frames - self.built
        if not self.built:
            return f"All {kept:,} frames are there, and undamaged."
        rate = self.built / self.seconds
        headline = f"Built and verified {self.built:,} frames in {self.seconds:.1f} s ({rate:,.1f} frames/s)."
        if kept:
            headline += f" {kept:,} were already there, and are undamaged."
        return headline


def _described(camera: Camera) -> str:
    (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
    text = f"{camera.width}x{camera.height}, fx {fx:.7g}, fy {fy:.7g}, cx {cx:.7g}, cy {cy:.7g}"
    if camera.lens is None:
        return text
    return f"{text}, {camera.lens.model} lens ({', '.join(f'{value:.4g}' for value in camera.lens.coefficients)})"
