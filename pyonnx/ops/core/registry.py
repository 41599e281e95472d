"""How operators are declared.

    @operator("Softmax", group="normalisations")  # With its traits.
    def softmax(x: Array, *, axis: int = -1) -> Array: ...        # The newest version, in NumPy.

    @softmax.shape
    def _(x: TensorType, *, axis: int) -> TensorType: ...         # Its shape rule.

    @softmax.before(13)
    def _(x: Value, *, axis: int = 1) -> Value: ...               # Older ones, as newest nodes.

Inputs are positional, with None for an omitted one; attributes are keyword parameters. Several
outputs are a tuple, which may be longer than the node needs. A function that takes `n_outputs` is
told how many the node has. A subgraph attribute arrives as a callable from inputs to a list of
outputs: values in a NumPy form, types in a shape rule.

A NumPy form never writes to an input, accepts any strides, and may return a view. It reports a
misfit by raising ValueError or IndexError; the caller adds the node and the shapes.

A shape rule gets only the attributes that it names. It raises ValueError for inputs that provably
can't work. If it lets `Unknown` escape, every output is taken to be a tensor with the first
input's dtype and no known shape, so a rule with other outputs must catch it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from pyonnx.importing import Registry
from pyonnx.ops.core.traits import Traits

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

ML = "ai.onnx.ml"
PREVIEW = "ai.onnx.preview"
TRAINING = "ai.onnx.preview.training"
MICROSOFT = "com.microsoft"
FUSED = "pyonnx"

NEWEST_OPSETS = {"": 29, ML: 5, PREVIEW: 1, TRAINING: 1, MICROSOFT: 1}

_VARIADIC = 0x04  # Flags of a code object, which is much quicker to read than `inspect`.
_ANY_KEYWORD = 0x08
_ATTRIBUTE_TYPES: dict[str, tuple[type, bool]] = {"Ints": (int, True), "Floats": (float, True)} | {
    spelling.format(kind.__name__): (kind, spelling != "{}")
    for kind in (int, float, str)
    for spelling in ("{}", "tuple[{}, ...]", "Sequence[{}]")
}


class Form:
    """A function over a node's inputs and attributes, and what its signature allows."""

    def __init__(self, function: Callable[..., Any]) -> None:
        code = function.__code__
        names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        self.function = function
        self.input_names = code.co_varnames[: code.co_argcount]
        self.min_inputs = code.co_argcount - len(function.__defaults__ or ())
        self.max_inputs = None if code.co_flags & _VARIADIC else code.co_argcount
        self.attributes = frozenset(names) - {"n_outputs"}
        self.takes_any_attribute = bool(code.co_flags & _ANY_KEYWORD)
        self.counts_outputs = "n_outputs" in names
        self.defaults = {
            name: default
            for name, default in (function.__kwdefaults__ or {}).items()
            if name != "n_outputs"
        }

    def requires_input(self, index: int) -> bool:
        """Whether the annotation of this input rules out None."""
        code = self.function.__code__
        variadic = code.co_argcount + code.co_kwonlyargcount
        name = code.co_varnames[index if index < code.co_argcount else variadic]
        annotation = str(self.function.__annotations__.get(name))
        if annotation == "Any":
            return index < code.co_argcount
        return (
            annotation.startswith(("Array", "Value", "list", "dict")) and "None" not in annotation
        )

    def attribute_type(self, name: str) -> tuple[type, bool]:
        """What its annotation asks for (int, float, str or any object), and whether in a list."""
        annotation = str(self.function.__annotations__.get(name))
        return _ATTRIBUTE_TYPES.get(annotation.removesuffix(" | None"), (object, False))

    @functools.cached_property
    def _max_outputs(self) -> int:
        result = get_type_hints(self.function).get("return")
        tuples = [get_args(t) for t in (result, *get_args(result)) if get_origin(t) is tuple]
        return max((sys.maxsize if ... in items else len(items) for items in tuples), default=1)

    def check_outputs(self, count: int) -> None:
        """Refuse more outputs than the type of the result has."""
        if count > 1 and count > self._max_outputs:
            raise ValueError(f"it has {count} outputs, but gives at most {self._max_outputs}")

    def keywords(self, attrs: Mapping[str, Any], n_outputs: int) -> dict[str, Any]:
        """Those of a node's attributes that the function takes."""
        taken = {k: v for k, v in attrs.items() if self.takes_any_attribute or k in self.attributes}
        return taken | {"n_outputs": n_outputs} if self.counts_outputs else taken

    def apply(self, inputs: Sequence[Any], attrs: Mapping[str, Any], n_outputs: int) -> list[Any]:
        return as_outputs(self.function(*inputs, **self.keywords(attrs, n_outputs)), n_outputs)


def as_outputs(result: Any, n_outputs: int) -> list[Any]:
    """What a form returned, as one entry for each output of the node."""
    results = result if isinstance(result, tuple) else (result,)
    if len(results) < n_outputs:
        raise ValueError(f"the node has {n_outputs} outputs, but the operator gives {len(results)}")
    return list(results[:n_outputs])


class Operator(Generic[P, R]):
    """One operator's meanings. Calling it calls the NumPy form."""

    def __init__(
        self,
        name: str,
        function: Callable[P, R],
        since: int,
        pure: bool,
        composite: bool = False,
        **traits: Any,
    ) -> None:
        self.name = name
        self.since = since
        self.pure = pure
        self.traits = Traits(**traits)
        self.composite = composite
        self.function = function
        self.form = Form(function)
        self.shape_rule: Form | None = None
        self.older_forms: dict[int, Form] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def shape(self, rule: F) -> F:
        self.shape_rule = Form(rule)
        return rule

    def output_type(self, *inputs: Any, **attrs: Any) -> Any:
        """The first output's type, by the shape rule. Attributes get no defaults here."""
        assert self.shape_rule is not None
        return self.shape_rule.apply(inputs, attrs, 1)[0]

    def before(self, opset: int) -> Callable[[F], F]:
        """Declare what the operator meant below `opset`, down to the next such declaration."""

        def register(function: F) -> F:
            self.older_forms[opset] = Form(function)
            return function

        return register

    def expansion(self, opset: int | None) -> Form | None:
        """The function that rebuilds a node of this opset from newest nodes, if it needs one."""
        later = [limit for limit in self.older_forms if opset is not None and opset < limit]
        if later:
            return self.older_forms[min(later)]
        return self.form if self.composite else None


OPERATORS: Registry[Operator[..., Any]] = Registry()
_NO_TRAITS = Traits()


def traits_of(op: str) -> Traits:
    """Those of any operator, even one that pyonnx lacks."""
    declared = OPERATORS.get(op)
    return _NO_TRAITS if declared is None else declared.traits


def having(trait: str) -> list[str]:
    """The operators that declare a trait, apart from the rare ones, which may not be imported."""
    return [name for name, declared in OPERATORS.common.items() if getattr(declared.traits, trait)]


def operator(
    op_type: str,
    *,
    domain: str = "",
    since: int = 1,
    pure: bool = True,
    shape: Callable[..., Any] | None = None,
    **traits: Any,
) -> Callable[[Callable[P, R]], Operator[P, R]]:
    """Declare an operator by its NumPy form.

    `since` is the oldest opset whose meaning is implemented. An operator that is not `pure` gives
    different results from equal inputs, and is never folded or merged. `shape` is a shared rule.
    """

    def register(function: Callable[P, R]) -> Operator[P, R]:
        name = f"{domain}.{op_type}" if domain else op_type
        OPERATORS[name] = declared = Operator(name, function, since, pure, **traits)
        declared.shape_rule = Form(shape) if shape else None
        return declared

    return register


def composite(op_type: str, **keywords: Any) -> Callable[[Callable[P, R]], Operator[P, R]]:
    """Declare an operator by the nodes that replace it at import; it needs no other form."""
    return operator(op_type, composite=True, **keywords)
