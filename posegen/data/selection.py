"""Chooses among the splits and sensors of a dataset, so that test frames never mix with training frames unasked."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from posegen.data.dataset import Dataset
from posegen.data.readers.base import Part
from posegen.data.roles import role_of
from posegen.data.stored import UNNAMED_SENSOR
from posegen.errors import InputError, choose

ALL = "all"
# BOP scores XYZ-IBD, IPD and ITODD-MV on these. XYZ-IBD has a photoneo too, so the order matters.
_SCORED_SENSORS = (UNNAMED_SENSOR, "xyz", "photoneo", "3dlong")


class Default(Enum):
    """What to take, when no split is named, from an input that has frames both to train on and to test on."""

    TRAINING = auto()
    TESTING = auto()


Split = str | Sequence[str] | Default | None


def select(dataset: Dataset, split: Split, sensor: str | None = None) -> Dataset:
    """The parts of the chosen splits and sensor. With no split and no default, mixed roles are refused."""
    if not dataset.parts:
        return dataset
    if isinstance(split, Default) or not split:
        parts = _default_splits(dataset, split or None)
    else:
        parts = _named_splits(dataset, split)
    chosen = dataset.with_parts(parts)
    if sensor is None:
        return chosen
    return _with_sensor(chosen, sensor)


def split_of(part: Part) -> str:
    """The name of a part's split: its folder's, unless its own name tells its role, as test-000.tar does."""
    if role_of(part.path.name):
        return re.sub(r"[-_.]?\d*(\.tar)?$", "", part.path.name)
    return split_path(part).name


def split_path(part: Part) -> Path:
    """The file or folder that gives a part's split its name."""
    path = _absolute(part.path)
    if role_of(part.path.name):
        return path
    return path.parent


def splits(dataset: Dataset) -> list[str]:
    return list(dict.fromkeys(map(split_of, dataset.parts)))


def has_mixed_roles(dataset: Dataset) -> bool:
    """Whether the input holds more than one of training, validation and test frames.

    A folder that is given beside others is not held out for its name alone, unless one of them is a training split.
    """
    if _of_unknown_role(dataset):
        return True
    roles = [role_of(split_of(part)) for part in dataset.parts]
    if len({role or "train" for role in roles}) < 2:
        return False
    if "train" in roles:
        return True
    given = {_absolute(path) for path in dataset.paths}
    held_out = (part for part, role in zip(dataset.parts, roles, strict=True) if role)
    return any(given.intersection(split_path(part).parents) for part in held_out)


def role_of_part(part: Part) -> str:
    """One of train, val and test. A split whose name does not tell is for training, once it is chosen."""
    return role_of(split_of(part)) or "train"


def without_unknown_roles(dataset: Dataset) -> Dataset:
    """Leave out, with a warning, the splits beside a training split whose names do not tell what they are for."""
    unknown = _of_unknown_role(dataset)
    if not unknown:
        return dataset
    names = _listed(splits(dataset.with_parts(part for part in dataset.parts if part.path in unknown)))
    _warn(f"leaving out {names}, which may be held out. Put train, val or test in the name, or choose with --split.")
    return dataset.with_parts(part for part in dataset.parts if part.path not in unknown)


def warn_of_training_on_tests(dataset: Dataset) -> None:
    """Say so where a split that is named as held out serves for training."""
    if held_out := [name for name in splits(dataset) if role_of(name) in ("val", "test")]:
        _warn(f"the frames of {_listed(held_out)} serve for training. Do not test on them.")


def sensors_of(dataset: Dataset) -> list[str]:
    """The sensors of those scenes that have a named one."""
    named = {part.path for part in dataset.parts if part.sensor}
    return list(dict.fromkeys(sensor_name(part) for part in dataset.parts if part.path in named))


def rig_cameras(dataset: Dataset) -> dict[Path, list[str]]:
    """For each folder of shards that hold a rig's frames, the cameras' names. Its first shard tells."""
    firsts = {part.path.parent: part for part in reversed(dataset.parts) if not part.layout.is_folder}
    return {folder: names for folder, part in reversed(firsts.items()) if (names := part.layout.rig_cameras(part))}


def available_sensors(dataset: Dataset) -> list[str]:
    """All that `sensor` can choose: the sensors of scenes, and the cameras of rigs."""
    return list(dict.fromkeys(itertools.chain(sensors_of(dataset), *rig_cameras(dataset).values())))


def one_sensor(dataset: Dataset, guess: bool) -> Dataset:
    """Keep one sensor where scenes have several: the one that BOP scores on, or else, with `guess`, the first."""
    if len({part.path for part in dataset.parts}) == len(dataset.parts):
        return dataset
    names = sensors_of(dataset)
    candidates = [name for name in _SCORED_SENSORS if name in names]
    if not candidates and not guess:
        raise InputError(f"{dataset.paths[0]} has the sensors {_listed(names)}. Choose one with --sensor.")
    sensor = (candidates or names)[0]
    _warn(f"{dataset.paths[0]} has the sensors {_listed(names)}. Only {sensor} is used; --sensor chooses another.")
    return _with_sensor(dataset, sensor)


def _of_unknown_role(dataset: Dataset) -> set[Path]:
    """The parts whose names tell no role, and which were found beside a training split and not given themselves."""
    roles = [(part, role_of(split_of(part))) for part in dataset.parts]
    roots = {split_path(part).parent for part, role in roles if role == "train"}
    given = {_absolute(path) for path in dataset.paths}
    searched = {root for root in roots if given.intersection((root, *root.parents))}
    if not searched:
        return set()
    return {part.path for part, role in roles if not role and searched.intersection(_absolute(part.path).parents)}


def _default_splits(dataset: Dataset, default: object) -> list[Part]:
    if not has_mixed_roles(dataset):
        return dataset.parts
    unknown = _of_unknown_role(dataset)
    known = [part for part in dataset.parts if part.path not in unknown]
    roles = {role_of_part(part) for part in known}
    if default is Default.TESTING and roles != {"train"}:
        role = "test" if "test" in roles else "val"
    elif default is Default.TRAINING and "train" in roles:
        role = "train"
    else:
        raise InputError(
            f"{dataset.paths[0]} has the splits {_listed(splits(dataset))}, which are kept apart. "
            f'Choose one with --split NAME, or split="NAME" in Python; "{ALL}" takes them all.'
        )
    parts = [part for part in known if role_of_part(part) == role]
    taken = splits(dataset.with_parts(parts))
    others = [name for name in splits(dataset) if name not in taken]
    _warn(f"using the split {_listed(taken)}, and leaving out {_listed(others)}. --split chooses another.")
    return parts


def _named_splits(dataset: Dataset, split: str | Sequence[str]) -> list[Part]:
    """A name means that split or, if there is none, all of that role: "train" finds train_pbr and train_real."""
    names = splits(dataset)
    if isinstance(split, str):
        split = [split] if split in names else split.split(",")
    wanted = set()
    for word in (word.strip().rstrip("/") for word in split):
        of_role = [name for name in names if word in (ALL, role_of(name))]
        if of_role and word not in names:
            wanted.update(of_role)
        else:
            wanted.add(choose("split", word, names))
    return [part for part in dataset.parts if split_of(part) in wanted]


def _with_sensor(dataset: Dataset, sensor: str) -> Dataset:
    """Shards without a rig, and scenes that name no sensor, stay."""
    names = available_sensors(dataset)
    if not names:
        raise InputError(f'the frames of {_listed(splits(dataset))} name no sensors. Drop the sensor "{sensor}".')
    choose("sensor", sensor, names)
    named = {part.path for part in dataset.parts if part.sensor}
    rigs = rig_cameras(dataset)
    parts = []
    for part in dataset.parts:
        if part.path in named:
            if sensor_name(part) == sensor:
                parts.append(part)
        elif part.layout.is_folder or part.path.parent not in rigs:
            parts.append(part)
        elif sensor in rigs[part.path.parent]:
            parts.append(replace(part, sensor=f"_{sensor}"))
    return dataset.with_parts(parts)


def sensor_name(part: Part) -> str:
    return part.sensor.removeprefix("_") or UNNAMED_SENSOR


def _absolute(path: Path) -> Path:
    """Links are not followed, since a split may be made of links to scenes that lie elsewhere."""
    return type(path)(os.path.normpath(path.absolute()))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names)


def _warn(message: str) -> None:
    logging.getLogger("posegen").warning(message)
