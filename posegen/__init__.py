"""Synthetic 6D pose datasets whose every label is checked against its pixels."""

import importlib
from typing import TYPE_CHECKING, Any

from posegen.errors import CorruptData, DataRejected, GLUnavailable, InputError, PosegenError, StorageError

if TYPE_CHECKING:
    from posegen import conditions as conditions
    from posegen.data.catalogue import ObjectModel
    from posegen.data.frame import Frame
    from posegen.data.instance import Crop, Instance
    from posegen.data.load import Frames, load
    from posegen.data.noise import DepthNoise
    from posegen.data.writing import write
    from posegen.estimator.estimator import Estimator
    from posegen.estimator.findings import Finding
    from posegen.estimator.keypoint_solver import KeypointSolver
    from posegen.estimator.predict import predict
    from posegen.estimator.predicting.summary import ImagePrediction, PredictionSummary
    from posegen.estimator.train import TrainingSummary, train
    from posegen.evaluation.axes import axes
    from posegen.evaluation.scoring.score import score
    from posegen.evaluation.table import Evaluation
    from posegen.exports.export import Export, export
    from posegen.exports.viewer import view
    from posegen.generation.building.build import build
    from posegen.generation.building.preview import preview
    from posegen.generation.building.stream import stream
    from posegen.generation.building.summary import Summary
    from posegen.generation.doctor import doctor
    from posegen.generation.sampling.stage import Stage, StageBody
    from posegen.geometry.camera import Camera
    from posegen.geometry.lens import Lens
    from posegen.pushing.env import PushEnv
    from posegen.pushing.inputs import Input
    from posegen.pushing.leaks import Checks
    from posegen.pushing.push import check_push, push
    from posegen.pushing.record import record
    from posegen.pushing.tracking.track import track
    from posegen.recipe.schema import Recipe
    from posegen.validation.auditing.table import Measurement
    from posegen.validation.report import Fault, Report
    from posegen.validation.rewriting.inject import inject
    from posegen.validation.rewriting.repair import Repair, repair
    from posegen.validation.verify import verify

__version__ = "0.6.0"

# Each name is loaded from its module on first use, so that `posegen --help` is instant and `verify` never imports GL.
_MODULES = {
    "Camera": "geometry.camera",
    "Checks": "pushing.leaks",
    "Crop": "data.instance",
    "DepthNoise": "data.noise",
    "Estimator": "estimator.estimator",
    "Evaluation": "evaluation.table",
    "Export": "exports.export",
    "Fault": "validation.report",
    "Finding": "estimator.findings",
    "Frame": "data.frame",
    "Frames": "data.load",
    "ImagePrediction": "estimator.predicting.summary",
    "Input": "pushing.inputs",
    "Instance": "data.instance",
    "KeypointSolver": "estimator.keypoint_solver",
    "Lens": "geometry.lens",
    "Measurement": "validation.auditing.table",
    "ObjectModel": "data.catalogue",
    "PredictionSummary": "estimator.predicting.summary",
    "PushEnv": "pushing.env",
    "Recipe": "recipe.schema",
    "Repair": "validation.rewriting.repair",
    "Report": "validation.report",
    "Stage": "generation.sampling.stage",
    "StageBody": "generation.sampling.stage",
    "Summary": "generation.building.summary",
    "TrainingSummary": "estimator.train",
    "axes": "evaluation.axes",
    "build": "generation.building.build",
    "check_push": "pushing.push",
    "doctor": "generation.doctor",
    "export": "exports.export",
    "inject": "validation.rewriting.inject",
    "load": "data.load",
    "predict": "estimator.predict",
    "preview": "generation.building.preview",
    "push": "pushing.push",
    "record": "pushing.record",
    "repair": "validation.rewriting.repair",
    "score": "evaluation.scoring.score",
    "stream": "generation.building.stream",
    "track": "pushing.tracking.track",
    "train": "estimator.train",
    "verify": "validation.verify",
    "view": "exports.viewer",
    "write": "data.writing",
}

__all__ = [
    "Camera",
    "Checks",
    "CorruptData",
    "Crop",
    "DataRejected",
    "DepthNoise",
    "Estimator",
    "Evaluation",
    "Export",
    "Fault",
    "Finding",
    "Frame",
    "Frames",
    "GLUnavailable",
    "ImagePrediction",
    "Input",
    "InputError",
    "Instance",
    "KeypointSolver",
    "Lens",
    "Measurement",
    "ObjectModel",
    "PosegenError",
    "PredictionSummary",
    "PushEnv",
    "Recipe",
    "Repair",
    "Report",
    "Stage",
    "StageBody",
    "StorageError",
    "Summary",
    "TrainingSummary",
    "axes",
    "build",
    "check_push",
    "doctor",
    "export",
    "inject",
    "load",
    "predict",
    "preview",
    "push",
    "record",
    "repair",
    "score",
    "stream",
    "track",
    "train",
    "verify",
    "view",
    "write",
]


if not TYPE_CHECKING:  # A checker would take any misspelt name for one that this loads.

    def __getattr__(name: str) -> Any:
        if name == "conditions":
            return importlib.import_module("posegen.conditions")
        if name not in _MODULES:
            raise AttributeError(f"module 'posegen' has no attribute {name!r}")
        return getattr(importlib.import_module(f"posegen.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
