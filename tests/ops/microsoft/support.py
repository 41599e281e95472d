"""Models of one com.microsoft node."""

from onnx import helper

from tests.support import assert_same, node_model, run, run_onnxruntime


def vendor_model(op_type, *inputs, opset=None, **attrs):
    """`opset` is the attribute of that name."""
    model, feeds = node_model(op_type, *inputs, domain="com.microsoft", **attrs)
    if opset is not None:
        model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    return model, feeds


def on_both(op_type, *inputs, **attrs):
    """The outputs of pyonnx, and those of onnxruntime."""
    case = vendor_model(op_type, *inputs, **attrs)
    return run(*case), run_onnxruntime(*case)


def assert_agrees(op_type, *inputs, **attrs):
    assert_same(*on_both(op_type, *inputs, **attrs))
