"""The places in a kernel where Triton wants a size."""

from collections.abc import Iterator

from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.values import Value

SHAPED = {
    "tl.zeros": (0, "shape"),
    "tl.full": (0, "shape"),
    "tl.reshape": (1, "shape"),
    "tl.broadcast_to": (1, "shape"),
    "tl.make_block_ptr": (4, "block_shape"),
    "tl.make_tensor_descriptor": (3, "block_shape"),
}


def sizes_in(kernel: Kernel) -> Iterator[tuple[Value, Value, bool]]:
    """Each call with each of its sizes, and whether that is the length of an axis. In the order of the text."""
    for call in sorted(kernel.all("tl.arange", "tl.static_range", *SHAPED), key=lambda call: call.node.lineno):
        if call.op not in SHAPED:
            yield from ((call, each, False) for each in call.args)
        elif (shape := call.argument(*SHAPED[call.op])) and shape.op == "tuple":
            yield from ((call, each, True) for each in shape.args)
        elif shape and call.op in ("tl.reshape", "tl.broadcast_to"):
            yield from ((call, each, True) for each in call.args[1:])
