"""The layouts of an `EinsumDense`, from its equation."""

from initium._spec.layout import Layout


def kernel_layout(equation: str) -> Layout:
    """An axis that the input and the output both have is one of experts, and is in neither fan."""
    inputs, kernel, outputs = _operands(equation)
    return Layout(
        ["out" if x not in inputs else "batch" if x in outputs else "in" for x in kernel],
    )


def bias_layout(equation: str, bias_axes: str, rank: int) -> Layout:
    """Keras stores an axis for each of the output's, from the first of `bias_axes` on."""
    inputs, kernel, outputs = _operands(equation)
    stored = outputs[min(map(outputs.index, bias_axes)) :]
    words = ["batch" if x in inputs and x in kernel else "out" for x in stored]
    return Layout(words + ["out"] * (rank - len(words)))


def _operands(equation: str) -> list[str]:
    return equation.replace("...", "").replace("->", ",").split(",")
