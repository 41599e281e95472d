"""What products and convolutions share: activation(result + bias + residual)."""

from libc.stdint cimport int64_t

from ..core._copy cimport copy, make_dense, rearrange
from ..core._float_mode cimport FLUSHING_MODE
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, allocate_ordered, allocate_scratch,
    can_overwrite, optional_input, share,
)
from ..core._tensor cimport FLOAT32, Tensor, count, same_layout, same_shape, stretch, widen_shape
from ..core._tiles cimport Epilogue, LoopFunction, float_loop


cdef class Fused(Step):
    """If `residual_index` is set to BIAS, there is no bias, and the residual has its place."""

    def __cinit__(self):
        self.residual_index = RESIDUAL
        self.mode = FLUSHING_MODE

    def activate(self, str loop, float alpha, float beta):
        """Apply this elementwise loop to the result. "clamp" is done in the tile's registers."""
        self.activated = True
        self.activation.alpha, self.activation.beta = alpha, beta
        self.activation.function = NULL if loop == "clamp" else float_loop(
            self.tiles, loop.encode()
        )

    cdef Status open_output(self, Call* call, const int* order, int64_t columns, bint in_place,
                            Epilogue* epilogue) noexcept nogil:
        """Give memory to the output, whose rank and dims are set, and fill in the epilogue.

        With `in_place`, the residual may come to lie in the output, so the result can be written
        only once.
        """
        cdef Tensor* y = call.outputs
        cdef const Tensor* residual = optional_input(call, self.residual_index)
        cdef Tensor bias, widened, addend
        y.dtype = FLOAT32
        epilogue[0] = Epilogue(NULL, NULL, NULL)
        if self.activated:
            epilogue.activation = &self.activation
        if self.residual_index != BIAS and optional_input(call, BIAS) != NULL:
            bias = call.inputs[BIAS][0]
            if bias.rank == 0 or not count(&bias) == bias.dims[bias.rank - 1] == columns:
                return DECLINED
            if not make_dense(call, &bias):
                return NO_MEMORY
            epilogue.bias = <float*>bias.data
        if residual == NULL:
            return DONE if allocate_ordered(call, y, order) else NO_MEMORY

        widened = y[0]
        if not widen_shape(&widened, residual):
            return DECLINED
        if not same_shape(&widened, y):  # The residual enlarges the result: see `close_output`.
            epilogue.activation = NULL
            if not allocate_scratch(call, y, order):
                return NO_MEMORY
            y.buffer = NULL
            return DONE
        if in_place and can_overwrite(call, self.residual_index) and has_order(residual, y, order):
            addend = y[0]
            addend.data, addend.buffer = residual.data, residual.buffer
            share(y, &addend)
            epilogue.residual = <float*>y.data
            return DONE
        if not allocate_ordered(call, y, order):
            return NO_MEMORY
        addend = residual[0]
        stretch(&addend, y)
        if in_place and not same_layout(&addend, y):
            copy(call, y, &addend)
            addend = y[0]
        elif not (same_layout(&addend, y) or rearrange(call, &addend, order)):
            return NO_MEMORY
        epilogue.residual = <float*>addend.data
        return DONE

    cdef Status close_output(self, Call* call) noexcept nogil:
        """Add the residual and activate now, if the epilogue could not."""
        cdef Tensor* y = call.outputs
        cdef Tensor result, residual
        cdef const void* operands[2]
        cdef LoopFunction function = self.activation.function
        if y.buffer != NULL:
            return DONE
        result = y[0]
        residual = call.inputs[self.residual_index][0]
        widen_shape(y, &residual)
        stretch(&result, y)
        stretch(&residual, y)
        if not (allocate(call, y) and make_dense(call, &residual)):
            return NO_MEMORY
        copy(call, y, &result)
        operands[0], operands[1] = y.data, residual.data
        float_loop(self.tiles, "add")(y.data, operands, count(y), 0, 0)
        if self.activated:
            function = function if function != NULL else float_loop(self.tiles, "clamp")
            function(y.data, operands, count(y), self.activation.alpha, self.activation.beta)
        return DONE


cdef bint has_order(const Tensor* t, Tensor* y, const int* order) noexcept nogil:
    """Set the strides that `y` would be allocated with, and tell whether `t` has them too."""
    cdef int64_t size = 1
    cdef int i, axis
    for i in range(y.rank - 1, -1, -1):
        axis = order[i] if order != NULL else i
        y.strides[axis] = size
        size *= y.dims[axis]
    return same_layout(t, y)
