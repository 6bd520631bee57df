import hashlib
import http.server
import threading

import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.tables.sources import locate

CONTENT = b"T,c2\n800,1\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server that has /runs.csv and lists what it was asked for. Downloads stay in tmp_path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(200 if self.path == "/runs.csv" else 404)
            self.end_headers()
            self.wfile.write(CONTENT)

        def log_message(self, *arguments):
            pass

    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LOOPDESIGN_DATA", raising=False)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def public(server, path="runs.csv", sha256=SHA256):
    return TableFile(file="runs.csv", url=f"http://127.0.0.1:{server.server_port}/{path}", sha256=sha256)


def test_a_public_file_is_downloaded_once(server, tmp_path):
    paths = [locate(tmp_path, public(server)) for _ in range(2)]
    assert [path.read_bytes() for path in paths] == [CONTENT] * 2
    assert paths[0].is_relative_to(tmp_path / "cache")
    assert server.asked == ["/runs.csv"]


@pytest.mark.parametrize("fault", [{"path": "gone.csv"}, {"sha256": "0" * 64}])
def test_a_failed_download_says_where_to_put_a_copy_and_leaves_nothing(server, tmp_path, fault):
    with pytest.raises(InputError, match=r"(?s)could not be fetched.*LOOPDESIGN_DATA"):
        locate(tmp_path, public(server, **fault))
    assert not list(tmp_path.rglob("*.csv"))


def test_the_right_local_copy_spares_the_download(server, tmp_path, monkeypatch):
    for name, content in {"a": b"another table", "b": CONTENT}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        (tmp_path / "data" / name / "runs.csv").write_bytes(content)
    monkeypatch.setenv("LOOPDESIGN_DATA", str(tmp_path / "data"))
    assert locate(tmp_path, public(server)) == tmp_path / "data" / "b" / "runs.csv"
    assert server.asked == []


def test_a_file_that_is_missing_or_another_version_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        locate(tmp_path, TableFile(file="~runs.csv"))
    (tmp_path / "runs.csv").write_bytes(CONTENT + b"810,2\n")
    with pytest.raises(InputError, match="does not have the `sha256`"):
        locate(tmp_path, TableFile(file="runs.csv", sha256=SHA256))


def test_a_public_file_without_an_address_is_looked_for_and_else_explained(tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    monkeypatch.setenv("LOOPDESIGN_DATA", str(data))
    source = TableFile(file="runs.csv", obtain="Run convert.py.")
    with pytest.raises(InputError, match=r"has no copy\. Run convert\.py\."):
        locate(tmp_path, source)
    (data / "runs.csv").write_bytes(CONTENT)
    assert locate(tmp_path, source) == data / "runs.csv"
