"""`netcli serve` as a process of its own."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def request(self, method, path, body=None):
        connection = self.connect()
        try:
            connection.request(method, path, body)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read(), parse_constant=int)  # which refuses NaN
        finally:
            connection.close()

    def post(self, instances, query="", status=200):
        found, reply = self.request(
            "POST", f"/predict?{query}", json.dumps({"instances": instances})
        )
        assert found == status, reply
        return reply["predictions"] if status == 200 else reply["error"]


@contextmanager
def running(*arguments, **environment):
    """Run Python with these arguments, until it says where it is serving."""
    command = [sys.executable, *map(str, arguments)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as process:
        try:
            line = process.stderr.readline()
            found = re.search(r"http://127\.0\.0\.1:(\d+)", line)
            assert found, line + process.stderr.read()
            yield Server(process, int(found[1]))
        finally:
            process.kill()


def serving(run, *options, **environment):
    return running("-m", "netcli", "serve", run, "--port", 0, *options, **environment)
