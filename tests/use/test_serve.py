import io
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address

import httpx
import psutil
import pytest
from PIL import Image

import depthscene
from depthscene import UserError
from depthscene.runtime.serve.routes import MAX_UPLOAD_BYTES

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def client(cluster, trained, captures):
    server = depthscene.serve(trained, port=0, intrinsics=captures.sensor["intrinsics"])
    with server, httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client:
        yield client


def upload(client, rgb, depth=None, **fields):
    files = {"rgb": ("a.jpg", rgb)} | ({"depth": ("a.png", depth)} if depth else {})
    return client.post("/predict", files=files, data={"depth_unit": "mm"} | fields)


def test_32_clients_each_get_their_own_answer(client, captures, assert_agrees):
    """Every fifth upload is damaged, and shares its batch with sound ones."""
    files = [[file.read_bytes() for file in pair] for pair in captures.pairs]
    rows = [place % len(files) for place in range(160)]
    uploads = [files[row] if place % 5 else [b"junk"] for place, row in enumerate(rows)]
    with ThreadPoolExecutor(32) as clients:
        responses = list(clients.map(lambda each: upload(client, *each), uploads))

    assert [r.status_code for r in responses] == [422, 200, 200, 200, 200] * 32
    del responses[::5], rows[::5]
    answers = [response.json() for response in responses]
    shares = [list(answer["probabilities"].values()) for answer in answers]
    assert_agrees([answer["label"] for answer in answers], shares, rows)


def test_bad_uploads_are_refused_by_name_and_serving_goes_on(client, captures):
    rgb, depth = (file.read_bytes() for file in captures.pairs[0])
    Image.new("1", (11_000, 11_000)).save(vast := io.BytesIO(), "PNG")
    Image.new("RGB", (2000, 1)).save(strip := io.BytesIO(), "PNG")
    Image.new("I;16", (2000, 1), 2000).save(strip_depth := io.BytesIO(), "PNG")
    head = b'--x\r\nContent-Disposition: form-data; name="rgb"; filename="a"\r\n\r\n'
    multipart = {"content-type": "multipart/form-data; boundary=x"}
    undeclared = iter([head, *[bytes(1 << 20)] * (1 + (MAX_UPLOAD_BYTES >> 20))])

    for response, status, cause in [
        (upload(client, b"junk"), 422, "not an image"),
        (upload(client, b""), 422, "is empty"),
        (upload(client, rgb[:900]), 422, "truncated"),
        (upload(client, vast.getvalue()), 422, "past the limit"),
        (upload(client, strip.getvalue(), strip_depth.getvalue()), 422, "a strip"),
        (upload(client, rgb, rgb), 422, "The depth map: is a JPEG"),
        (upload(client, rgb, depth, depth_unit=""), 422, "unit is not declared"),
        (upload(client, rgb, depth, depth_unit="m"), 422, "absurd"),
        (upload(client, rgb, depth, intrinsics="nan"), 422, "not four numbers"),
        (upload(client, rgb, detph="x"), 422, "'detph' is not known"),
        (client.post("/predict", files=[("rgb", rgb)] * 2), 422, "given twice"),
        (client.post("/predict", json={"rgb": "a.jpg"}), 422, "multipart/form-data"),
        (client.post("/predict", content=b"junk", headers=multipart), 400, "multipart"),
        (upload(client, bytes(MAX_UPLOAD_BYTES)), 413, "32 MiB"),
        (client.post("/predict", content=undeclared, headers=multipart), 413, "32 MiB"),
    ]:
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), (
            response.text
        )
    assert upload(client, rgb, depth).json()["notice"] is None
    assert "has no depth" in upload(client, rgb).json()["notice"]
    assert client.get("/health").json()["status"] == "ok"


def test_everything_listens_on_loopback(client):
    listening = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            listening += [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
    assert client.base_url.port in [port for _, port in listening]
    addresses = {ip_address(host.removeprefix("::ffff:")) for host, _ in listening}
    assert all(address.is_loopback for address in addresses), listening


def test_openapi_describes_every_key_of_an_answer(client, captures):
    described = client.get("/openapi.json").json()["components"]["schemas"]["Prediction"]
    answer = upload(client, *(file.read_bytes() for file in captures.pairs[0])).json()
    assert set(described["properties"]) == set(answer) >= {"unknown", "sensors", "notice"}


def test_what_cannot_be_served_is_refused(client, trained, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="in use"):
        depthscene.serve(trained, port=taken.getsockname()[1])
    with pytest.raises(UserError, match="already runs"):
        depthscene.serve(trained, port=0)
    assert client.get("/health").status_code == 200
    monkeypatch.setitem(sys.modules, "python_multipart", None)
    with pytest.raises(UserError, match="the 'serve' extra"):
        depthscene.serve(trained)
