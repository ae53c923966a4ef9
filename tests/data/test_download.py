import gzip
import http.server
import threading

import pytest

from tests.data.archives import MEMBER_BYTES, build_gzip_with_wrong_crc, build_tar

ARCHIVE = gzip.compress(build_tar())
RESPONSES = {
    "/games.tgz": ARCHIVE,
    "/interrupted.tgz": ARCHIVE,
    "/login": b"<html>Please log in</html>",
    "/wrong-crc.tgz": build_gzip_with_wrong_crc(),
    "/no-trailer.tgz": ARCHIVE[:-8],
    "/truncated.tar": build_tar()[: 2 * MEMBER_BYTES],
}


class RequestHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in RESPONSES:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(RESPONSES[self.path]))
        self.end_headers()
        self.wfile.write(RESPONSES[self.path][: 50 if self.path == "/interrupted.tgz" else None])

    def log_message(self, *_):
        """Keep the request log out of stderr, which the tests inspect."""


@pytest.fixture
def server_url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_archive_is_downloaded_once_and_can_be_prepared(server_url, run_json, tmp_path):
    path = tmp_path / "new/games.tgz"
    for expected_downloaded in True, False:
        summary = run_json("fetch", "--url", f"{server_url}/games.tgz", "--out", path)
        assert summary == {"file": str(path), "bytes": len(ARCHIVE), "downloaded": expected_downloaded}
    assert run_json("prepare", path, "--out", tmp_path / "out.h5")["games"] == 3


@pytest.mark.parametrize(
    ("resource", "expected_message"),
    [
        ("interrupted.tgz", "interrupted after 50"),
        ("login", "not a complete tar"),
        ("wrong-crc.tgz", "CRC"),
        ("no-trailer.tgz", "not a complete tar"),
        ("truncated.tar", "not a complete tar"),
        ("absent", "404"),
    ],
)
def test_failed_download_leaves_no_file(server_url, run_expecting_error, tmp_path, resource, expected_message):
    url = f"{server_url}/{resource}"
    assert expected_message in run_expecting_error("fetch", "--url", url, "--out", tmp_path / "games.tgz")
    assert not list(tmp_path.iterdir())


def test_other_file_is_replaced_only_with_force(server_url, run_json, run_expecting_error, tmp_path):
    path = tmp_path / "games.tgz"
    path.write_text("user data")
    command = "fetch", "--url", f"{server_url}/games.tgz", "--out", path
    assert "--force" in run_expecting_error(*command)
    assert path.read_text() == "user data"
    run_json(*command, "--force")
    assert path.read_bytes() == ARCHIVE
