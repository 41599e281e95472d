"""The registry against ONNX's own list of operators, and docs/operators.md against the registry."""

import runpy
from pathlib import Path

import onnx
import pytest
from onnx.defs import OpSchema

from pyonnx.backends.cpu.lowering import LOWERINGS, switch_names
from pyonnx.backends.cpu.passes import PASSES
from pyonnx.ops import OPERATORS
from pyonnx.ops.core.registry import NEWEST_OPSETS
from pyonnx.passes.pipeline import pass_names

OLDEST_OPSET = 7
ANY = object, False
FITTING_TYPES = {
    name + "S" * is_list: [(kind, is_list) for kind in kinds]
    for name, kinds in {"INT": (int, float), "FLOAT": (float,), "STRING": (str,)}.items()
    for is_list in (False, True)
}
NOT_IN_THE_REGISTRY = {
    "Constant": "the reader turns it into a weight",
    "ai.onnx.preview.training.Gradient": "pyonnx doesn't differentiate graphs",
}
INDISPENSABLE = {  # Optional by their schemas, but without them the operator means nothing.
    "CategoryMapper": ("cats_int64s", "cats_strings"),
    "FeatureVectorizer": ("inputdimensions",),
    "LinearRegressor": ("coefficients",),
    "SVMClassifier": ("coefficients", "rho"),
    "SVMRegressor": ("coefficients", "rho"),
}


def definitions():
    """Each version that an operator has had since `OLDEST_OPSET`, by the operator's name."""
    found = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        name = f"{schema.domain}.{schema.name}".lstrip(".")
        opset = max(schema.since_version, 1 if schema.domain else OLDEST_OPSET)
        if opset <= NEWEST_OPSETS[schema.domain] and name not in NOT_IN_THE_REGISTRY:
            found.setdefault(name, {})[opset] = schema
    return found


DEFINITIONS = definitions()


def misfits(form, schema):
    if form.max_inputs is not None and form.max_inputs < schema.max_input:
        yield f"takes {form.max_inputs} of {schema.max_input} inputs"
    try:
        form.check_outputs(schema.max_output)
    except ValueError as error:
        yield str(error)
    for index, formal in enumerate(schema.inputs[: form.max_inputs]):
        is_optional = formal.option == OpSchema.FormalParameterOption.Optional
        if is_optional and index < form.min_inputs and form.requires_input(index):
            yield f"requires the input {formal.name}"
    for name, attribute in schema.attributes.items():
        is_required = attribute.required or name in INDISPENSABLE.get(schema.name, ())
        if name not in form.attributes:
            if name != "consumed_inputs" and not form.takes_any_attribute:
                yield f"lacks {name}"
        elif not is_required and name not in form.defaults:
            yield f"requires {name}"
        elif form.attribute_type(name) not in [ANY, *FITTING_TYPES.get(attribute.type.name, ())]:
            yield f"has the wrong type for {name}"
        elif attribute.default_value.type and not is_default(form.defaults[name], attribute):
            yield f"has the default {form.defaults[name]!r} for {name}"
    for name in form.attributes - form.defaults.keys() - schema.attributes.keys():
        yield f"requires {name}, which this version lacks"


def is_default(value, attribute):
    """None leaves the choice to the operator's body."""
    if value is None:
        return True
    given = onnx.helper.make_attribute(attribute.name, value, attr_type=int(attribute.type))
    return given == attribute.default_value


@pytest.mark.parametrize("name", sorted(DEFINITIONS))
def test_every_version_and_attribute_is_accepted(name):
    operator, versions = OPERATORS[name], DEFINITIONS[name]
    assert operator.since <= min(versions)
    assert not [
        f"opset {opset} {misfit}"
        for opset, schema in versions.items()
        for misfit in misfits(operator.expansion(opset) or operator.form, schema)
    ]


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[1] / "docs/generate_operators.py"))


def test_the_page_credits_only_passes_that_exist(script):
    known = {*pass_names(PASSES), *switch_names()}
    for op, (name, _) in script["REWRITTEN"].items():
        assert op in OPERATORS
        assert op not in LOWERINGS.whole()
        assert name in known


def test_the_page_of_operators_is_current(script):
    is_current = script["PAGE"].read_text() == script["render"]()
    assert is_current, "run `python -m docs.generate_operators`"
