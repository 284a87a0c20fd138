"""How the shapes of a reduction's arrays fit together.

The keys and the filter have the leading axes of `a`. As in NumPy, `b` lines up with its trailing
axes, and is repeated along those that it lacks or where its extent is 1.
"""

from warpfold._errors import InvalidArgumentError
from warpfold._reductions.spec import Spec

Shape = tuple[int, ...]


def check_shapes(shapes: dict[str, Shape]) -> None:
    """The shapes are by role, and none is open."""
    a = shapes["a"]
    if "b" in shapes:
        check_broadcast(a, shapes["b"])
    for role in ("keys", "where"):
        if role in shapes and shapes[role] != a[: len(shapes[role])]:
            raise InvalidArgumentError(
                f"{role} has the shape {shapes[role]}, which is not that of the leading axes of "
                f"the input's {a}"
            )


def check_broadcast(a: Shape, b: Shape) -> None:
    if a == b or _broadcasts(a, b):
        return
    leading = b + (1,) * (len(a) - len(b))
    if _broadcasts(a, leading):
        advice = (
            f"b lines up with the last axes of a, so for the first ones reshape it to {leading}"
        )
    else:
        advice = "only b is repeated, along the first axes that it lacks and its extents of 1"
    raise InvalidArgumentError(f"the arrays differ in shape: {a} and {b}; {advice}")


def check_weights(spec: Spec, shapes: dict[str, Shape]) -> None:
    """Refuses weights that the rule lines up with kept axes alone, so that they change nothing.

    `np.average` would line them up with the reduced axis, which a square matrix would hide.
    """
    a, b = shapes["a"], shapes.get("b", ())
    if "weighted_mean" not in spec.ops or len(b) >= len(a) or all(extent == 1 for extent in b):
        return
    if spec.axis is not None:
        reduced = {axis % len(a) for axis in spec.axis}
    elif "keys" in shapes:
        reduced = set(range(len(shapes["keys"])))
    else:
        reduced = {0} if "offsets" in shapes else set(range(len(a)))
    if reduced and max(reduced) < len(a) - len(b):
        raise InvalidArgumentError(
            f"the weights of shape {b} line up with the last axes of {a}, which are not reduced; "
            "give them as many axes as a, such as weights[:, None] for a weight for each row"
        )


def paired_axes(a: Shape, b: Shape) -> list[int | None]:
    """For each axis of `b`, the axis of `a` that it runs along, or None if it is repeated."""
    if len(b) > len(a):  # It will be refused.
        return [*range(len(b))]
    axes = enumerate(b, start=len(a) - len(b))
    return [None if extent == 1 and a[axis] != 1 else axis for axis, extent in axes]


def _broadcasts(a: Shape, b: Shape) -> bool:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return len(b) <= len(a) and all(extent in (1, whole) for whole, extent in pairs)
