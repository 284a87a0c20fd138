"""The columns and frames of pandas, Arrow and Polars, and the arrays of xarray and netCDF."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
import strategies
import warpfold

BIG = 1_700_000_000_000_000_001


def library(name):
    return pytest.importorskip(name, reason=f"{name} is not installed")


def arrow(x):
    return library("pyarrow").array(x.data, mask=np.ma.getmaskarray(x))


def chunked(x):
    return library("pyarrow").chunked_array([arrow(x)[:1], arrow(x)[1:]])


def pandas(x):
    arrays = library("pandas").arrays
    kinds = {"f": arrays.FloatingArray, "b": arrays.BooleanArray}
    data = x.data.astype(np.float32) if x.dtype == np.float16 else x.data
    column = kinds.get(x.dtype.kind, arrays.IntegerArray)(data, np.ma.getmaskarray(x))
    return library("pandas").Series(column)


def pandas_on_arrow(x):
    return library("pandas").Series(library("pandas").arrays.ArrowExtensionArray(arrow(x)))


def polars(x):
    return library("polars").Series(x.data).scatter(np.flatnonzero(x.mask), None)


COLUMNS = [arrow, chunked, pandas, pandas_on_arrow, polars]
FRAMES = {
    "pandas": lambda **xs: library("pandas").DataFrame({k: pandas(x) for k, x in xs.items()}),
    "table": lambda **xs: library("pyarrow").table({k: chunked(x) for k, x in xs.items()}),
    "batch": lambda **xs: library("pyarrow").record_batch({k: arrow(x) for k, x in xs.items()}),
    "polars": lambda **xs: library("polars").DataFrame({k: polars(x) for k, x in xs.items()}),
}


def holed(values, dtype=None):
    data = np.array([each or 0 for each in values], dtype)
    return np.ma.array(data, mask=[each is None for each in values])


@pytest.mark.parametrize("column", COLUMNS)
def test_a_nullable_column(client, column):
    x = column(holed([BIG, None, BIG + 102]))
    assert client.reduce(x, ["std", "max", "argmax"]) == {"std": 51, "max": BIG + 102, "argmax": 2}
    for dtype in (np.int64, bool):
        assert client.sum([1, 10, 100], where=column(holed([1, None, 0], dtype))) == 1
    assert client.max(column(holed([None], np.int8))) is np.ma.masked
    assert client.put("x", column(holed([BIG]))).get().tolist() == [BIG]
    assert client.put("x", x).get().tolist() == [BIG, None, BIG + 102]


@pytest.mark.parametrize("column", COLUMNS)
@settings(max_examples=settings().max_examples // 3)
@given(request_=strategies.masked(strategies.requests(shapes=st.tuples(st.integers(0, 6)))))
def test_columns_as_any_arguments(client, column, request_):
    def native(role, x):
        dtype = x.dtype.newbyteorder("=")
        dtype = np.float32 if dtype in strategies.EXTRA_FLOATS else dtype
        return np.ma.array(np.array(x, dtype), mask=np.ma.getmaskarray(x).copy()).reshape(-1)

    request = strategies.map_inputs(request_, native)
    results = client.reduce(**strategies.map_inputs(request, lambda role, x: column(x)))
    oracle.check(results, request)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_is_exact_or_refused(client, frame):
    big, small = holed([BIG, None]), holed([None, 3], np.uint64)
    assert client.max(frame(x=big, y=small), axis=0).tolist() == [BIG, 3]
    assert client.max(frame(x=big, y=small + 2**63), axis=0).tolist() == [BIG, 2**63 + 3]
    assert client.sum(frame(x=small, y=holed([0.5, 1])), axis=1).tolist() == [0.5, 4]
    with pytest.raises(warpfold.InvalidArgumentError, match=f"bad b: .* cannot hold its {BIG}"):
        client.dot(np.ones((2, 2)), frame(x=big, y=holed([0.5, 1])))
    with pytest.raises(warpfold.InvalidArgumentError, match="bad a: neither int64 nor uint64"):
        client.max(frame(x=-big, y=small + 2**63))
    with pytest.raises(warpfold.InvalidArgumentError, match="different labels along axis 1"):
        client.dot(frame(x=big, y=small), frame(y=small, x=big))


def test_other_forms_of_pandas(either):
    pd = library("pandas")
    values = pd.array([BIG, None, BIG + 102], "Int64")
    sparse = pd.arrays.SparseArray(
        np.array([BIG, np.nan, BIG + 102], object), dtype=pd.SparseDtype("int64", np.nan)
    )
    forms = [values, pd.Index(values), pd.Categorical(values), sparse, list(values)]
    forms += [[pd.Series(values)], pd.Series([BIG, BIG + 102], dtype="category")]
    assert [either.std(each) for each in forms] == [51] * len(forms)
    assert np.isnan(either.sum(pd.Series([1, np.nan])))
    assert np.isnan(either.sum(pd.DataFrame({"x": [1, np.nan], "y": [1, 2]})))
    with pytest.raises(warpfold.InvalidArgumentError, match=f"cannot hold its {BIG}"):
        either.max(pd.DataFrame({"x": [BIG], "y": [0.5]}))
    for other in (pd.Series(["1", None]), pd.Series([True, np.nan]), pd.to_datetime([0, None])):
        with pytest.raises(warpfold.InvalidArgumentError, match="bad where: the element type"):
            either.sum([1, 2], where=other)


def test_other_forms_of_arrow(either):
    pa = library("pyarrow")
    values = pa.array([BIG, None, BIG + 102])
    rows = pa.array([[0, 0], [BIG, None], None, [None, BIG + 102]], pa.list_(pa.int64(), 2))[1:]
    forms = [values.dictionary_encode(), pa.DictionaryArray.from_arrays([0, 1, 2], values)]
    forms += [list(values), rows, pa.table({"x": values, "y": pa.nulls(3)})]
    assert [either.std(each) for each in forms] == [51] * len(forms)
    assert either.argmax(rows) == 5
    runs = pa.RunEndEncodedArray.from_arrays([1, 2, 3], values)
    for other in (runs, pa.array(["1"]), pa.array([[1]]), pa.array([{"x": 1}])):
        with pytest.raises(warpfold.InvalidArgumentError, match="bad a"):
            either.sum(other)


def test_other_forms_of_polars(either):
    pl = library("polars")
    rows = pl.Series([[BIG, None], None, [None, BIG + 102]], dtype=pl.Array(pl.Int64, 2))
    records = pl.Series([{"x": BIG, "y": None}, None, {"x": None, "y": BIG + 102}])
    for x in (rows, records):
        assert either.reduce(x, ["std", "argmax"]) == {"std": 51, "argmax": 5}
        assert either.count(x[1:2]) == 0
    assert either.count(pl.Series([None, None])) == 0
    for other in (pl.Series(["1"]), pl.Series([1], dtype=pl.Int128), rows.to_frame().lazy()):
        with pytest.raises(warpfold.InvalidArgumentError, match="bad a"):
            either.sum(other)


def test_a_column_of_another_library_is_refused(client):
    class Column:
        def __arrow_c_stream__(self):
            raise AssertionError

        def __array__(self, dtype=None, copy=None):
            return np.array([1, np.nan])

    with pytest.raises(warpfold.InvalidArgumentError, match="bad a: a Column could lose its nulls"):
        client.sum(Column())


def test_indexes_must_agree(client):
    pd = library("pandas")
    x = pd.Series([1, 10, 100])
    assert client.dot(x, x.set_axis(pd.Index([0, 1, 2], "Int64"))) == 10101
    assert client.dot(x, x[::-1].array) == 300
    assert client.sum(x, offsets=pd.Series([0, 2], index=[5, 6])).tolist() == [11]
    for role in ("b", "keys", "where"):
        with pytest.raises(warpfold.InvalidArgumentError, match=f"{role} and a have different"):
            client.reduce(x.to_frame() if role == "keys" else x, "sum", **{role: x[::-1]})
    with pytest.raises(warpfold.InvalidArgumentError, match="item 1 and item 0 have different"):
        client.sum([x, x[::-1]], axis=0)


def test_named_axes_and_coordinates_must_agree(either):
    xr = library("xarray")
    x = xr.DataArray([[1, 2], [3, 4]], dims=("row", "col"), coords={"row": [10, 20]})
    assert either.dot(x, x.T.transpose(*x.dims), where=x.row > 10) == 25
    with pytest.raises(warpfold.InvalidArgumentError, match=r"b has the axes \('col', 'row'\)"):
        either.dot(x, x.T)
    with pytest.raises(warpfold.InvalidArgumentError, match=r"where has the axes \('col',\)"):
        either.sum(x, where=warpfold.Between(x[0], 2))
    with pytest.raises(warpfold.InvalidArgumentError, match="different labels along axis 0"):
        either.dot(x, x[::-1])
    assert either.std(xr.DataArray(pandas(holed([BIG, None, BIG + 102])))) == 51


def test_a_netcdf_variable_keeps_its_mask(client, tmp_path):
    with library("netCDF4").Dataset(tmp_path / "x.nc", "w") as file:
        for name in ("x", "y"):
            file.createDimension(name, 3)
        times = file.createVariable("times", "i8", ("x",), fill_value=-9)
        times[:] = holed([BIG, None, BIG + 102])
        packed = file.createVariable("packed", "i2", ("y",))
        packed.scale_factor = 0.5
        packed[:2] = [1.5, 2]
        assert (client.std(times), client.std([times]), client.sum(packed)) == (51, 51, 3.5)
        with pytest.raises(warpfold.InvalidArgumentError, match="b has the axes"):
            client.dot(times, packed)
        library("dask")
        from warpfold.dask import Reducer

        total = Reducer().sum(packed)
        assert (total.dtype, total.compute()) == (np.float64, 3.5)


@pytest.mark.parametrize("column", COLUMNS)
def test_columns_beside_a_dask_array(column):
    da = library("dask.array")
    from warpfold.dask import Reducer

    x = da.from_array(np.array([1, 10, 100]), 2)
    assert Reducer().std(column(holed([BIG, None, BIG + 102]))).compute() == 51
    assert Reducer().sum(x, where=column(holed([1, None, 0], bool))).compute() == 1
    assert Reducer().sum(x, keys=column(holed([1, None, 0]))).compute().tolist() == [100, 1]


def test_lazy_frames_and_labelled_arrays(client):
    dd, xr = library("dask.dataframe"), library("xarray")
    from warpfold.dask import Reducer

    column = dd.from_pandas(pandas(holed([BIG, None, BIG + 102])), 2)
    assert client.std(column) == 51
    with pytest.raises(warpfold.InvalidArgumentError, match="a is a Dask Series"):
        Reducer().std(column)
    x = xr.DataArray([[1, 2], [3, 4]]).chunk(1)
    assert Reducer().dot(x, x).compute() == 30
    with pytest.raises(warpfold.InvalidArgumentError, match="b has the axes"):
        Reducer().dot(x, x.T)


def test_the_client_imports_none_of_these_libraries():
    program = """
import sys, warpfold
print(warpfold.Client().sum([[1, None], range(2)]))
print({"pandas", "pyarrow", "polars", "xarray", "netCDF4", "ml_dtypes", "dask"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2\nset()\n"
