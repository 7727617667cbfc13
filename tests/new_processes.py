"""Processes that have not met skdeep, without the seconds that its dependencies take to import.

Run as a script, this imports those once. Then it forks for each line of its input, and answers with a line.
"""

import json
import os
import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module, invalidate_caches
from io import StringIO

import numba


def start(code, folder, variables):
    """Run the code as ``python -c`` would. Returns the process, and a pipe with its output or its traceback."""
    reader, writer = os.pipe()
    if process := os.fork():
        os.close(writer)
        return process, reader
    with redirect_stdout(StringIO()) as printed:
        try:
            os.chdir(folder)
            sys.path[0] = folder
            invalidate_caches()
            os.environ.clear()
            os.environ.update(variables)
            numba.config.reload_config()
            exec(code, {})
        except BaseException:
            traceback.print_exc(file=printed)
    os.write(writer, printed.getvalue().encode())
    os._exit(0)


def finish(process, reader):
    with open(reader) as pipe:
        printed = pipe.read()
    return f"status {status}" if (status := os.waitpid(process, 0)[1]) else printed


if __name__ == "__main__":
    for name in "sklearn.ensemble", "sklearn.linear_model", "sklearn.model_selection", "narwhals":
        import_module(name)
    numba.cfunc("void()")(lambda: None)  # the compiler is slow to start too
    for line in sys.stdin:
        count, *arguments = json.loads(line)
        running = [start(*arguments) for _ in range(count)]
        print(json.dumps([finish(*each) for each in running]), flush=True)
