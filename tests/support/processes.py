"""Runs Python source in a process of its own."""

import os
import subprocess
import sys
import textwrap

PATIENCE = 600  # seconds; only a hang, even with a cold cache on a busy machine


def start(*sources, stderr=subprocess.PIPE, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, sources))],
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


def finish(process):
    """The output of a process that must end well."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run(*sources, **keywords):
    return finish(start(*sources, **keywords))
