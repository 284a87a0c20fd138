"""Turns a gRPC status into one of the package's exceptions."""

import grpc

from warpfold._errors import Error, from_code

_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def from_status(number: int, message: str) -> Error:
    return from_code(_CODE_NAMES.get(number, "UNKNOWN"), message)
