"""The tools that look inside a model cope with every operator and type of the standard."""

from xml.etree import ElementTree

import pytest

from pyonnx.formats import read_model
from pyonnx.tools.diff import diff
from pyonnx.tools.drawing import diagram_of, to_svg
from pyonnx.tools.inspect import summarise
from tests.node_cases import node_cases


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:the model uses")
def test_inspect_diff_and_draw():
    for name, model, _ in node_cases("declared"):
        if "expanded" not in name:
            assert summarise(read_model(model), {}).faults == [], name
            assert diff(read_model(model), read_model(model)) == [], name
            picture = ElementTree.fromstring(to_svg(diagram_of(read_model(model), {})))
            assert len(picture.findall("{*}g")) >= len(model.graph.output), name
