"""Runs the snippets that test/support/worker.ts sends: a JSON line in, a JSON line out."""

import json
import os
import sys
import traceback

from json_rows import plain


def take_stdout():
    """Gives the pipe for replies. Whatever is printed from now on, by a new process too, goes to stderr."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return replies


def serve(scope, replies):
    for line in sys.stdin.buffer:
        request = json.loads(line)
        variables = {**scope, "args": request.get("args"), "result": None}
        try:
            exec(compile(dedent(request["code"]), "<snippet>", "exec"), variables)
            reply = {"result": plain(variables["result"])}
        except BaseException:  # A panic in Rust is no Exception.
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), file=replies, flush=True)


def dedent(code):
    """Lets a snippet be indented like the test around it, without changing its strings."""
    return f"if True:\n{code}" if code.lstrip("\n")[:1].isspace() else code
