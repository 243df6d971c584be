"""The layouts other than BOP's, and the kinds of file that only they have."""

import io
import shutil

import layout_samples
import numpy as np
import scipy.io

import posegen
from fuzz import mutate
from fuzz.datasets import consume, damage_file
from posegen.formats.exr import decode_exr
from posegen.formats.matfiles import read_arrays
from posegen.formats.yamlfiles import from_yaml


class Layout:
    def __init__(self, folder):
        scene = {"size": "64x48", "views": {"per_scene": 2, "apparent_size": 0.5}, "placement": {"distractors": 1}}
        built = posegen.build(objects="bracket", n=3, workers=1, out=folder / "built", **scene).path
        self.seed = self.write(built, folder / "seed")

    def write(self, built, out):
        return type(self).writer(list(posegen.load(built)), out)

    def run(self, rng, folder):
        damage_file(rng, data := shutil.copytree(self.seed, folder / "in/data"))
        verdict = consume(rng, data, folder, {}, metres=0)
        assert verdict != "verified", "these layouts lack what that verdict needs"
        return verdict


class Linemod(Layout):
    writer = layout_samples.linemod


class YcbVideo(Layout):
    writer = layout_samples.ycb_video


class Nvisii(Layout):
    writer = layout_samples.nvisii


class Ndds(Layout):
    writer = layout_samples.ndds


class FoundationPose(Layout):
    writer = layout_samples.foundationpose


class DopeExport(Layout):
    def write(self, built, out):
        return posegen.export("dope", built, out, workers=1).path


class LayoutFiles:
    """EXR, MATLAB and YAML files. Their decoders raise nothing but `ValueError`."""

    def __init__(self, folder):
        image = np.arange(20 * 7.0).reshape(20, 7)
        self.seeds = [(decode_exr, layout_samples.exr(image, compression)) for compression in (0, 2, 3)]
        for compressed in (False, True):
            scipy.io.savemat(
                out := io.BytesIO(), {"a": image[:3], "c": "text", "b": np.uint8(3)}, do_compression=compressed
            )
            self.seeds.append((lambda data: read_arrays(data, ("a", "b")), bytes(116) + out.getvalue()[116:]))
        self.seeds.append(
            (from_yaml, b"0:\n- {R: &a [1, 2.5e-3, .nan], id: '7'}\n1:\n- R: *a\n  t: !!python/tuple [1]\n")
        )

    def run(self, rng, folder):
        decode, data = rng.choice(self.seeds)
        damage = rng.choice([mutate.raw, mutate.words]) if decode is from_yaml else mutate.raw
        try:
            decode(damage(rng, data))
        except ValueError:
            return "refused"
        return "read"
