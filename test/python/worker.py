"""Runs the snippets that test/support/worker.ts sends: a JSON line in, a JSON line out."""

import json
import os
import sys
import traceback

from json_rows import plain

# Whatever a snippet or a library prints must stay out of the replies. This runs on import, so that a
# process which is started before `serve`, such as Spark's JVM, does not inherit their pipe.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def serve(scope):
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
