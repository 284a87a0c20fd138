"""Channels, credentials, deadlines and retries."""

import contextlib
import copy
import ipaddress
import math
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, TypeVar

import grpc
from google.protobuf.message import Message

from warpfold._errors import DeadlineError, Error, InvalidArgumentError, UnavailableError
from warpfold._service.metadata import Headers, SharedMetadata
from warpfold._service.statuses import from_status

T = TypeVar("T")
P = TypeVar("P")
M = TypeVar("M", bound=Message)
Pem: TypeAlias = bytes | str | os.PathLike[str]

_SERVICE = "/warpfold.v1.ReductionService/"
_CHANNEL_OPTIONS = {
    # gRPC's throughput scales with connections, and by default equal channels share one.
    "grpc.use_local_subchannel_pool": 1,
    # Its own retries would keep the messages that were sent.
    "grpc.enable_retries": 0,
    # Between its attempts to connect it fails calls at once, which would use up our retries.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # These make the kernel drop a connection whose peer has frozen. Servers refuse pings that are
    # less than five minutes apart.
    "grpc.keepalive_time_ms": 6 * 60 * 1000,
    "grpc.keepalive_timeout_ms": 20 * 1000,
    # The caller's thread reads a download itself, which spares each message a change of thread.
    "SingleThreadedUnaryStream": 1,
}


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Turns TLS on. The server's certificate is always checked. Give paths, or PEM as bytes."""

    ca: Pem | None = None
    """The authorities to trust; by default, those that gRPC ships."""
    cert: Pem | None = None
    """This client's certificate chain, for mutual TLS."""
    key: Pem | None = field(default=None, repr=False)
    """Its unencrypted private key."""
    server_name: str | None = None
    """The name to expect in the server's certificate; by default, the address's host."""


@dataclass(frozen=True, kw_only=True)
class Retry:
    """Repeats a call after UNAVAILABLE. The wait, in seconds, doubles each time, with jitter."""

    max_attempts: int = 4
    initial_backoff: float = 0.1
    max_backoff: float = 5.0


class ConnectionOptions(TypedDict, total=False):
    """The keywords of `Client`."""

    tls: Tls | None
    token: str | None
    """A bearer token for every call."""
    token_file: str | os.PathLike[str] | None
    """A file whose first line is the token. It is read for each call, so it can be rotated."""
    allow_cleartext_token: bool
    """Without it, a token needs TLS, a loopback address or a Unix socket."""
    timeout: float | None
    """In seconds, for each call that names none. By default there is no limit."""
    retry: Retry
    connections: int
    """Above 1, large uploads and reductions are striped over this many connections."""
    metadata: SharedMetadata | None
    """Sent with every call. A function is asked once for each call, on the caller's thread."""


def default_address() -> str:
    return os.environ.get("WARPFOLD_SERVER") or "127.0.0.1:50051"


def host_of(address: str) -> str:
    """The host of a plain HOST:PORT address; empty for a Unix socket."""
    if address.startswith(("unix:", "unix-abstract:")):
        return ""
    plain = re.fullmatch(r"(?:dns:///|dns:|ipv[46]:)?(?:\[([^],/]+)\]|([^:,/]+))(?::\d+)?", address)
    return (plain[1] or plain[2]).lower() if plain else address


def is_local(address: str) -> bool:
    """Whether the address alone shows that its traffic stays on this machine."""
    host = host_of(address)
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host in ("", "localhost")
    return ip.is_loopback or ip.is_unspecified


class Call:
    """The deadline, retries and metadata of one method call, which may take several RPCs."""

    def __init__(self, timeout: float | None, retry: Retry, metadata: Headers) -> None:
        if timeout is not None and math.isnan(timeout):
            raise InvalidArgumentError("the timeout is NaN")
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self.retry = retry
        self.metadata = metadata
        self._cancelled = threading.Event()
        self._streams: list[Any] = []

    def branch(self) -> "Call":
        """A part of this call that can be cancelled while the rest goes on."""
        part = copy.copy(self)
        part._cancelled, part._streams = threading.Event(), []
        return part

    def seconds_left(self) -> float | None:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise DeadlineError("the timeout has passed")
        return left if left < 1e9 else None  # gRPC's clock overflows on far deadlines.

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def watch(self, stream: Any) -> None:
        self._streams.append(stream)
        if self.cancelled:
            stream.cancel()

    def cancel(self) -> None:
        self._cancelled.set()
        for stream in self._streams:
            stream.cancel()

    def retrying(self, attempt: Callable[[], T]) -> T:
        wait = self.retry.initial_backoff
        for _ in range(self.retry.max_attempts - 1):
            try:
                return attempt()
            except UnavailableError as error:
                wait = min(wait, self.retry.max_backoff)
                pause = wait * random.SystemRandom().uniform(0.5, 1)
                wait *= 2
                left = self._deadline - time.monotonic()
                if self._cancelled.wait(min(pause, left)):
                    raise
                if left <= pause:
                    raise DeadlineError(f"the timeout passed before a retry: {error}") from None
        return attempt()


class _Token:
    """The bearer token, if any. That of a file is read afresh each time."""

    def __init__(self, options: ConnectionOptions) -> None:
        token, path = options.get("token"), options.get("token_file")
        if token is not None and path is not None:
            raise InvalidArgumentError("token and token_file cannot be used together")
        self._file: Path | None = None
        self._value = None if token is None else self._checked(token)
        if path is not None:
            self._value = self._read(Path(path))
            if Path(path).is_file():  # A pipe gives its text only once.
                self._file = Path(path).absolute()

    def current(self) -> str | None:
        if self._file:
            # While it is being replaced, the file may be missing or empty.
            with contextlib.suppress(OSError, InvalidArgumentError):
                self._value = self._read(self._file)
        return self._value

    def _read(self, file: Path) -> str:
        text = file.read_text("latin-1")
        # The file may be a server's, with comments, and fields after a token.
        text = re.sub(r"(^|[ \t])(#|name=|prefix=|access=|quota-mib=).*", "", text, flags=re.M)
        return self._checked(text.strip().partition("\n")[0].strip())

    @staticmethod
    def _checked(token: str) -> str:
        if not re.fullmatch(r"[!-~]{1,4096}", token):
            raise InvalidArgumentError(
                "a token is 1 to 4096 printable ASCII characters, with no space"
            )
        return token


class Connection:
    """One channel to a server. It connects at the first call, and again when it has to."""

    def __init__(self, address: str, options: ConnectionOptions) -> None:
        tls, local = options.get("tls"), is_local(address)
        self._address = address
        self._closed = False
        self._token = _Token(options)
        if self._token.current() and not (tls or local or options.get("allow_cleartext_token")):
            raise InvalidArgumentError(
                f"the token would travel to {address} in clear text; pass tls, or else "
                "allow_cleartext_token=True"
            )
        settings: list[tuple[str, int | str]] = [*_CHANNEL_OPTIONS.items()]
        if local:
            settings.append(("grpc.enable_http_proxy", 0))
        if tls is None:
            self._channel = grpc.insecure_channel(address, settings)
            return
        if tls.server_name:
            settings.append(("grpc.ssl_target_name_override", tls.server_name))
        self._channel = grpc.secure_channel(address, _credentials(tls), settings)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def unary(
        self, method: str, request: Message, response: type[M], call: Call, *, retry: bool = True
    ) -> M:
        """Makes an RPC with one message each way."""
        rpc: Any = self._channel.unary_unary(_SERVICE + method)
        data = request.SerializeToString()

        def attempt() -> M:
            token = self._token.current()
            try:
                return response.FromString(rpc(data, call.seconds_left(), _headers(call, token)))
            except grpc.RpcError as error:
                failure = self._explain(error, call, token)
            raise failure  # Out here it has no gRPC error as context, which Dask could not pickle.

        return call.retrying(attempt) if retry else attempt()

    def download(
        self,
        method: str,
        request: Message,
        parse: Callable[[bytes], P],
        read: Callable[[Iterator[P]], T],
        call: Call,
    ) -> T:
        """Makes an RPC with one request. Unlike `stream`, it starts no thread to send that."""
        rpc: Any = self._channel.unary_stream(_SERVICE + method)
        data = request.SerializeToString()

        def attempt() -> T:
            token = self._token.current()
            stream = rpc(data, call.seconds_left(), _headers(call, token))
            try:
                return read(map(parse, stream))
            except grpc.RpcError as error:
                failure = self._explain(error, call, token)
            finally:
                stream.cancel()
            raise failure

        return call.retrying(attempt)

    def stream(
        self,
        method: str,
        requests: Callable[[], Iterable[Message | bytes]],
        response: type[M],
        read: Callable[[Iterator[M]], T],
        call: Call,
        *,
        retry: bool = True,
    ) -> T:
        """Makes an RPC of any kind: sends the requests, half-closes, and has the responses read."""

        def parse(responses: Iterator[bytes]) -> T:
            return read(map(response.FromString, responses))

        def attempt() -> T:
            return self._stream(method, requests(), parse, call)

        return call.retrying(attempt) if retry else attempt()

    def _stream(
        self,
        method: str,
        requests: Iterable[Message | bytes],
        read: Callable[[Iterator[bytes]], T],
        call: Call,
    ) -> T:
        failures: list[Exception] = []
        started = threading.Event()

        def send() -> Iterator[bytes]:  # gRPC runs this on a thread of its own.
            try:
                for request in requests:
                    yield request if isinstance(request, bytes) else request.SerializeToString()
            except Exception as failure:
                # A half-close would let the server take a broken input for a whole one.
                failures.append(failure)
                started.wait()
                stream.cancel()

        rpc: Any = self._channel.stream_stream(_SERVICE + method)
        token = self._token.current()
        stream = rpc(send(), call.seconds_left(), _headers(call, token))
        try:
            started.set()
            call.watch(stream)
            return read(stream)
        except grpc.RpcError as error:
            failures.append(self._explain(error, call, token))
        finally:
            stream.cancel()  # After KeyboardInterrupt, say. It does nothing to a call that ended.
        raise failures[0]

    def _explain(self, error: Any, call: Call, token: str | None) -> Error:
        code, message = error.code(), error.details() or error.code().name
        # A stopping server's gRPC cancels the calls it has not yet handed over (grpc/grpc#41785).
        if code == grpc.StatusCode.CANCELLED and not (call.cancelled or self._closed):
            code, message = grpc.StatusCode.UNAVAILABLE, "the server dropped the call"
        if token:  # A proxy on the way may quote the header that it refused.
            message = message.replace(token, "[token]")
        if code == grpc.StatusCode.UNAVAILABLE:
            message = f"{self._address} is unavailable: {message}"
        return from_status(code.value[0], message)


def _headers(call: Call, token: str | None) -> Headers:
    return (*call.metadata, ("authorization", f"Bearer {token}")) if token else call.metadata


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.cert is None) != (tls.key is None):
        raise InvalidArgumentError("mutual TLS needs both a certificate and its key")
    key = _read_pem("key", tls.key, "PRIVATE KEY")
    if key is not None and b"ENCRYPTED" in key:
        raise InvalidArgumentError("the TLS key is encrypted; decrypt it with 'openssl pkey'")
    return grpc.ssl_channel_credentials(
        _read_pem("ca", tls.ca, "CERTIFICATE"), key, _read_pem("cert", tls.cert, "CERTIFICATE")
    )


def _read_pem(name: str, pem: Pem | None, label: str) -> bytes | None:
    if pem is None:
        return None
    if isinstance(pem, str) and "-----BEGIN" in pem:  # As a path, an error would show it.
        pem = pem.encode()
    text = pem if isinstance(pem, bytes) else Path(pem).read_bytes()
    if f"{label}-----".encode() not in text:
        raise InvalidArgumentError(f"the TLS {name} holds no PEM {label.lower()}")
    return text
