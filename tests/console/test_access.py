import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi import APIRouter
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from proctor import ProctorError
from proctor.console import server
from proctor.console.channel import Channel
from proctor.console.server import Address, file_within, is_loopback, serve

TOKEN = "a token of some length"
LOOPBACK = Address("127.0.0.1", 0)


@contextmanager
def served(root):
    router = APIRouter()
    router.add_api_route("/file", lambda name: file_within(root, name), methods=["GET", "POST"])
    channel = Channel(lambda command: None, lambda: None)
    with (
        serve("session", LOOPBACK, router, channel.router) as url,
        httpx.Client(base_url=url.split("?")[0], trust_env=False, timeout=60) as client,
    ):
        yield url, client


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "secret").write_text("outside")
    (folder / "study").mkdir()
    (folder / "study/video").write_text("inside")
    (folder / "study/link").symlink_to(folder / "secret")
    return folder / "study"


@pytest.fixture(scope="module")
def client(root):
    with served(root) as (_, client):
        yield client


@pytest.fixture
def as_if_on_a_network(monkeypatch):
    monkeypatch.setattr(server, "is_loopback", lambda host: False)


def opens_link(client, host=None, **options):
    port = client.base_url.port
    try:
        with connect(
            f"ws://{host or '127.0.0.1'}:{port}/link",
            sock=socket.create_connection(("127.0.0.1", port)),
            **options,
        ):
            return True
    except InvalidStatus:
        return False


def test_only_loopback_addresses_go_without_a_token():
    assert all(map(is_loopback, ["127.0.0.1", "localhost", "::1"]))
    assert not any(
        map(is_loopback, ["0.0.0.0", "", "::", "192.0.2.7", "localhost.example", "127.0.0.1.example"])
    )


@pytest.mark.parametrize("host", ["127.0.0.1:1", "LOCALHOST:9000", "[::1]:80", "[::1]"])
def test_a_tunnel_may_change_the_port(client, host):
    answer = client.post("/file?name=video", headers={"host": host, "origin": f"http://{host}"})
    assert answer.text == "inside"
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize("path", ["/", "/static/dom.js", "/file?name=video"])
@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "other.example", "origin": "http://other.example"},
        {"host": "192.0.2.7"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    ],
)
def test_other_sites_are_refused(client, path, headers):
    assert client.get(path, headers=headers).status_code == 403


def test_other_sites_get_no_websocket(client):
    assert opens_link(client, origin=f"http://127.0.0.1:{client.base_url.port}")
    assert not opens_link(client, origin="http://other.example")
    assert not opens_link(client, host="other.example")


def test_files_come_from_the_study_alone(client, root):
    for name in ("../secret", "link", str(root.parent / "secret"), ".", "absent"):
        assert client.get("/file", params={"name": name}).status_code == 404
    assert client.get("/file?name=video", headers={"range": "bytes=2-3"}).text == "si"


def test_any_other_address_needs_the_token(root, as_if_on_a_network):
    with served(root) as (url, client):
        assert len(urlsplit(url).query) > len("token=") + 20
        for query in ("", "&token=", "&token=wröng"):
            assert client.get(f"/file?name=video{query}").status_code == 403
        assert not opens_link(client)

        welcome = client.get(url)
        assert (welcome.status_code, welcome.headers["location"]) == (303, "/")
        assert client.get("/file?name=video").text == "inside"
        cookie = {"cookie": welcome.headers["set-cookie"].split(";")[0]}
        assert opens_link(client, additional_headers=cookie)
        assert opens_link(client, host="192.0.2.7", additional_headers=cookie)
        assert not opens_link(client, host="other.example", additional_headers=cookie)
        assert not opens_link(client, origin="http://other.example", additional_headers=cookie)


def test_a_lab_can_keep_one_token(root, as_if_on_a_network, monkeypatch):
    monkeypatch.setenv("PROCTOR_TOKEN", TOKEN)
    with served(root) as (_, client):
        client.get("/", params={"token": TOKEN})
        assert client.get("/file?name=video").text == "inside"
    monkeypatch.setenv("PROCTOR_TOKEN", "1234")
    with pytest.raises(ProctorError, match="too short"), served(root):
        pass


def test_a_busy_port_names_the_cure(client):
    for port in (client.base_url.port, 70_000):
        with (
            pytest.raises(ProctorError, match="Choose another --port"),
            serve("session", Address("127.0.0.1", port)),
        ):
            pass
