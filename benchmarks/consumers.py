"""Times `stream`, `load`, `view` and each export beside `build`, with peak memory."""

import shutil
import tempfile
from pathlib import Path

import click
from measure import measure

from posegen.exports.export import FORMATS

STREAM = "import posegen\nfor frame in posegen.stream(objects='puck,block', n={n}): pass"
LOAD = """import posegen
for frame in posegen.load({path!r}):
    frame.rgb, frame.depth, frame.K, [(i.T_cam_obj, i.mask, i.mask_visib, i.visib_fract) for i in frame.instances]"""


@click.command(help=__doc__)
@click.option("--n", default=1000, help="Frames.")
@click.option("--data", type=Path, help="A dataset of that many frames to use. `build` and `stream` are then left out.")
def main(n: int, data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out, commands = Path(folder, "out"), dict[str, list[object]]()
        if data is None:
            data = Path(folder, "data")
            commands["build"] = ["-m", "posegen", "build", "--objects", "puck,block", "--n", n, "--out", data]
            commands["stream"] = ["-c", STREAM.format(n=n)]
        commands["load"] = ["-c", LOAD.format(path=str(data))]
        commands["view"] = ["-m", "posegen", "view", data, "--out", Path(folder, "view.html")]
        for name in (*FORMATS, "bop --xyz"):
            commands[f"export {name}"] = ["-m", "posegen", "export", *name.split(), data, out]
        click.echo("| | Frames/s | Peak MB a process |\n|---|---|---|")
        for name, command in commands.items():
            run = measure(*command)
            click.echo(f"| `{name}` | {n / run.seconds:.0f} | {run.peak_mb:.0f} |")
            shutil.rmtree(out, ignore_errors=True)


if __name__ == "__main__":
    main()
