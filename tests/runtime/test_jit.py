import hashlib
import inspect

import pytest

from posegen.generation.rendering import antialiasing, mipmaps, room_colour, tone
from posegen.runtime import tiles


@pytest.mark.parametrize(("caller", "inlined"), [(room_colour, [mipmaps, tiles, tone]), (antialiasing, [tiles])])
def test_an_edit_to_inlined_code_changes_its_callers_file_and_so_renews_the_cache(caller, inlined):
    digest = hashlib.sha256("".join(map(inspect.getsource, inlined)).encode()).hexdigest()[:8]
    comment = f"# The digest of what is inlined from other files, for numba's cache: {digest}"
    assert comment in inspect.getsource(caller).splitlines(), f"Put this line in {caller.__file__}:\n{comment}"
