"""Lists the images in a user's folder."""

from pathlib import Path


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files in and below a folder that have one of these suffixes, in any case. Hidden files are left out."""
    paths = sorted(folder.rglob("*"))
    return [path for path in paths if path.suffix.lower() in suffixes and path.name[0] != "." and not path.is_dir()]
