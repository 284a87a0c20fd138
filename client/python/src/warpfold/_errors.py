"""The exceptions. Where Python has one for the same fault, they derive from it too."""


class Error(Exception):
    """A failed call. `code` names its canonical gRPC status, such as "INVALID_ARGUMENT"."""

    code = "INTERNAL"


class InvalidArgumentError(Error, ValueError):
    """A wrong shape, type, operation, option, key, offset or state, or a refused NaN."""

    code = "INVALID_ARGUMENT"


class OutOfRangeError(Error, OverflowError):
    """An integer sum that does not fit its type. `as_float=True` avoids it."""

    code = "OUT_OF_RANGE"


class NotFoundError(Error, LookupError):
    """An unknown resident array or file."""

    code = "NOT_FOUND"


class AccessError(Error, PermissionError):
    """A missing or wrong token, a name or a write that the token is denied, or a denied file."""

    code = "PERMISSION_DENIED"


class ResourceExhaustedError(Error):
    """A request beyond one of the server's limits, or a full store."""

    code = "RESOURCE_EXHAUSTED"


class DeadlineError(Error, TimeoutError):
    """The call's timeout passed, or its stream was idle for too long."""

    code = "DEADLINE_EXCEEDED"


class UnavailableError(Error, ConnectionError):
    """The server could not be reached, or stayed full, in all attempts."""

    code = "UNAVAILABLE"


_CLASSES: dict[str, type[Error]] = {kind.code: kind for kind in Error.__subclasses__()}
_CLASSES["UNAUTHENTICATED"] = AccessError


def from_code(code: str, message: str) -> Error:
    """The exception for a status, given its canonical name."""
    error = _CLASSES.get(code, Error)(message)
    error.code = code
    return error


for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "warpfold"  # Tracebacks then show the name by which to catch it.
