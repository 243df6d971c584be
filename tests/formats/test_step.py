import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

import posegen
from posegen.formats.meshes.files import read_mesh
from posegen.generation.objects.prepare import prepare
from posegen.generation.objects.sources import find_sources
from posegen.recipe.loading import load_recipe

FLANGE = Path(__file__).with_name("flange.step")  # 60 x 60 x 22 mm, on z = 0
INCHES = """#770 = (CONVERSION_BASED_UNIT('INCH',#800) LENGTH_UNIT() NAMED_UNIT(#801));
#800 = LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#802);
#801 = DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);
#802 = (LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.));"""
RED = """#810 = MECHANICAL_DESIGN_GEOMETRIC_PRESENTATION_REPRESENTATION('',(#811),#769);
#811 = STYLED_ITEM('',(#812),#15); #812 = PRESENTATION_STYLE_ASSIGNMENT((#813));
#813 = SURFACE_STYLE_USAGE(.BOTH.,#814); #814 = SURFACE_SIDE_STYLE('',(#815)); #815 = SURFACE_STYLE_FILL_AREA(#816);
#816 = FILL_AREA_STYLE('',(#817)); #817 = FILL_AREA_STYLE_COLOUR('',#818); #818 = COLOUR_RGB('',0.8,0.4,0.2);
"""
ASSEMBLY = """#900 = PRODUCT('pair','pair','',(#8)); #901 = PRODUCT_DEFINITION_FORMATION('','',#900);
#902 = PRODUCT_DEFINITION('design','',#901,#9); #903 = PRODUCT_DEFINITION_SHAPE('','',#902);
#904 = SHAPE_REPRESENTATION('',(#11,#911,#921),#769); #905 = SHAPE_DEFINITION_REPRESENTATION(#903,#904);
"""
INSTANCE = """#N0 = CARTESIAN_POINT('',({x}.,0.,0.)); #N1 = AXIS2_PLACEMENT_3D('',#N0,#N2,#14);
#N2 = DIRECTION('',(0.,0.,{up}.)); #N3 = NEXT_ASSEMBLY_USAGE_OCCURRENCE('{x}','','',#902,#5,$);
#N4 = PRODUCT_DEFINITION_SHAPE('','',#N3); #N5 = ITEM_DEFINED_TRANSFORMATION('','',#11,#N1);
#N6 = (REPRESENTATION_RELATIONSHIP('','',#10,#904) REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION(#N5)
SHAPE_REPRESENTATION_RELATIONSHIP()); #N7 = CONTEXT_DEPENDENT_SHAPE_REPRESENTATION(#N6,#N4);
"""


def edited(folder, pattern, replacement):
    path = folder / "part.STP"
    path.write_text(re.sub(pattern, replacement, FLANGE.read_text()), encoding="utf-8-sig", newline="\r\n")
    return path


def test_a_file_in_inches_keeps_its_unit(tmp_path, caplog):
    (source,) = find_sources(load_recipe(objects=[edited(tmp_path, "#770 = .*", INCHES)], units="mm"))
    obj = prepare(source, tmp_path)
    assert np.ptp(obj.mesh.bounds, axis=0) == pytest.approx(np.array([60, 60, 22]) * 0.0254, rel=2e-3)
    assert 500 < len(obj.mesh.faces) < 3000
    assert not obj.warnings and not caplog.text


def test_an_assembly_of_coloured_instances(tmp_path):
    instances = INSTANCE.replace("#N", "#91").format(x=0, up=1) + INSTANCE.replace("#N", "#92").format(x=100, up=-1)
    mesh = read_mesh(edited(tmp_path, "(?=#774 = )", RED + ASSEMBLY + instances)).mesh
    assert mesh.bounds == pytest.approx(np.array([[-0.03, -0.03, -0.022], [0.13, 0.03, 0.022]]), abs=1e-4)
    assert np.abs(mesh.colours - np.array([204, 102, 51])).max() <= 2
    assert (np.einsum("fcj,fj->fc", mesh.corner_normals, mesh.area_vectors()) > 0).all()


@pytest.mark.parametrize(
    ("pattern", "words"),
    [(r"(?s)#300 = .*", "truncated"), ("#105 = .*", "faces of its solids are missing"), ("HEADER;", "damaged")],
)
def test_damage_is_refused_quietly(pattern, words, tmp_path, capfd):
    with pytest.raises(posegen.InputError, match=rf"part\.STP.*{words}"):
        read_mesh(edited(tmp_path, pattern, ""))
    assert capfd.readouterr() == ("", "")


def test_an_assembly_is_not_read_without_its_other_files(tmp_path):
    reference = "#9001=DOCUMENT_FILE('bolt.STP','','',$,'',$);#9002=NEXT_ASSEMBLY_USAGE_OCCURRENCE('','','',$,$,$);"
    with pytest.raises(posegen.InputError, match=r"other files, such as 'bolt\.STP'"):
        read_mesh(edited(tmp_path, "DATA;", f"DATA;{reference}"))


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(posegen.InputError, match=r"pip install '\.\[cad\]'"):
        read_mesh(FLANGE)
