"""`--policy.type=posegen_scripted`. LeRobot finds its other two modules by this one's name."""

from dataclasses import dataclass, field

from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature

from posegen.pushing.suites import ENVIRONMENT, ENVIRONMENT_NAMES, STATE, STATE_NAMES


@PreTrainedConfig.register_subclass("posegen_scripted")
@dataclass
class PosegenScriptedConfig(PreTrainedConfig):
    """The scripted policy's features. It has no settings, and nothing is normalised."""

    input_features: dict[str, PolicyFeature] = field(
        default_factory=lambda: {
            STATE: PolicyFeature(FeatureType.STATE, (len(STATE_NAMES),)),
            ENVIRONMENT: PolicyFeature(FeatureType.ENV, (len(ENVIRONMENT_NAMES),)),
        }
    )
    output_features: dict[str, PolicyFeature] = field(
        default_factory=lambda: {"action": PolicyFeature(FeatureType.ACTION, (2,))}
    )
    normalization_mapping: dict[str, NormalizationMode] = field(default_factory=dict)

    observation_delta_indices = action_delta_indices = reward_delta_indices = None

    def get_optimizer_preset(self) -> None:
        raise ValueError("the scripted policy has nothing to train.")

    get_scheduler_preset = get_optimizer_preset

    def validate_features(self) -> None:
        """The features are fixed, so there is nothing to check."""
