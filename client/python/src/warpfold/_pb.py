"""The messages of the wire API. The build writes their descriptors and stubs beside this file.

They live in a pool of their own, so a program may also import stubs that it generated itself.
"""

from importlib import resources

from google.protobuf import descriptor_pb2, message_factory

_files = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("warpfold").joinpath("_pb.binpb").read_bytes()
)
for _message in message_factory.GetMessages(list(_files.file)).values():
    globals()[_message.DESCRIPTOR.name] = _message

DESCRIPTOR = globals()["ReduceRequest"].DESCRIPTOR.file
