"""The serving examples, on the real uvicorn and Ray, on loopback."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.corpus import PROJECT
from examples.embedder import Embedder

pytestmark = [pytest.mark.full, pytest.mark.download, pytest.mark.usefixtures("minilm_folder")]
OFFLINE = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": HF_HUB_CACHE}
TEXTS = [f"Platform {n} is for the train to {'the far ' * (n % 5)}north." for n in range(40)]


@pytest.fixture(scope="module")
def expected():
    return Embedder().embed(TEXTS)


@pytest.fixture
def post():
    pytest.importorskip("fastapi")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = "--factory", "examples.embedding_service:create_app"
        command = [sys.executable, "-m", "uvicorn", *app, "--fd", str(listener.fileno())]
        server = subprocess.Popen(command, cwd=PROJECT, env=OFFLINE, pass_fds=[listener.fileno()])
        address = listener.getsockname()

    def post(texts):
        connection = http.client.HTTPConnection(*address, timeout=120)
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/embed", json.dumps({"texts": texts}), headers)
        response = connection.getresponse()
        return response.status, json.load(response)

    yield post
    server.terminate()
    server.wait()


def test_the_service_answers_concurrent_requests(post, expected):
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(post, [TEXTS[i : i + 5] for i in range(0, len(TEXTS), 5)]))
    assert {status for status, _ in replies} == {200}
    vectors = np.concatenate([body["embeddings"] for _, body in replies])
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    assert post([])[0] == post(["a"] * 65)[0] == post(["a" * 10_001])[0] == 422


def test_batch_inference_on_ray(tmp_path, expected):
    pytest.importorskip("ray")
    import pyarrow as pa
    from pyarrow import parquet

    (tmp_path / "texts").mkdir()
    rows = pa.table({"id": range(len(TEXTS)), "text": TEXTS})
    for start in (0, 20):
        parquet.write_table(rows.slice(start, 20), tmp_path / "texts" / f"{start}.parquet")
    # Unless this file names the provider, Ray asks the clouds' metadata addresses for it, even
    # with usage reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with tempfile.TemporaryDirectory() as short:  # The paths of Ray's sockets have a limit.
        on_loopback = {
            "HOME": str(tmp_path),
            "RAY_ADDRESS": "local",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, the node is 127.0.0.1.
            "RAY_OVERRIDE_RESOURCES": '{"CPU": 3}',
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        arguments = tmp_path / "texts", tmp_path / "embedded", "--actors", "2"
        command = [sys.executable, "-m", "examples.batch_inference", *arguments]
        subprocess.run(command, cwd=PROJECT, env=OFFLINE | on_loopback, check=True, timeout=600)
    written = parquet.read_table(tmp_path / "embedded").sort_by("id")
    assert written["text"].to_pylist() == TEXTS
    np.testing.assert_allclose(written["embedding"].to_pylist(), expected, atol=1e-5)
