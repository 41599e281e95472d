"""Elementwise operators as WGSL. Floats are `vec4f`; integers and booleans are `vec4i`."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyonnx.backends.gpu.tensors import ALL_DTYPES, BOOL, FLOAT16, FLOAT32, INTEGERS, require
from pyonnx.ir import DType, dtypes
from pyonnx.ops.core.numerics import finite_range
from pyonnx.ops.fused.layers import CLAMPS, Activation

_FLOAT_FUNCTIONS = {  # A name in braces is an attribute.
    "Abs": "abs({0})",
    "Add": "{0} + {1}",
    "Atan": "arctangent({0})",
    "Ceil": "ceil({0})",
    "Celu": "select({0}, {alpha} * expm1({0} / {alpha}), {0} < ZERO)",
    "Cos": "cosine({0})",
    "Div": "quotient({0}, {1})",
    "Elu": "elu({0}, {alpha})",
    "Erf": "erf({0})",
    "Exp": "exponential({0})",
    "Expm1": "expm1({0})",
    "Floor": "floor({0})",
    "Gelu": "gelu({0})",
    "HardSigmoid": "bounded({alpha} * {0} + {beta}, 0.0, 1.0)",
    "HardSwish": "hard_swish({0})",
    "LeakyRelu": "leaky({0}, vec4f({alpha}))",
    "Log": "logarithm({0})",
    "Log1p": "log1p({0})",
    "Max": "larger({0}, {1})",
    "Min": "smaller({0}, {1})",
    "Mish": "{0} * hyperbolic_tangent(softplus({0}))",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "PRelu": "leaky({0}, {1})",
    "Pow": "power({0}, vec4f({1}))",
    "Reciprocal": "quotient(ONE, {0})",
    "Relu": "relu({0})",
    "Round": "round({0})",
    "Selu": "{gamma} * elu({0}, {alpha})",
    "Sigmoid": "sigmoid({0})",
    "Sign": "select(sign({0}), {0}, is_nan({0}))",
    "Sin": "sine({0})",
    "Softplus": "softplus({0})",
    "Softsign": "{0} / (1.0 + abs({0}))",
    "Sqrt": "square_root({0})",
    "Sub": "{0} - {1}",
    "Sum": "{0} + {1}",
    "Swish": "{0} * sigmoid({alpha} * {0})",
    "Tan": "quotient(sine({0}), cosine({0}))",
    "Tanh": "hyperbolic_tangent({0})",
    "ThresholdedRelu": "select(ZERO, {0}, {0} > vec4f({alpha}))",
}
_INTEGER_FUNCTIONS = {  # With, if it can overflow, the same in floats.
    "Abs": ("abs({0})", "vec4f({0})"),
    "Add": ("{0} + {1}", "vec4f({0}) + vec4f({1})"),
    "BitwiseAnd": ("{0} & {1}", ""),
    "BitwiseOr": ("{0} | {1}", ""),
    "BitwiseXor": ("{0} ^ {1}", ""),
    "Div": ("{0} / divisor({1})", "vec4f({0})"),
    "Max": ("max({0}, {1})", ""),
    "Min": ("min({0}, {1})", ""),
    "Mod": ("floored_rest({0}, {1})", "vec4f({0})"),
    "Mul": ("{0} * {1}", "vec4f({0}) * vec4f({1})"),
    "Neg": ("-{0}", "vec4f({0})"),
    "Relu": ("max({0}, vec4i())", ""),
    "Sign": ("sign({0})", ""),
    "Sub": ("{0} - {1}", "vec4f({0}) - vec4f({1})"),
}
_INTEGER_FUNCTIONS["Sum"] = _INTEGER_FUNCTIONS["Add"]
_BOOLEAN_FUNCTIONS = {"And": "{0} & {1}", "Not": "1 - {0}", "Or": "{0} | {1}", "Xor": "{0} ^ {1}"}
_COMPARISONS = {
    "Equal": "==",
    "Greater": ">",
    "GreaterOrEqual": ">=",
    "Less": "<",
    "LessOrEqual": "<=",
}
_VARIADIC = ("Max", "Min", "Sum")
_EPILOGUES = {
    "gelu": _FLOAT_FUNCTIONS["Gelu"],
    "gelu_tanh": "gelu_tanh({0})",
    "hard_sigmoid": _FLOAT_FUNCTIONS["HardSigmoid"],
    "hard_swish": _FLOAT_FUNCTIONS["HardSwish"],
    "leaky_relu": _FLOAT_FUNCTIONS["LeakyRelu"],
    "relu": _FLOAT_FUNCTIONS["Relu"],
    "sigmoid": _FLOAT_FUNCTIONS["Sigmoid"],
    "swish": _FLOAT_FUNCTIONS["Swish"],
    "tanh": _FLOAT_FUNCTIONS["Tanh"],
    **dict.fromkeys(("clamp", "relu6"), "bounded({0}, {alpha}, {beta})"),
}
_I32 = np.iinfo(np.int32)

OPS = sorted(
    {*_FLOAT_FUNCTIONS, *_INTEGER_FUNCTIONS, *_BOOLEAN_FUNCTIONS, *_COMPARISONS}
    | {"Cast", "Clip", "IsInf", "IsNaN", "Where"}
)


class Term(NamedTuple):
    name: str
    dtype: DType


def epilogue(activation: Activation | None, x: str = "x") -> tuple[str, dict[str, float]]:
    """An expression in `x`, and the parameters that it reads."""
    if activation is None:
        return x, {}
    require(activation.name in _EPILOGUES)
    alpha, beta = CLAMPS.get(activation.name, activation[1:])
    text = _EPILOGUES[activation.name].format(x, alpha="p.alpha", beta="p.beta")
    return text, {"alpha": float(alpha), "beta": float(beta)}


class Formula:
    """WGSL statements, and the numbers that they read from `p`.

    An operator or a type that it has no expression for raises `Declined`.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.parameters: dict[str, Any] = {}
        self.may_fault = False

    def number(self, value: float) -> str:
        name = f"number{len(self.parameters)}"
        self.parameters[name] = value
        return f"p.{name}"

    def scalar(self, value: Any, dtype: DType) -> Term:
        if dtype.kind == "f":
            return self._let(f"vec4f({self.number(float(value))})", dtype)
        return self._let(f"vec4i({self.number(int(value))})", dtype)

    def of(self, op: str, *terms: Term, **attrs: Any) -> Term:
        """`apply`, for a kernel that spells out a formula."""
        return self.apply(op, terms, attrs)

    def apply(self, op: str, terms: Sequence[Term | None], attrs: Mapping[str, Any]) -> Term:
        given = [term for term in terms if term is not None]
        first = given[0]
        if op == "Cast":
            return self._cast(first, dtypes.from_code(attrs["to"]))
        if op == "Where":
            _, yes, no = given
            require(first.dtype == BOOL and yes.dtype == no.dtype)
            return self._let(f"select({no.name}, {yes.name}, {first.name} != vec4i())", yes.dtype)
        require(op == "Pow" or all(term.dtype == first.dtype for term in given))
        if op == "Clip":
            return self._clip(first, *terms[1:])
        if op in _VARIADIC and len(given) != 2:
            return functools.reduce(lambda a, b: self.of(op, a, b), given)
        names = [term.name for term in given]
        if op in (*_COMPARISONS, "IsInf", "IsNaN"):
            return self._let(f"vec4i({self._test(op, names, first.dtype, attrs)})", BOOL)
        if first.dtype == BOOL:
            require(op in _BOOLEAN_FUNCTIONS)
            return self._let(_BOOLEAN_FUNCTIONS[op].format(*names), BOOL)
        if first.dtype in INTEGERS:
            require(op in _INTEGER_FUNCTIONS)
            exact, estimate = (text.format(*names) for text in _INTEGER_FUNCTIONS[op])
            exact = exact.replace("floored", "truncated") if attrs.get("fmod") else exact
            return self._fitting(exact, estimate, first.dtype)
        return self._float(op, names, first.dtype, attrs)

    def activate(self, x: Term, activation: Activation | None) -> Term:
        text, parameters = epilogue(activation, x.name)
        self.parameters |= parameters
        return self._let(text, x.dtype)

    def finite(self, x: Term) -> Term:
        """The same floats. An infinity or a NaN among them hands the node to NumPy."""
        self.may_fault = True
        return self._let(f"finite({x.name})", x.dtype)

    def _let(self, expression: str, dtype: DType) -> Term:
        self.lines.append(f"    let t{len(self.lines)} = {expression};")
        return Term(f"t{len(self.lines) - 1}", dtype)

    def _float(self, op: str, names: list[str], dtype: DType, attrs: Mapping[str, Any]) -> Term:
        require(op in _FLOAT_FUNCTIONS and attrs.get("approximate", "none") in ("none", "tanh"))
        require(op != "Celu" or attrs["alpha"])
        is_approximate = attrs.get("approximate") == "tanh"
        text = _EPILOGUES["gelu_tanh"] if is_approximate else _FLOAT_FUNCTIONS[op]
        numbers = {key: self.number(float(attrs[key])) for key in attrs if f"{{{key}}}" in text}
        text = text.format(*names, **numbers)
        return self._let(f"nearest_half({text})" if dtype == FLOAT16 else text, dtype)

    def _fitting(self, exact: str, estimate: str, dtype: DType) -> Term:
        if not estimate:
            return self._let(exact, dtype)
        self.may_fault = True
        limits = np.iinfo(dtype)
        low, high = max(limits.min, _I32.min + 1), min(limits.max, _I32.max)
        return self._let(f"fitting({exact}, {estimate}, {low}, {high})", dtype)

    def _test(self, op: str, names: list[str], dtype: DType, attrs: Mapping[str, Any]) -> str:
        x = names[0]
        if op in _COMPARISONS:
            require(op == "Equal" or dtype != BOOL)
            test = f"{x} {_COMPARISONS[op]} {names[1]}"
            return f"({test}) & !is_nan({x}) & !is_nan({names[1]})" if dtype.kind == "f" else test
        require(dtype.kind == "f")
        if op == "IsNaN":
            return f"is_nan({x})"
        low, high = (str(bool(attrs[f"detect_{s}"])).lower() for s in ("negative", "positive"))
        return f"is_infinite({x}) & select(vec4({high}), vec4({low}), is_minus_infinity({x}))"

    def _clip(self, x: Term, low: Term | None = None, high: Term | None = None) -> Term:
        require(x.dtype != BOOL)
        is_float = x.dtype.kind == "f"
        ends = finite_range(x.dtype) if is_float else (-math.inf, math.inf)
        for op, bound, end in zip(("Max", "Min"), (low, high), ends):
            if bound is not None or is_float:
                x = self.of(op, x, bound or self.scalar(end, x.dtype))
        return x

    def _cast(self, x: Term, dtype: DType) -> Term:
        require(dtype in ALL_DTYPES)
        is_float = x.dtype.kind == "f"
        if dtype == BOOL:
            test = f"magnitude({x.name}) != vec4u()" if is_float else f"{x.name} != vec4i()"
            return self._let(f"vec4i({test})", BOOL)
        if dtype.kind == "f":
            text = f"vec4f({x.name})"
            return self._let(text if dtype == FLOAT32 else f"nearest_half({text})", dtype)
        if is_float:
            return self._fitting(f"vec4i({x.name})", x.name, dtype)
        always_fits = np.can_cast(x.dtype, dtype) or dtype.name in ("int32", "int64")
        return self._fitting(x.name, "" if always_fits else "ZERO", dtype)
