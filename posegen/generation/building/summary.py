"""What a build reports when it ends."""

from dataclasses import dataclass
from pathlib import Path

from posegen.geometry.camera import Camera


@dataclass(frozen=True)
class Summary:
    """What `build` returns. Printing it gives the command's report."""

    path: Path
    frames: int  # of the dataset, or of this part of it
    built: int  # by this run; the others were found finished
    shards: int
    complete: bool  # false for a part
    seconds: float
    camera: Camera
    depth_scale: float
    renderer: str
    residuals: dict[str, float]  # the worst of any frame
    stage_seconds: dict[str, float]  # summed over the workers
    redrawn: dict[str, int]  # scenes that were drawn again, by reason
    redrawn_frames: int  # of `frames`, those that were drawn again because the driver left a crack

    def __str__(self) -> str:
        if not self.frames:
            return "This part has nothing to build: there are more parts than shards."
        (fx, _, cx), (_, fy, cy), _ = self.camera.K.tolist()
        rate, worst, kept = self.built / self.seconds, self.residuals["depth_mm"], self.frames - self.built
        lines = [
            f"Built and verified {self.built:,} frames in {self.seconds:.1f} s ({rate:,.1f} frames/s)."
            + f" {kept:,} were already there, and are undamaged." * bool(kept)
            if self.built
            else f"All {kept:,} frames are there, and undamaged.",
            f"  data       {self.path} ({self.shards} shard{'s' * (self.shards > 1)})",
            f"  residuals  no pixel unexplained; depth within {worst:.3f} mm, stored in steps of {self.depth_scale:g}",
            f"  camera     {self.camera.width}x{self.camera.height}, "
            f"fx {fx:.7g}, fy {fy:.7g}, cx {cx:.7g}, cy {cy:.7g}",
            f"  renderer   {self.renderer}",
            *(f"  redrawn    {count} scene{'s' * (count > 1)}: {reason}" for reason, count in self.redrawn.items()),
        ]
        if count := self.redrawn_frames:
            lines.append(f"  redrawn    {count:,} frame{'s' * (count > 1)}: the driver left a crack; checked again")
        if not self.complete:
            lines.append("When all parts have ended, run the same command with --finish in place of --part.")
        return "\n".join(lines)
