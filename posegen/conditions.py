"""The axes of an evaluation. A condition moves one of them away from its nominal value."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

from posegen.errors import CorruptData, InputError, suggestion

NOMINAL = "nominal"
PUCK_COLOUR = [0.85, 0.33, 0.10]  # which the shape axis keeps
Value = float | str


@dataclass(frozen=True)
class Axis:
    """One factor that an evaluation can vary."""

    family: str
    meaning: str
    unit: str
    nominal: Value
    rows: tuple[Value, ...]  # of a full table; where the values are words, all that are valid
    limits: tuple[float, float] = (0, 0)  # of the valid values, which is also how far a sweep goes


def _cameras(prefix: str, meaning: str, degrees: tuple[float, ...], percent: tuple[float, ...]) -> dict[str, Axis]:
    turns = {"tilt": "turned up", "pan": "turned right", "roll": "turned clockwise"}
    axes = {name: Axis("sensing", f"{meaning} {how}", "°", 0, degrees, (-45, 45)) for name, how in turns.items()}
    axes["focal"] = Axis("sensing", f"{meaning} given a longer lens", "%", 0, percent, (-75, 200))
    return {prefix + name: axis for name, axis in axes.items()}


CALIBRATION = _cameras("", "the believed camera is", (-2, -1, 1, 2), (-10, 10))
IMAGING = {
    **CALIBRATION,
    **_cameras("camera-", "the real camera, calibrated anew, is", (-5, 5), (-20, 20)),
    "lighting": Axis("sensing", "all light is brighter by", " stops", 0, (-3, 2), (-12, 12)),
    "depth-noise": Axis("sensing", "depth's noise at 1 m is", " mm", 0, (1.5, 6), (0, 200)),
}
PHYSICAL = {
    "mass": Axis("object", "the puck weighs", " kg", 0.2, (0.8, 5), (0.01, 100)),
    "friction": Axis("object", "the sliding friction of puck and floor is", "", 0.5, (0.1, 1.5), (0.001, 10)),
    "shape": Axis("object", "another built-in object is pushed", "", "puck", ("block", "nut", "cone")),
    "goal": Axis("spatial", "goals lie further from the base by", " m", 0, (0.09,), (-0.4, 0.4)),
    "force": Axis("embodiment", "the tool's force is capped at", " N", 40, (20, 2), (0.1, 400)),
}
INSTRUCTION = {
    "instruction": Axis("instruction", "the task is put in unseen words", "", "standard", ("paraphrase", "description"))
}
SCENE = {
    "colour": Axis("object", "the objects' hue is turned by", "°", 0, (30, 120), (-180, 180)),
    "material": Axis("object", "the objects have another finish", "", "drawn", ("matt", "gloss", "metal")),
    "distance": Axis("spatial", "the camera's distance is multiplied by", "x", 1, (0.6, 2), (0.3, 10)),
    "elevation": Axis("spatial", "the camera circles upwards by", "°", 0, (-25, 25), (-90, 90)),
    "position": Axis("spatial", "the objects lie further right, in image widths", "", 0, (0.3,), (-1, 1)),
    "occlusion": Axis("embodiment", "a distractor hides this share of each object", "", 0, (0.25, 0.5), (0, 0.9)),
    "arm": Axis("embodiment", "the arm hides this share of the middle object", "", 0, (0.5,), (0, 0.9)),
    "noise": Axis("sensing", "colour has more noise, in grey levels", "", 0, (10, 30), (0, 60)),
    "blur": Axis("sensing", "colour is blurred more, in pixels", "", 0, (2, 4), (0, 10)),
}
PUSH_AXES = PHYSICAL | IMAGING | INSTRUCTION
ESTIMATOR_AXES = SCENE | IMAGING
ESTIMATOR_TABLE = [*SCENE, "lighting", "camera-focal", "focal=-5,5", "tilt=1", "depth-noise"]
AXES = PUSH_AXES | SCENE


@dataclass(frozen=True)
class Condition:
    """One axis at one value, with all others at their nominal ones."""

    axis: str = NOMINAL
    value: Value | None = None

    @classmethod
    def parse(cls, text: str | None, valid: Collection[str] = AXES.keys()) -> Self:
        """Read `NAME=VALUE`, or `nominal`. The name must be among the `valid` ones."""
        name, _, word = (part.strip() for part in (text or NOMINAL).partition("="))
        if name == NOMINAL and not word:
            return cls()
        axis = find_axis(name, valid)
        if isinstance(axis.nominal, str):
            if word not in (axis.nominal, *axis.rows):
                raise InputError(f'cannot use the axis "{text}". Give {name} one of: {", ".join(map(str, axis.rows))}.')
            return cls(name, word)
        try:
            value = float(word.removesuffix(axis.unit.strip()))
        except ValueError:
            value = math.nan
        if not axis.limits[0] <= value <= axis.limits[1]:
            raise InputError(
                f'cannot use the axis "{text}". Write it like {name}={axis.rows[-1]}, with a number from '
                f"{axis.limits[0]:g} to {axis.limits[1]:g}{axis.unit}."
            )
        return cls(name, value)

    def __str__(self) -> str:
        return self.axis if self.value is None else f"{self.axis}={self._word}"

    @property
    def family(self) -> str:
        """The group of axes that this one is reported with."""
        return AXES[self.axis].family if self.axis in AXES else ""

    def __getitem__(self, axis: str) -> Any:
        """The value that any axis has under this condition."""
        return self.value if axis == self.axis else AXES[axis].nominal

    @property
    def label(self) -> str:
        """The value with its unit."""
        if isinstance(self.value, float) and self.axis in AXES:
            return self._word + AXES[self.axis].unit
        return self._word

    def as_meta(self) -> dict[str, Any] | None:
        """The condition as meta.json holds it."""
        return None if self.value is None else {"name": self.axis, "value": self.value}

    @classmethod
    def from_meta(cls, meta: dict[str, Any]) -> Self:
        """Read a frame's condition from its meta.json."""
        if not meta.get("axis"):
            return cls()
        try:
            return cls.parse("{name}={value}".format(**meta["axis"]))
        except (TypeError, KeyError, InputError):
            raise CorruptData(f"meta.json has the unknown axis {meta['axis']!r:.80}. Upgrade posegen.") from None

    @property
    def _word(self) -> str:
        if isinstance(self.value, float):
            return f"{self.value:.10g}"
        return self.value or ""


def find_axis(name: str, valid: Collection[str]) -> Axis:
    """Look an axis up. Raises `InputError`, listing the `valid` names, if it is not among them."""
    if name in valid:
        return AXES[name]
    choices = f"Valid axes: {', '.join(valid)}."
    if name in AXES:
        raise InputError(f'the axis "{name}" does not apply here. {choices}')
    raise InputError(f'no axis "{name}".{suggestion(name, valid)} {choices}')


def listed(names: str | Iterable[str]) -> list[str]:
    """Turn an option that takes one name or several into a list."""
    return [names] if isinstance(names, str) else list(names)


def expand(texts: Collection[str], valid: Collection[str]) -> list[Condition]:
    """Each `NAME=A,B` gives a condition for every value, and a bare `NAME` for its usual ones. None gives all axes."""
    conditions = []
    for text in texts or valid:
        name, equals, words = (part.strip() for part in text.partition("="))
        if name != NOMINAL:
            values = words.split(",") if equals else find_axis(name, valid).rows
            conditions += [Condition.parse(f"{name}={value}", valid) for value in values]
    return list(dict.fromkeys(conditions))
