"""Synthetic 6D pose datasets whose every label is checked against its pixels."""

import importlib
from typing import TYPE_CHECKING, Any

from posegen.errors import CorruptData, DataRejected, GLUnavailable, InputError, PosegenError

if TYPE_CHECKING:
    from posegen.building.build import build
    from posegen.building.stream import stream
    from posegen.building.summary import Summary
    from posegen.config import Recipe
    from posegen.estimator.estimator import Estimator
    from posegen.estimator.predict import predict
    from posegen.estimator.train import train
    from posegen.evaluation.table import Evaluation
    from posegen.exports.export import export
    from posegen.health import doctor
    from posegen.pushing.env import PushEnv
    from posegen.pushing.inputs import Input
    from posegen.pushing.push import check_push, push
    from posegen.pushing.record import record
    from posegen.reading.load import Frames, load
    from posegen.reading.noise import DepthNoise
    from posegen.reading.sample import Instance, Sample
    from posegen.scoring.score import score
    from posegen.sensitivity import axes
    from posegen.tracking.track import track
    from posegen.validation.inject import inject
    from posegen.validation.repair import repair
    from posegen.validation.report import Report
    from posegen.validation.verify import verify
    from posegen.viewer import view

__version__ = "0.3.0"

# Loaded on first use, so that `posegen --help` is instant and `verify` never imports GL.
_HOMES = {
    "build": "building.build",
    "Summary": "building.summary",
    "stream": "building.stream",
    "export": "exports.export",
    "load": "reading.load",
    "Frames": "reading.load",
    "DepthNoise": "reading.noise",
    "Instance": "reading.sample",
    "Sample": "reading.sample",
    "view": "viewer",
    "Recipe": "config",
    "doctor": "health",
    "verify": "validation.verify",
    "inject": "validation.inject",
    "repair": "validation.repair",
    "Report": "validation.report",
    "Evaluation": "evaluation.table",
    "Input": "pushing.inputs",
    "PushEnv": "pushing.env",
    "check_push": "pushing.push",
    "Estimator": "estimator.estimator",
    "predict": "estimator.predict",
    "score": "scoring.score",
    "train": "estimator.train",
    "axes": "sensitivity",
    "record": "pushing.record",
    "push": "pushing.push",
    "track": "tracking.track",
}

__all__ = [
    "CorruptData",
    "DataRejected",
    "DepthNoise",
    "Estimator",
    "Evaluation",
    "Frames",
    "GLUnavailable",
    "Input",
    "InputError",
    "Instance",
    "PosegenError",
    "PushEnv",
    "Recipe",
    "Report",
    "Sample",
    "Summary",
    "axes",
    "build",
    "check_push",
    "doctor",
    "export",
    "inject",
    "load",
    "predict",
    "push",
    "record",
    "repair",
    "score",
    "stream",
    "track",
    "train",
    "verify",
    "view",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'posegen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"posegen.{_HOMES[name]}"), name)
