"""The messages that the package serializes itself are Protobuf's own, byte for byte."""

from hypothesis import given
from hypothesis import strategies as st

from warpfold import _pb as pb
from warpfold._service import framing

# At the sizes where a length takes one more byte.
DATA = st.sampled_from([1, 125, 127, 128, 16_383, 16_384, 1 << 21]).map(lambda size: b"\x07" * size)
ROLES = [field.name for field in pb.Chunk.DESCRIPTOR.fields]


@given(st.dictionaries(st.sampled_from(ROLES), DATA, min_size=1))
def test_a_chunk(fields):
    ours = framing.chunk({role: memoryview(fields[role]) for role in ROLES if role in fields})
    assert ours == pb.ReduceStreamRequest(chunk=pb.Chunk(**fields)).SerializeToString()


@given(DATA)
def test_the_data_of_a_put(data):
    assert framing.put_data(memoryview(data)) == pb.PutArrayRequest(data=data).SerializeToString()
