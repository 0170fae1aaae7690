import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Starts the real command on a free loopback port, and gives a client for it."""
    pytest.importorskip("fastapi", reason="needs the serve extra")

    def start(*flags):
        state = tmp_path_factory.mktemp("service") / "live.db"
        command = [sys.executable, "-m", "demur", "serve", state, "--port", "0", *flags]
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(process.terminate)
        address = re.search(r"http://\S+", process.stderr.readline())[0]
        client = stack.enter_context(httpx.Client(base_url=address, trust_env=False, timeout=30))
        client.state = state
        return client

    with ExitStack() as stack:
        yield start
