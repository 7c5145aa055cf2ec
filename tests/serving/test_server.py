import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.inference.support import customers, fit
from tests.serving.support import running, serving
from tests.support import netcli, netcli_json, posix_only

FRAME = customers(600).with_row_index("id")
ROWS = [row | {"id": f"+44 {at}"} for at, row in enumerate(customers(80, seed=1).to_dicts())]
ROWS[1]["a"] = None
ROW = ROWS[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "churn"
    return fit(FRAME, "left", ensemble=True, out=out, id="id").run


@pytest.fixture(scope="module")
def server(run):
    with serving(run, "--max-body", 0.5) as found:
        yield found


@pytest.mark.parametrize("count", [1, 3, 80])
@pytest.mark.parametrize(
    "options", [{}, {"interval": 0.8, "costs": "1,9"}, {"explain": True, "threshold": 0.9}]
)
def test_it_answers_as_predict_does(server, run, options, count, tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS[:count]))
    flags = [f"--{key}" + f"={x}" * (x is not True) for key, x in options.items()]
    wanted = netcli_json("predict", run, "rows.json", *flags)["predictions"]
    found = server.post(ROWS[:count], "&".join(f"{key}={x}" for key, x in options.items()))
    assert found == [pytest.approx(row, abs=1e-5) for row in wanted]
    assert [*found[0]] == [*wanted[0]]


def test_it_describes_itself(server):
    assert server.request("GET", "/health") == (200, {"status": "ok", "model": "churn"})
    schemas = server.request("GET", "/openapi.json")[1]["components"]["schemas"]
    assert schemas["Instance"]["required"] == ["a", "b", "c", "noise", "plan"]
    assert schemas["Instance"]["properties"]["plan"]["examples"] == ["basic", "plus", "pro"]
    jsonschema.validate(ROWS[1], schemas["Instance"])
    (reply,) = server.post([ROW], "explain&interval=0.5")
    jsonschema.validate(reply, schemas["Prediction"])
    assert reply.keys() == schemas["Prediction"]["properties"].keys()


def test_rows_may_be_written_as_a_file_would_have_them(server):
    (wanted,) = server.post([{name: ROW[name] for name in ("a", "b", "c", "noise", "plan")}])
    loose = {name.upper(): f" {x} " for name, x in ROW.items() if name != "id"}
    assert server.post([loose, [ROW[x] for x in ("a", "b", "c", "noise", "plan")]]) == [wanted] * 2


def test_a_changed_row_gets_a_warning(server):
    body = json.dumps({"instances": [ROW | {"plan": "gold"}]})
    (warning,) = server.request("POST", "/predict", body)[1]["warnings"]
    assert warning.startswith("`plan` has a value that training never saw")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW | {"b": "lots"}, "`b` is a column of numbers, but `lots` is not a number"),
        (ROW | {"b": 1e300}, "`b` is a column of numbers"),
        (ROW | {"b": float("inf")}, "`b` is a column of numbers"),
        (ROW | {"plan": ["pro"]}, "`plan` must be a single value, but is a list"),
        ({"a": 1, "b": 2, "noise": 0, "plan": "pro"}, "it lacks `c`"),
        ("rows.csv", "it must be an object with `a`"),
        ({"path": "rows.csv"}, "it lacks `a`"),
    ],
)
@pytest.mark.parametrize("before", [2, 70])
def test_a_bad_row_is_named(server, row, cause, before):
    error = server.post([*ROWS[:before], row], status=400)
    assert error.startswith(f"row {before + 1} (instances[{before}]): {cause}"), error


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/predict", b"", 400, "not valid JSON"),
        ("/predict", b"\xff\xfe", 400, "not valid JSON"),
        pytest.param("/predict", b"[" * 100_000, 400, "nested too deeply", id="deep"),
        ("/predict", b'{"instances": []}', 400, "one or more `instances`"),
        ("/predict", b'{"instances": "rows.csv"}', 400, "one or more `instances`"),
        ("/predict?interval=2", None, 400, "between 0 and 1"),
        ("/predict?interval=0.9999", None, 400, "held-out rows"),
        ("/predict?explain=perhaps", None, 400, "true or false"),
        ("/predict?costs=1", None, 400, "`costs` takes"),
        ("/predict?history=1", None, 400, "`history` is for"),
        ("/predict?output=x", None, 400, "no parameter `output`"),
        ("/other", None, 404, "Not Found"),
        ("/health", None, 405, "Not Allowed"),
    ],
)
def test_a_bad_request_leaves_it_running(server, path, body, status, message):
    body = json.dumps({"instances": [ROW]}) if body is None else body
    found, reply = server.request("POST", path, body)
    assert found == status and message in reply["error"]
    assert len(server.post([ROW])) == 1


def test_a_large_body_is_refused_before_it_is_sent(server):
    connection = server.connect()
    connection.putrequest("POST", "/predict")
    connection.putheader("content-length", 10**12)
    connection.endheaders()
    reply = connection.getresponse()
    assert (reply.status, json.load(reply)) == (413, {"error": "a body may have at most 500.0 kB"})
    connection.close()


def test_other_limits(server):
    assert server.request("POST", "/predict", (b" " * 1000 for _ in range(501)))[0] == 413
    assert "1,000 rows" in server.post([ROW] * 1001, "explain=true", status=413)


def test_clients_at_once_each_get_their_own_answers(server):
    def ask(at):
        return server.post(ROWS[at : at + (1, 40)[at % 2]], "explain" * (at % 8 == 0))[0]

    wanted = server.post(ROWS)
    with ThreadPoolExecutor(16) as pool:
        for found, own in zip(pool.map(ask, range(80)), wanted, strict=True):
            assert {key: found[key] for key in own} == pytest.approx(own, abs=1e-5)


WITHOUT_COMPILING = """
import sys, netcli
from netcli.api import models
from netcli.backends.cpu.backend import CpuBackend

def announce(url):
    del CpuBackend.compile
    print(url, file=sys.stderr, flush=True)

models._announce = announce
netcli.load(sys.argv[1]).serve(port=0)
"""


def test_no_request_compiles_and_python_can_serve(run):
    with running("-c", WITHOUT_COMPILING, run) as server:
        for count in (1, 9, 80, 2000):
            for query in ("", "interval=0.9", "explain")[: 2 + (count < 100)]:
                assert len(server.post((ROWS * 25)[:count], query)) == count


@posix_only
def test_sigterm_lets_a_request_finish(run):
    body = json.dumps({"instances": ROWS}).encode()
    with serving(run) as server:
        connection = server.connect()
        connection.putrequest("POST", "/predict?explain")
        connection.putheader("content-length", len(body))
        connection.endheaders(body[:100])
        server.post([ROW])  # so the first has surely begun
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            for _ in range(600):
                socket.create_connection(("127.0.0.1", server.port)).close()
                time.sleep(0.05)
        connection.send(body[100:])
        assert len(json.load(connection.getresponse())["predictions"]) == len(ROWS)
        assert (server.process.wait(60), server.process.stderr.read()) == (0, "")


def test_a_port_that_is_taken(server, run):
    assert "cannot listen on" in netcli("serve", run, "--port", server.port, status=2).stderr
