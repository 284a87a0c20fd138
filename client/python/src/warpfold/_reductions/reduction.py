"""Reads the arguments of a call, and checks them against each other."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpfold._arrays.labels import check_labels
from warpfold._arrays.local import Local
from warpfold._reductions.inputs import INT64_MAX, Input, Source, as_source
from warpfold._reductions.keywords import Between, Operation, Options
from warpfold._reductions.nulls import filter_out_nulls
from warpfold._reductions.shapes import check_shapes
from warpfold._reductions.spec import Spec


@dataclass(frozen=True)
class Reduction:
    """A checked call. Its filter leaves out the nulls, and local keys have their `groups`."""

    spec: Spec
    sources: dict[str, Source]
    """By role: "a", and any of "b", "keys", "offsets" and "where"."""

    @classmethod
    def of(
        cls, a: Input, ops: Operation | Sequence[Operation], b: Input | None, options: Options
    ) -> "Reduction":
        spec = Spec.of(ops, options)
        where = options.get("where")
        others = {
            "b": b,
            "keys": options.get("keys"),
            "offsets": options.get("offsets"),
            "where": where.values if isinstance(where, Between) else where,
        }
        given = {"a": a} | {role: array for role, array in others.items() if array is not None}
        sources = {role: as_source(role, array) for role, array in given.items()}
        for role in ("keys", "offsets"):
            if isinstance(source := sources.get(role), Local):
                sources[role] = as_integers_if_blank(source)
        # Local arrays are cut side by side, so they must agree. The server checks the others.
        if isinstance(sources["a"], Local):
            check_shapes({role: x.shape for role, x in sources.items() if isinstance(x, Local)})
        check_labels({role: array for role, array in given.items() if role != "offsets"})
        spec = _with_groups(spec, sources.get("keys"))
        return cls(*filter_out_nulls(spec, sources))

    @property
    def local(self) -> dict[str, Local]:
        return {role: each for role, each in self.sources.items() if isinstance(each, Local)}


def _with_groups(spec: Spec, keys: Source | None) -> Spec:
    """Streamed keys must state their groups, and the size of the results depends on them."""
    if spec.groups is not None or not isinstance(keys, Local) or "int" not in keys.dtype:
        return spec
    used = keys.rows(spec.rows) if spec.rows and keys.shape else keys
    return dataclasses.replace(spec, groups=count_groups(used))


def as_integers_if_blank(keys: Local) -> Local:
    """Keys with no value, such as an empty list, are integers whatever type they came in."""
    if keys.data.size and (keys.nulls is None or not keys.nulls.all()):
        return keys
    return Local("int64", np.zeros(keys.shape, np.int64), keys.nulls)


def count_groups(keys: Local) -> int:
    """The largest key plus one."""
    used = keys.present()
    return min(max(int(used.max()) + 1, 0), INT64_MAX) if used.size else 0
