import re
import socket
import subprocess
import sys

import httpx

import demur

UNFINISHED = (
    b"POST /v1/decisions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b'Content-Length: 100\r\n\r\n{"probs": 0.5}'
)


def test_an_unfinished_request_is_not_recorded_and_does_not_keep_the_service_up(tmp_path):
    state = tmp_path / "live.db"
    demur.Monitor.open(state, classes=["a", "b"]).close()
    command = [sys.executable, "-m", "demur", "serve", state, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = httpx.URL(re.search(r"http://\S+", server.stderr.readline())[0])
            assert server.stderr.readline().startswith("warning: There is no token, so a proxy")
            with socket.create_connection((url.host, url.port)) as stalled:
                stalled.sendall(UNFINISHED)
                with socket.create_connection((url.host, url.port)) as dropped:
                    dropped.sendall(UNFINISHED)
                    assert httpx.get(url.join("/v1/status"), trust_env=False, timeout=60).is_success
                with socket.create_connection((url.host, url.port)) as proxy:
                    proxy.sendall(b"GET /v1/queue HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
                    assert proxy.recv(12) == b"HTTP/1.1 200"
                server.terminate()
                assert server.wait(60) == 143
            assert "looks forwarded: it is HTTP/1.0" in server.stderr.read()
        finally:
            server.kill()
    assert [file.name for file in tmp_path.iterdir()] == ["live.db"]
    with demur.Monitor.open(state) as monitor:
        assert monitor.status().rounds == 0
