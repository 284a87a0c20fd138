"""Turns a gRPC status into one of the package's exceptions."""

import grpc

from warpfold._errors import AccessError, Error

_CLASSES: dict[str, type[Error]] = {kind.code: kind for kind in Error.__subclasses__()}
_CLASSES["UNAUTHENTICATED"] = AccessError
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def from_status(number: int, message: str) -> Error:
    code = _CODE_NAMES.get(number, "UNKNOWN")
    error = _CLASSES.get(code, Error)(message)
    error.code = code
    return error
