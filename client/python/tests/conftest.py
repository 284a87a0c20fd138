import os

import hypothesis
import pytest

import warpfold
from servers import relaying, serving
from warpfold._service import calls, striping, wire_request
from warpfold._service.connection import Connection

# Repeatable by default. For a long search with fresh data, set WARPFOLD_EXAMPLES.
hypothesis.settings.register_profile(
    "warpfold",
    max_examples=int(os.environ.get("WARPFOLD_EXAMPLES", 100)),
    derandomize="WARPFOLD_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("warpfold")


@pytest.fixture(scope="session", autouse=True)
def server():
    """It is also the default address, so that no test can reach a server of the user's."""
    with serving(tcp=True) as started, pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPFOLD_SERVER", started.address)
        yield started


@pytest.fixture(scope="session")
def other_server():
    with serving() as started:
        yield started


@pytest.fixture
def folder(tmp_path_factory):
    """Short enough for the path of a socket."""
    return tmp_path_factory.mktemp("s")


@pytest.fixture
def client(server):
    with warpfold.Client(server.address) as made:
        yield made
        for array in made.residents():
            array.delete()
        for table in made.tables():
            made.delete(table.name)


@pytest.fixture
def relay(client, folder, server):
    """It asks for `client`, which deletes what a test has left on the server."""
    with relaying(folder, server) as started:
        yield started


@pytest.fixture(params=["client", "process"])
def either(request):
    """A client, and then the package, whose functions must do the same."""
    if request.param == "client":
        return request.getfixturevalue("client")
    pytest.importorskip("warpfold._native", reason="the extension is not built")
    return warpfold


@pytest.fixture
def set_chunk_bytes(monkeypatch):
    """With a few bytes a message, a tiny array takes the way of a large one."""

    def apply(size):
        for module in (calls, wire_request):
            monkeypatch.setattr(module, "CHUNK_BYTES", size)

    return apply


@pytest.fixture
def rpcs(monkeypatch):
    """The method and the connection of each RPC, in order."""
    made = []
    for name in ("unary", "stream"):
        real = getattr(Connection, name)

        def spy(self, method, *args, real=real, **kwargs):
            made.append((method, self))
            return real(self, method, *args, **kwargs)

        monkeypatch.setattr(Connection, name, spy)
    return made


@pytest.fixture
def striped(client, monkeypatch):
    """A client that stripes whatever has a few thousand bytes."""
    monkeypatch.setattr(striping, "STRIPE_BYTES", 1000)
    with warpfold.Client(client.address, connections=3) as made:
        yield made
