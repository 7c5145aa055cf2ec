"""Runs commands under caps on memory and processor time, and prints each one's exit status.

Each line of standard input is `[folder, arguments]` in JSON. A command gets a process of its own,
which writes to `output.txt` in that folder. It is forked, so that the imports are paid for once.
"""

import json
import os
import resource
import sys

import netcli.training.project  # noqa: F401
from netcli.cli import main

CAPS = {resource.RLIMIT_AS: 2**31, resource.RLIMIT_CPU: 30, resource.RLIMIT_CORE: 0}


def run(folder, arguments):
    os.chdir(folder)
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    for kind, limit in CAPS.items():
        resource.setrlimit(kind, (limit, limit))
    main(arguments)  # which exits


if __name__ == "__main__":
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            run(*json.loads(line))
