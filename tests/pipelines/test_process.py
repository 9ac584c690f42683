import subprocess
import sys

import pytest

PROGRAM = """
import sys
from tidegraph.pipelines.process import whole_process
with whole_process():
    import atexit, tempfile
    atexit.register(print, "handled")
    left = tempfile.TemporaryDirectory(dir=".")
    print("unflushed", end=" ")
    {}
"""


@pytest.mark.parametrize(
    ("ending", "code"),
    [("pass", 0), ("sys.exit()", 0), ("sys.exit(2)", 2), ("sys.exit('no')", 1), ("1 / 0", 1)],
)
def test_a_quick_exit_keeps_the_code_the_output_and_the_handlers(ending, code, tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(ending)], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (code, b"unflushed handled\n")
    assert not list(tmp_path.iterdir())
