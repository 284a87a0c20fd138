"""How the shapes of a reduction's arrays must fit together."""

from warpfold._errors import InvalidArgumentError


def check_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    shape = shapes["a"]
    if shapes.get("b", shape) != shape:
        raise InvalidArgumentError(f"the arrays differ in shape: {shape} and {shapes['b']}")
    for role in ("keys", "where"):
        if role in shapes and shapes[role] != shape[: len(shapes[role])]:
            raise InvalidArgumentError(
                f"{role} has the shape {shapes[role]}, which is not that of the leading axes of "
                f"the input's {shape}"
            )
