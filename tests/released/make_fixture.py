"""Writes the fixture of the installed release: `python make_fixture.py CHECKOUT` with that release's own Python.

It holds a small dataset, the checkpoint of an unfinished training, what its network makes of a fixed input, and
the examples of the release's manual.
"""

import itertools
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors
import safetensors.numpy
import torch

import posegen
from posegen.estimator.checkpoint import Checkpoint
from posegen.estimator.crops import SIDE
from posegen.estimator.muon import Optimiser

RECIPE = {"objects": "puck,block", "size": "96x72", "shard_size": 3, "seed": 5, "views": {"apparent_size": 0.5}}
PERIOD = 251


def make_compressible(checkpoint):
    """Repeat the first values of each large tensor. Its 15 MB then pack into a few kB, with the same layout."""
    with safetensors.safe_open(checkpoint, "np") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load_file(checkpoint)
    for name, tensor in tensors.items():
        if name.startswith(("network.", "moments.")):
            tensors[name] = np.resize(tensor.ravel()[:PERIOD], tensor.shape)
    safetensors.numpy.save_file(tensors, checkpoint, metadata)


def main(checkout):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        posegen.build(**RECIPE, n=5, out=folder / "dataset", workers=1)
        train_and_interrupt(folder)
        make_compressible(folder / "model.safetensors")
        np.save(folder / "output.npy", network_output(folder / "model.safetensors"))
        (folder / "docs").mkdir()
        for page in [checkout / "README.md", *checkout.glob("docs/*.md")]:
            blocks = re.findall(r"```(?:python|sh|toml)\n.*?```\n", page.read_text(), re.DOTALL)
            (folder / "docs" / page.name).write_text("".join(blocks))
        shutil.make_archive(Path(__file__).with_name(posegen.__version__), "xztar", folder)


def train_and_interrupt(folder):
    """Only an unfinished training keeps the optimiser's moments, so Ctrl-C comes during the third step."""
    step = Optimiser.step
    calls = itertools.count(1)

    def interrupted(self, rate):
        if next(calls) == 3:
            raise KeyboardInterrupt
        step(self, rate)

    with mock.patch.object(Optimiser, "step", interrupted), suppress(KeyboardInterrupt):
        posegen.train(folder / "dataset", out=folder / "model.safetensors", steps=4, backbone="none", depth=True)


def network_output(checkpoint):
    """What the network makes of a fixed input, at some of its cells."""
    random = np.random.default_rng(0).random
    rgb = torch.tensor(random((1, 3, SIDE, SIDE), np.float32))
    depth = torch.tensor(random((1, SIDE // 2, SIDE // 2), np.float32))
    network = Checkpoint.read(checkpoint).network.eval()
    with torch.no_grad():
        return network(rgb, torch.tensor([[0.2, 0.1, 0.7, 0.9]]), depth, torch.tensor([1]))[0, :, ::50].numpy()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
