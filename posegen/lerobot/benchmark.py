"""`--env.type=posegen`."""

from dataclasses import dataclass
from typing import Any

from lerobot.envs import EnvConfig

from posegen.lerobot import FOLDER


@EnvConfig.register_subclass("posegen")
@dataclass
class PosegenEnv(EnvConfig):
    """The push task's settings on LeRobot's command line."""

    fps: int = 20
    axis: str = ""  # as for `posegen push`, with spaces between; by default nominal and all axes
    tracker: str = "centroid"
    mask: str = "segmentation"

    def sim_settings(self) -> dict[str, Any]:
        options = {"axis": self.axis, "tracker": self.tracker, "mask": self.mask}
        defaults = {name: getattr(PosegenEnv, name) for name in options}
        if self.server is not None and options != defaults:
            raise ValueError("a server chooses its own axis, tracker and mask. Give them to lerobot-env-server.")
        kwargs = {"hub_path": str(FOLDER), "trust_remote_code": True, "make_env_kwargs": options}
        return {"type": "envhub", "task": self.task or "", "kwargs": kwargs}
