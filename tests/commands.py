"""Commands run in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout

from metric_learning.cli.main import main


def run_command(*words, status=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        returned = main([str(word) for word in words])
    assert returned == status, out.getvalue() + err.getvalue()
    return out.getvalue(), err.getvalue()


def output_of(*words):
    return run_command(*words)[0]


def refusal(*words):
    return run_command(*words, status=2)[1]
