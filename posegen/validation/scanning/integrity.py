"""Reports damage: to archives, members, checksums and the manifest."""

from collections.abc import Sequence

from posegen.data.dataset import Dataset
from posegen.data.manifest import read_manifest
from posegen.errors import CorruptData
from posegen.validation.checking.findings import CORRUPT
from posegen.validation.report import Fault
from posegen.validation.scanning.scan import PartResult

FIX = "Copy the data again from its source, or rebuild it."


def damaged_frames(result: PartResult) -> dict[str, str]:
    """Why each damaged frame of a part is so, by key."""
    found = {name.partition(".")[0]: f"{name} {how}" for name, how in result.mismatches.items() if "." in name}
    for frame in result.tally.failed.values():
        for failure in (failure for failure in frame.failures[::-1] if failure.check == CORRUPT):
            found[frame.key] = f"frame {frame.key}, {failure.size}"
    return found


def find_damage(dataset: Dataset, results: Sequence[PartResult], notes: list[str]) -> Fault | None:
    problems: list[str] = []
    keys: list[str] = []
    for part, result in zip(dataset.parts, results, strict=True):
        frames = damaged_frames(result)
        texts = [*result.damage, *frames.values()] + [
            f"{n} {how}" for n, how in result.mismatches.items() if "." not in n
        ]
        problems += [f"{part.path}: {text}" for text in texts]
        problems += [
            f"{part.models_folder}/{name} differs from the shards' copy or is lost" for name in result.edited_models
        ]
        keys += frames
    problems = list(dict.fromkeys(problems + manifest_problems(dataset, results, notes)))
    if not problems:
        return None
    more = f" And {len(problems) - 3:,} more." if len(problems) > 3 else ""
    example = keys[0] if keys else problems[0].split(": ")[0]
    return Fault("corrupt", len(keys), example, ". ".join(problems[:3]) + "." + more, FIX, keys=keys[:1000])


def manifest_problems(dataset: Dataset, results: Sequence[PartResult], notes: list[str]) -> list[str]:
    shards = {
        part.path: result for part, result in zip(dataset.parts, results, strict=True) if not part.layout.is_folder
    }
    problems = []
    for folder in dict.fromkeys(
        [*(path.parent for path in shards), *(path for path in dataset.paths if path.is_dir())]
    ):
        try:
            manifest = read_manifest(folder)
        except CorruptData as error:
            problems.append(str(error))
            continue
        if manifest is None:
            continue
        if not manifest.complete:
            notes.append(f"{folder} is unfinished: its build is running, or stopped early and can be run again.")
        for entry in manifest.shards:
            result = shards.get(folder / entry.name)
            if result is None and folder in dataset.paths:
                problems.append(f"{folder / entry.name}: the manifest lists it, but it is missing")
            elif result and result.sha256 != entry.sha256 and not (result.damage or result.mismatches):
                problems.append(f"{folder / entry.name}: its SHA-256 differs from the manifest's")
        if manifest.complete and folder in dataset.paths:
            listed = {folder / entry.name for entry in manifest.shards}
            problems += [
                f"{path}: the manifest does not list it"
                for path in shards
                if path.parent == folder and path not in listed
            ]
    return problems
