"""`hf://` addresses, and the real `huggingface_hub` against a server on the loopback."""

import functools
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

from netcli.errors import InputError
from netcli.interchange.hub import HubFile

CONTENT, COMMIT = b"weights", "a" * 40
FILE = HubFile("someone/small", None, "w.safetensors")


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        status, headers = self.server.answer
        self.send_response(status)
        for name, value in {"Content-Length": len(CONTENT), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.answer = [], (200, {"ETag": '"abc"', "X-Repo-Commit": COMMIT})
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        template = "HUGGINGFACE_CO_URL_TEMPLATE"  # of which older releases keep a copy
        monkeypatch.setattr(file_download, template, settings[template], raising=False)
        assert huggingface_hub.hf_hub_url("a/b", "c").startswith(endpoint)
        download = functools.partial(
            huggingface_hub.hf_hub_download, cache_dir=tmp_path, token=False
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the library's retries
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("written", "revision", "in_url"),
    [
        ("someone/small", None, "main"),
        ("models/someone/small@v1.0", "v1.0", "v1.0"),
        ("someone/small@refs/pr/12", "refs/pr/12", "refs%2Fpr%2F12"),
        ("someone/small@refs%2Fpr%2F12", "refs/pr/12", "refs%2Fpr%2F12"),
        ("someone/small@refs/convert/a-b.c", "refs/convert/a-b.c", "refs%2Fconvert%2Fa-b.c"),
        ("someone/small@release%2fv2", "release/v2", "release%2Fv2"),
        ("someone/small@v1+fp16", "v1+fp16", "v1%2Bfp16"),
    ],
)
def test_a_revision_is_sent_to_the_hub_intact(hub, written, revision, in_url):
    file = HubFile.parse(f"hf://{written}/folder/w.safetensors")
    assert file == HubFile("someone/small", revision, "folder/w.safetensors")
    assert HubFile.parse(str(file)) == file  # as the run's own config holds it
    assert file.fetch(None).read_bytes() == CONTENT
    assert set(hub.paths) == {f"/someone/small/resolve/{in_url}/folder/w.safetensors"}


@pytest.mark.parametrize(
    "written",
    [
        "a/b@",
        "a/b@refs/pr",
        "a/b@refs/pr/1x",
        "a/b@refs/heads/main",
        "a/b@%2E%2E%2Fc",
        "a/b@%2Fc",
        "a/b@c%00",
        "a/b@c%5C..",
        "datasets/a/b",
        "spaces/a/b",
        "models/a",
    ],
)
def test_an_address_that_names_no_model_or_revision(written):
    assert HubFile.parse(f"hf://{written}/w.safetensors") is None


@pytest.mark.parametrize(
    ("status", "headers", "cause", "hint"),
    [
        (429, {}, "rate limit", "wait a few minutes"),
        (401, {"X-Error-Code": "GatedRepo"}, "is gated", "request access"),
        (403, {"X-Error-Code": "GatedRepo"}, "is gated", "huggingface.co/someone/small"),
        (401, {"X-Error-Code": "RepoNotFound"}, "has no model", "check its name"),
        (
            401,
            {"X-Error-Message": "Invalid credentials in Authorization header"},
            "invalid",
            "HF_TOKEN",
        ),
        (403, {}, "forbidden", "fine-grained token"),
        (403, {"X-Error-Message": "Access to this resource is disabled."}, "disabled", "another"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "no such revision", "%2F"),
        (404, {"X-Error-Code": "EntryNotFound"}, "no such file", "lists its files"),
        (404, {}, "status 404", "check the address"),
        (503, {}, "status 503", "try again later"),
    ],
)
def test_each_http_error_has_its_own_hint(hub, status, headers, cause, hint):
    hub.answer = status, headers
    with pytest.raises(InputError) as raised:
        FILE.fetch(None)
    (problem,) = raised.value.problems
    assert cause in problem.message
    assert hint in problem.help


def test_a_cached_copy_is_used_when_rate_limited(hub):
    path = FILE.fetch(None)
    hub.answer = 429, {}
    assert FILE.fetch(None) == path
