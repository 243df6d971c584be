"""The command line. Each command is a thin layer over the function of the same name."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import posegen
from posegen.conditions import ESTIMATOR_AXES, PUSH_AXES
from posegen.errors import PosegenError
from posegen.estimator import BACKBONE, MIN_CONFIDENCE, MIN_RANKED_CONFIDENCE
from posegen.exports import FORMATS
from posegen.formats.outputs import (
    EVALUATION_JSON,
    FOLDER,
    LABELS_CSV,
    PAGES,
    VERIFY_JSON,
    VERIFY_PAGE,
    check_outputs,
    descriptor_of,
    is_stream,
)
from posegen.runtime.garbage import collect_rarely
from posegen.validation.fault_list import FAULTS


class _FilePath(click.Path):
    """`Path` drops a final slash, so that results/ would be written as a file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).endswith("/"):
            self.fail(f"{value} names a folder. Give a file's name.", param, ctx)
        return super().convert(value, param, ctx)


_PATH = click.Path(path_type=Path)
_FILE = _FilePath(path_type=Path)
_SECTIONS = {
    "Make a dataset": ("build", "view", "export", "doctor"),
    "Check and mend labels": ("verify", "repair", "inject"),
    "Train and evaluate a pose estimator": ("train", "predict", "score", "axes"),
    "Evaluate a policy or tracker on the push task": ("push", "track", "record"),
}

_models = click.option("--models", type=_PATH, metavar="DIR", help="The BOP models folder, if not the dataset's own.")
_profile = click.option(
    "--profile",
    metavar="NAME|FILE",
    help="The tolerances: strict, synthetic, resampled, sensor, rgb or a TOML file.  "
    "[default: strict for posegen's data, else as the depth shows]",
)
_workers = click.option(
    "--workers", type=click.IntRange(1), help="The number of worker processes.  [default: all cores, memory permitting]"
)
_ray = click.option("--ray", metavar="ADDRESS", help="Work on a Ray cluster: auto, or its head's address.")
_mask = click.option(
    "--mask",
    type=click.Choice(["segmentation", "colour"]),
    default="segmentation",
    show_default=True,
    help="What a tracker takes the object's pixels from.",
)
_device = click.option(
    "--device", metavar="NAME", help="The PyTorch device.  [default: cuda if there is one, else cpu]"
)
_sensor_depth = click.option(
    "--sensor-depth", is_flag=True, help="Use the stereo camera's depth that `build --depth-sensor` has stored."
)
_visibility = click.option(
    "--min-visibility",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    metavar="SHARE",
    help="Score only the instances of which this share is visible.",
)
_json = click.option("--json", "json_file", type=_FILE, metavar="FILE", help="Write the report as JSON.")
_html = click.option("--html", type=_FILE, metavar="FILE", help="Write the report as a page with plots.")
_SCENE_OPTIONS = [
    click.option(
        "--objects",
        metavar="LIST",
        help="The objects to label, with commas: built-ins (puck, block, bracket, nut, cone), mesh files or folders.",
    ),
    click.option(
        "--scene",
        metavar="NAME|FILE",
        help="The kind of scene: tabletop, floating, bin, heap, sequence, push, a TOML or MJCF file, or FILE.py:NAME.  "
        "[default: tabletop]",
    ),
    click.option(
        "--container", metavar="MESH", help="With --scene bin: an open bin, tote, tray or bowl to pile parts in."
    ),
    click.option("--copies", metavar="A:B", help="The number of copies of each object in a scene.  [default: 1]"),
    click.option("--size", metavar="WxH", help="The size of the images in pixels.  [default: 640x480]"),
    click.option("--units", metavar="m|cm|mm|in", help="The unit of mesh files that do not state theirs."),
    click.option(
        "--camera",
        metavar="FILE",
        help="A camera's or a rig's calibration, from OpenCV, ROS, Kalibr, COLMAP, Open3D, RealSense or BOP.",
    ),
    click.option("--rectify", is_flag=True, default=None, help="Render the calibration's pinhole, without distortion."),
    click.option("--mono", is_flag=True, default=None, help="Store grey pictures."),
    click.option("--renderer", metavar="raster|traced", help="What draws colour.  [default: raster]"),
    click.option("--quality", metavar="draft|normal|high|reference", help="The path tracer's.  [default: normal]"),
    click.option("--antialias/--no-antialias", default=None, help="Smooth rasterised edges.  [default: on]"),
    click.option("--samples", type=int, help="The rasteriser's samples for each pixel.  [default: 1]"),
    click.option(
        "--material",
        metavar="LIST",
        help="The objects' material, or several to draw from: steel, aluminium, brass, zinc, anodised, painted, "
        "plastic, black-plastic, white-plastic, rubber, clear-plastic or glass.",
    ),
    click.option(
        "--depth-sensor", metavar="d415|d435|d405", help="Store a simulated RealSense's depth beside the exact depth."
    ),
    click.option("--textures", metavar="DIR", help="Photographs or PBR sets for the floor, walls and distractors."),
    click.option("--hdri", metavar="DIR", help="Panoramas, .hdr or .exr, to light the scenes and stand behind them."),
    click.option("--distractors", metavar="DIR", help="A folder of your own meshes, to use as unlabelled clutter."),
]


def _selection(split: str, sensor: str) -> Callable[[Any], Any]:
    """The options --split and --sensor, with the words for this command's defaults."""
    split_option = click.option(
        "--split",
        metavar="LIST",
        help=f"The splits to use, such as train_pbr or test, with commas, or all.  [default: {split}]",
    )
    sensor_option = click.option(
        "--sensor", metavar="NAME", help=f"The camera to use, of a rig or of multi-sensor scenes.  [default: {sensor}]"
    )
    return lambda command: split_option(sensor_option(command))


def _scene_options(command: Any) -> Any:
    for option in reversed(_SCENE_OPTIONS):
        command = option(command)
    return command


def _summarise(summary: object, *outputs: Path | None) -> None:
    """Print a command's summary: to standard error if one of its outputs takes standard output."""
    click.echo(summary, err=any(descriptor_of(path) == 1 for path in outputs if path))


def _name_reports(*outputs: Path | None) -> None:
    """Say which files were written, on standard error, so that the summary alone can be piped."""
    if files := [str(path) for path in outputs if path and not is_stream(path)]:
        click.echo(f"Wrote {' and '.join(files)}.", err=True)


def _evaluate(run: Callable[[], "posegen.Evaluation"], json_file: Path | None, html: Path | None) -> None:
    """Check the paths of an evaluation's reports, run it, and write them."""
    check_outputs((json_file, EVALUATION_JSON), (html, PAGES["evaluation"]))
    evaluation = run()
    _summarise(evaluation, json_file, html)
    if json_file:
        evaluation.write_json(json_file)
    if html:
        evaluation.write_html(html)
    _name_reports(json_file, html)
    sys.exit(0 if evaluation.ok else 1)


class _InjectCommand(click.Command):
    """Lists the faults below its options."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = []
        for name, fault in FAULTS.items():
            variants = f" Variants: {', '.join(fault.variants)}." if len(fault.variants) > 1 else ""
            rows.append((name, fault.meaning + variants))
        with formatter.section("Faults, each with its default variant first"):
            formatter.write_dl(rows)


class _Commands(click.Group):
    """Lists the commands by job, and turns errors into messages and exit statuses."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in _SECTIONS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(limit=200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PosegenError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise
        except OSError as error:
            click.echo(f"error: {error.filename or 'a file'}: {error.strerror or error}", err=True)
            ctx.exit(2)
        except ImportError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)
        except MemoryError:
            click.echo("error: out of memory. Try fewer --workers, or smaller images or meshes.", err=True)
            ctx.exit(2)
        except KeyboardInterrupt as stop:
            click.echo(" ".join(["interrupted.", *getattr(stop, "__notes__", [])]), err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(posegen.__version__, prog_name="posegen")
def cli() -> None:
    """Synthetic 6D pose datasets whose every label is checked against its pixels.

    Exit status: 0 fine; 1 data rejected or damaged; 2 wrong call or unusable input.
    """


@cli.command()
@click.argument("recipe", required=False, type=_PATH)
@_scene_options
@click.option("--n", type=int, help="The number of frames.  [default: 1000]")
@click.option(
    "--out", metavar="DIR", help="The dataset's folder, or s3://BUCKET/PREFIX.  [default: datasets/<objects>]"
)
@click.option("--seed", type=int, help="The random seed, which with the recipe fixes every frame.  [default: 0]")
@click.option("--axis", metavar="NAME=VALUE", help="Change one factor, such as tilt=2, and keep all else the same.")
@click.option("--empty", type=float, metavar="SHARE", help="The share of scenes without any object.  [default: 0]")
@click.option(
    "--preview", is_flag=True, help="Build nothing: write a contact sheet of the first scenes, <out>-preview.png."
)
@click.option("--shard-size", type=int, help="The number of frames in a shard.  [default: 250]")
@_workers
@click.option("--devices", metavar="LIST", help="The EGL devices to draw on, such as 0,1.  [default: all GPUs]")
@_ray
@click.option("--part", metavar="I/N", help="Build every Nth shard, as job I of an array. I counts from 0 or from 1.")
@click.option("--finish", is_flag=True, help="Build nothing: check that all parts are there, and write the manifest.")
def build(recipe: Path | None, preview: bool, **flags: Any) -> None:
    """Render a dataset, and check every label before it is written.

    Flags override the RECIPE, a TOML file. Run it again to finish an interrupted build, or with a larger --n to
    extend one.
    """
    if not preview:
        click.echo(posegen.build(recipe, progress=True, **flags))
        return
    for name in ("ray", "part", "finish"):
        if flags.pop(name):
            raise click.UsageError(f"--preview builds no dataset. Give it without --{name}.")
    sheet = posegen.preview(recipe, progress=True, **flags)
    click.echo(f"Wrote {sheet}. Its frames passed validation, and no dataset was written.")
    click.echo("Each picture shows the poses of its most visible objects, though all are labelled.")


@cli.command()
@click.argument("paths", nargs=-1, required=True, type=_PATH)
@_profile
@_models
@_json
@click.option("--html", type=_FILE, metavar="FILE", help="Write a page that shows the worst frames.")
@click.option("--labels", type=_FILE, metavar="FILE", help="Write every label's offset as CSV, the worst first.")
@_workers
@_ray
def verify(paths: tuple[Path, ...], json_file: Path | None, **options: Any) -> None:
    """Check every label against its pixels, and name what is wrong.

    PATHS are shards, dataset folders, or the root, a split or a scene of a BOP dataset.
    """
    check_outputs((json_file, VERIFY_JSON), (options["html"], VERIFY_PAGE), (options["labels"], LABELS_CSV))
    report = posegen.verify(paths, progress=True, **options)
    _summarise(report, json_file, options["html"], options["labels"])
    if json_file:
        report.write_json(json_file)
    _name_reports(json_file, options["labels"], options["html"])
    sys.exit(report.exit_status)


@cli.command(cls=_InjectCommand)
@click.argument("fault")
@click.argument("source", metavar="IN", type=_PATH)
@click.argument("out", type=_PATH)
@_models
@click.option("--strength", type=float, default=1.0, show_default=True, help="Scale the size of the fault.")
@click.option("--frames", type=click.IntRange(1), help="Damage only this many frames.  [default: all]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed.")
@_workers
def inject(fault: str, source: Path, out: Path, **options: Any) -> None:
    """Write a copy of a dataset with one known fault in it.

    FAULT is a name from the list below, such as camera-axes, or NAME:VARIANT.
    """
    click.echo(f"Wrote {posegen.inject(fault, source, out, progress=True, **options)} with the fault {fault}.")


@cli.command()
@click.argument("source", metavar="IN", type=_PATH)
@click.argument("out", type=_PATH)
@_profile
@_models
@click.option(
    "--assume",
    multiple=True,
    metavar="TEXT",
    help="Where two explanations fit, the one to apply, as the refusal names it.",
)
@click.option("--refine", is_flag=True, help="Give each label the pose that fits its images, where the fit is firm.")
@_workers
def repair(source: Path, out: Path, **options: Any) -> None:
    """Write a copy of a dataset with its faults undone, if it then verifies."""
    click.echo(posegen.repair(source, out, progress=True, **options))


@cli.command()
@click.argument("source", metavar="IN", type=_PATH)
@click.option(
    "--out", type=_FILE, metavar="FILE", help="The page. The contact sheet goes beside it.  [default: <IN>-view.html]"
)
@_selection("all", "all")
@_models
@click.option(
    "--frames", type=click.IntRange(1, 200), default=24, show_default=True, help="The number of frames shown."
)
@click.option("--serve", is_flag=True, help="Write nothing, and serve every frame on 127.0.0.1 until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="The port for --serve.  [default: a free one]")
def view(source: Path, out: Path | None, frames: int, serve: bool, port: int | None, **options: Any) -> None:
    """Write a page of frames and charts with a PNG contact sheet, or serve every frame."""
    from posegen.exports import viewer
    from posegen.pages.sheet import sheet_path

    if serve:
        if out or click.get_current_context().get_parameter_source("frames") != click.core.ParameterSource.DEFAULT:
            raise click.UsageError("--serve shows every frame and writes no file. Drop --out and --frames.")
        message = "Serving at {} until Ctrl-C."
        viewer.serve(
            source, port=port or 0, progress=True, on_ready=lambda url: click.echo(message.format(url)), **options
        )
        return
    if port is not None:
        raise click.UsageError("--port needs --serve.")
    page = posegen.view(source, out, frames=frames, progress=True, **options)
    if sheet := sheet_path(page):
        click.echo(f"Wrote {page} and {sheet}.")


@cli.command(epilog=f"FORMAT: {', '.join(FORMATS)}.")
@click.argument("format_", metavar="FORMAT")
@click.argument("source", metavar="IN...", nargs=-1, required=True, type=_PATH)
@click.argument("out", type=_PATH)
@click.option(
    "--val", type=float, metavar="SHARE", help="The share of scenes for validation.  [default: 0.1 for YOLO, else 0]"
)
@_selection("all, kept apart", "BOP's, or the first")
@click.option(
    "--min-visibility",
    type=float,
    metavar="SHARE",
    help="Leave out instances that show less.  [default: 0.1 for COCO and YOLO, else 0]",
)
@click.option("--objects", metavar="LIST", help="The names or ids of the objects to keep, with commas.  [default: all]")
@click.option("--skip-off", is_flag=True, help="Leave out the labels that verifying finds to be off.")
@click.option("--xyz", is_flag=True, help="Add maps of object coordinates to a bop export.")
@click.option(
    "--keypoints",
    metavar="KIND",
    help="Those of yolo-pose: surface, folded for a small model, or box for its corners.  [default: surface]",
)
@click.option("--depth-noise", is_flag=True, help="Add a real sensor's noise to the exported depth.")
@_sensor_depth
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed of the split and the noise."
)
@_profile
@_models
@_workers
def export(format_: str, source: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Verify a dataset, and convert it to BOP, COCO, YOLO or another format.

    Several builds of the same objects are merged into one export.
    """
    click.echo(posegen.export(format_, source, out, progress=True, **options))


@cli.command()
@click.argument("paths", metavar="IN...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--tracker", multiple=True, metavar="NAME", help="A tracker to run: centroid, fit or calibrated.  [default: all]"
)
@_mask
@_selection("test, else val", "all")
@_models
@_json
@_html
@_workers
def track(paths: tuple[Path, ...], json_file: Path | None, html: Path | None, **options: Any) -> None:
    """Report the error of depth trackers on datasets, axis by axis."""
    _evaluate(lambda: posegen.track(paths, progress=True, **options), json_file, html)


@cli.command()
@click.option("--policy", metavar="MODULE:FACTORY", help="Your own policy.  [default: the scripted policy]")
@click.option(
    "--tracker",
    multiple=True,
    metavar="NAME",
    help="What finds the puck: centroid, fit, calibrated or privileged.  [default: centroid]",
)
@_mask
@click.option(
    "--axis",
    multiple=True,
    metavar="NAME[=VALUE,...]",
    help=f"A factor to change: {', '.join(PUSH_AXES)}, or nominal.  [default: all]",
)
@click.option(
    "--sweep", multiple=True, metavar="AXIS", help="Widen this axis until success is under half the nominal rate."
)
@click.option("--reference", is_flag=True, help="Run the rows of the published table.")
@click.option("--episodes", type=int, default=50, show_default=True, help="The number of episodes in each row.")
@click.option("--seed", type=int, help="The first episode's seed. The others count on.  [default: the published seeds]")
@click.option("--check", is_flag=True, help="Only test the inputs for leaks, and the environment.")
@click.option("--leak", multiple=True, metavar="INPUT", help="Add a deliberate leak to the check, to see it caught.")
@_json
@_html
@_workers
def push(check: bool, leak: tuple[str, ...], json_file: Path | None, html: Path | None, **options: Any) -> None:
    """Measure a policy's success at pushing a puck, one factor at a time.

    --tracker, --axis, --sweep and --leak can be repeated. The exit status is 1 if an input leaks.
    """
    if not (check or leak):
        _evaluate(lambda: posegen.push(progress=True, **options), json_file, html)
    if json_file or html or options["axis"] or options["sweep"] or len(options["tracker"]) > 1:
        raise click.UsageError("--check takes only --policy, one --tracker, --mask and --leak.")
    tracker = next(iter(options["tracker"]), "centroid")
    checks = posegen.check_push(policy=options["policy"], tracker=tracker, mask=options["mask"], leak=leak)
    click.echo(checks)
    sys.exit(0 if checks.ok else 1)


@cli.command()
@click.argument("out", type=_PATH)
@click.option(
    "--episodes", type=click.IntRange(1), default=50, show_default=True, help="The number of episodes to write."
)
@click.option("--seed", type=click.IntRange(0), default=1_000_000, show_default=True, help="The first episode's seed.")
@click.option(
    "--tracker", default="centroid", show_default=True, metavar="NAME", help="The tracker that finds the puck."
)
def record(out: Path, **options: Any) -> None:
    """Write the scripted policy's successful pushes as a LeRobotDataset."""
    click.echo(f"Wrote {posegen.record(out, progress=True, **options)}.")


@cli.command()
@click.argument("paths", metavar="IN...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--out", required=True, type=_FILE, metavar="FILE", help="The checkpoint. If it exists, training goes on."
)
@click.option("--minutes", type=float, help="Total training time, earlier runs included.  [default: 15]")
@click.option("--steps", type=int, help="Total optimiser steps. The first budget to be reached ends the training.")
@click.option("--depth", is_flag=True, help="Use depth beside colour.")
@_sensor_depth
@click.option("--detector/--no-detector", default=True, help="Also learn to find the objects.  [default: it does]")
@click.option(
    "--backbone",
    metavar="NAME|FILE|none",
    default=BACKBONE,
    show_default=True,
    help="The pretrained ResNet: its name on the Hugging Face hub, or a safetensors file.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed.")
@_selection("the training splits", "all")
@_models
@_device
def train(paths: tuple[Path, ...], **options: Any) -> None:
    """Learn to find objects and their poses, from a dataset or fresh frames.

    IN is shards or a BOP dataset, or a recipe (a .toml file) to stream fresh frames from.
    """
    click.echo(posegen.train(paths, progress=True, **options))


@cli.command()
@click.argument("checkpoint", metavar="FILE", type=_PATH)
@click.argument("paths", metavar="IN...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--camera", type=_PATH, metavar="FILE", help="The calibration of the photographs or videos, as for build."
)
@click.option("--rectify", is_flag=True, help="They are already undistorted: take the calibration's pinhole.")
@click.option(
    "--depth", type=_PATH, metavar="FILE|FOLDER", help="Depth that is aligned to the pictures, paired by name."
)
@click.option(
    "--depth-scale", type=float, metavar="MM", help="The millimetres in a unit of it.  [default: 1, or 1000 for floats]"
)
@click.option("--detect", is_flag=True, help="Find the objects of a dataset too, and read none of its labels.")
@click.option(
    "--detections",
    type=_PATH,
    metavar="FILE",
    help="Take the boxes from BOP's detections.  [default for a dataset: its true visible boxes]",
)
@click.option(
    "--min-confidence",
    type=float,
    metavar="0..1",
    help="Leave out what is less certain.  "
    f"[default: {MIN_CONFIDENCE}; {MIN_RANKED_CONFIDENCE} in datasets; 0 where boxes are given]",
)
@click.option(
    "--out", type=_FILE, metavar="FILE", help="The poses: .json, or else BOP's CSV.  [default: print a table]"
)
@click.option("--overlay", type=_PATH, metavar="FILE|FOLDER", help="Draw the poses: a picture, a video or a folder.")
@click.option("--save-detections", type=_FILE, metavar="FILE", help="Write the boxes found, as BOP's detections.")
@click.option("--dataset-depth", is_flag=True, help="Use a dataset's own depth, also if it was trained without.")
@_sensor_depth
@_selection("test, else val", "BOP's, or the first")
@_models
@_device
@_workers
def predict(depth: Path | None, dataset_depth: bool, **options: Any) -> None:
    """Find objects and their poses in photographs, videos or a dataset.

    FILE is a checkpoint. IN is photographs, folders of them and videos, which need --camera, or else datasets. The exit
    status is 1 if some files were skipped.
    """
    summary = posegen.predict(depth=depth or dataset_depth, progress=True, **options)
    _summarise(summary, options["out"], options["save_detections"])
    sys.exit(1 if summary.skipped else 0)


@cli.command()
@click.argument("paths", metavar="IN...", nargs=-1, type=_PATH)
@click.argument("results", metavar="RESULTS", type=_PATH)
@click.option("--detections", type=_FILE, metavar="FILE", help="BOP's detections, to score beside a CSV of poses.")
@click.option(
    "--targets", type=_FILE, metavar="FILE", help="BOP's list of targets.  [default: the split's own, or all]"
)
@click.option("--excerpt", is_flag=True, help="Score only the targets that the dataset holds, if it lacks some.")
@_selection("that of the results, else test", "that of the results, else BOP's")
@_visibility
@_models
@_json
@_html
@_workers
def score(json_file: Path | None, html: Path | None, **options: Any) -> None:
    """Compute BOP's recalls and AP of poses (.csv) or detections (.json)."""
    if not options["paths"]:  # A lone argument is the dataset.
        options |= {"paths": [options["results"]], "results": None}
    _evaluate(lambda: posegen.score(progress=True, **options), json_file, html)


@cli.command()
@click.argument("source", metavar="[DATASET|RECIPE]", required=False, type=_PATH)
@click.option("--checkpoint", type=_FILE, metavar="FILE", help="The estimator to run.")
@click.option(
    "--results",
    type=_PATH,
    metavar="DIR",
    help="Your own results files, named like the sets, in place of a checkpoint.",
)
@click.option("--out", type=_PATH, metavar="DIR", help="A folder in which to keep and reuse the test sets.")
@click.option(
    "--axis", multiple=True, metavar="NAME[=VALUE,...]", help=f"A factor to change: {', '.join(ESTIMATOR_AXES)}."
)
@click.option("--true-boxes", is_flag=True, help="Give the checkpoint the true boxes, even if it can find the objects.")
@click.option("--n", type=int, default=200, show_default=True, help="The number of frames in each set.")
@click.option("--seed", type=int, help="The random seed of the sets.  [default: one that the training did not use]")
@_scene_options
@_visibility
@_device
@_json
@_html
@_workers
def axes(json_file: Path | None, html: Path | None, **options: Any) -> None:
    """Report an estimator's error on test sets that each change one factor."""
    check_outputs((options["out"], FOLDER), (json_file, EVALUATION_JSON), (html, PAGES["evaluation"]))
    _evaluate(lambda: posegen.axes(progress=True, **options), json_file, html)


@cli.command()
def doctor() -> None:
    """Probe each GL device, and render and verify one frame."""
    click.echo(posegen.doctor())


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are tiny; its threads only slow the start.
    collect_rarely()
    logging.basicConfig(format="warning: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    cli(prog_name="posegen")
