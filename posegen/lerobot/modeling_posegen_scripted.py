"""The scripted policy, on batches of tensors."""

from typing import Any

import numpy as np
import torch
from lerobot.policies.pretrained import PreTrainedPolicy

from posegen.lerobot.configuration_posegen_scripted import PosegenScriptedConfig
from posegen.pushing.suites import ENVIRONMENT, STATE, by_name
from posegen.pushing.task.scripted import ScriptedPolicy


class PosegenScriptedPolicy(PreTrainedPolicy):
    """The scripted policy behind LeRobot's interface. It cannot be trained."""

    config_class = PosegenScriptedConfig
    name = "posegen_scripted"

    def select_action(self, batch: dict[str, Any], **options: Any) -> Any:
        vectors = zip(batch[STATE].cpu().numpy(), batch[ENVIRONMENT].cpu().numpy(), strict=True)
        return torch.from_numpy(np.array([ScriptedPolicy()(by_name(*pair)) for pair in vectors]))

    def predict_action_chunk(self, batch: dict[str, Any], **options: Any) -> Any:
        return self.select_action(batch)[:, None]

    def reset(self) -> None:
        """The policy has no memory to clear."""

    def forward(self, *arguments: Any) -> None:
        self.config.get_optimizer_preset()

    get_optim_params = forward
