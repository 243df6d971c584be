import io
import tarfile

import pytest

from posegen.data.shards import write_member


@pytest.mark.parametrize("name", ["000001_000002.rgb.jpg", "x" * 100, "x" * 101, "größe.json"])
@pytest.mark.parametrize("size", [0, 511, 70_000])
def test_a_member_has_the_bytes_that_tarfile_writes(name, size):
    ours = io.BytesIO()
    write_member(ours, name, bytes(size))
    entry = tarfile.TarInfo(name)
    entry.size = size
    assert ours.getvalue() == entry.tobuf() + bytes(size + -size % 512)
