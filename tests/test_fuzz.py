from collections import Counter

import pytest
from fuzz.cases import READERS, outcome

CASES = {"shards": 60, "bop": 40, "masks": 1000, "meshes": 500, "results": 200, "recipes": 150}
CASES |= dict.fromkeys(("linemod", "ycb-video", "nvisii", "ndds", "dope", "foundationpose"), 25) | {
    "layout-files": 2000
}
CASES |= dict.fromkeys(("calibrations", "photographs", "depth", "labels", "detections", "keypoints", "mjcf"), 100)
CASES |= {"videos": 40, "panoramas": 20, "textures": 25, "painted-meshes": 60}
CASES |= {"recipe-extras": 12, "checkpoints": 10, "step": 2}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_read_rightly_or_refused(name, tmp_path):
    reader = READERS[name](tmp_path)
    outcomes = Counter(outcome(reader, number) for number in range(CASES[name]))
    assert len(outcomes) > 1
