"""Reports damage: to archives, members, checksums and the manifest."""

from collections.abc import Sequence

from posegen.data.dataset import Dataset
from posegen.data.manifest import read_manifest
from posegen.errors import CorruptData
from posegen.validation.checking.findings import CORRUPT, MAX_LISTED
from posegen.validation.report import Fault
from posegen.validation.scanning.scan import PartResult

_FIX = "Copy the data again from its source, or rebuild it."


def damaged_frames(result: PartResult) -> dict[str, str]:
    """Why each damaged frame of a part is so, by key."""
    found = {name.partition(".")[0]: f"{name} {how}" for name, how in result.mismatches.items() if "." in name}
    for frame in result.tally.failed.values():
        if failure := frame.first_failure(CORRUPT):
            found[frame.key] = f"frame {frame.key}, {failure.size}"
    return found


def find_damage(dataset: Dataset, results: Sequence[PartResult], notes: list[str]) -> Fault | None:
    """Describe all damage as one `corrupt` fault. An unfinished build is no damage, and adds to `notes`."""
    problems: list[str] = []
    keys: list[str] = []
    for part, result in zip(dataset.parts, results, strict=True):
        frames = damaged_frames(result)
        other_members = [f"{name} {how}" for name, how in result.mismatches.items() if "." not in name]
        for text in [*result.damage, *frames.values(), *other_members]:
            problems.append(f"{part.path}: {text}")
        for name in result.edited_models:
            problems.append(f"{part.models_folder}/{name} differs from the shards' copy or is lost")
        keys += frames
    problems = list(dict.fromkeys(problems + _manifest_problems(dataset, results, notes)))
    if not problems:
        return None
    message = ". ".join(problems[:3]) + "."
    if len(problems) > 3:
        message += f" And {len(problems) - 3:,} more."
    example = keys[0] if keys else problems[0].split(": ")[0]
    return Fault("corrupt", len(keys), example, message, _FIX, keys=keys[:MAX_LISTED])


def _manifest_problems(dataset: Dataset, results: Sequence[PartResult], notes: list[str]) -> list[str]:
    shards = {
        part.path: result for part, result in zip(dataset.parts, results, strict=True) if not part.layout.is_folder
    }
    folders = [path.parent for path in shards] + [path for path in dataset.paths if path.is_dir()]
    problems = []
    for folder in dict.fromkeys(folders):
        try:
            manifest = read_manifest(folder)
        except CorruptData as error:
            problems.append(str(error))
            continue
        if manifest is None:
            continue
        if not manifest.complete:
            notes.append(f"{folder} is unfinished: its build is running, or stopped early and can be run again.")
        whole_folder = folder in dataset.paths
        listed = set()
        for entry in manifest.shards:
            path = folder / entry.name
            listed.add(path)
            result = shards.get(path)
            if result is None and whole_folder:
                problems.append(f"{path}: the manifest lists it, but it is missing")
            elif result and result.sha256 != entry.sha256 and not (result.damage or result.mismatches):
                problems.append(f"{path}: its SHA-256 differs from the manifest's")
        if manifest.complete and whole_folder:
            unlisted = [path for path in shards if path.parent == folder and path not in listed]
            problems += [f"{path}: the manifest does not list it" for path in unlisted]
    return problems
