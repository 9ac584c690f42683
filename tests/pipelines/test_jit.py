"""Kernels are compiled from copies of the source, which the tests are free to change."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tidegraph import pipelines

SOURCE = Path(pipelines.__file__).parent


def copy_source(folder):
    return shutil.copytree(SOURCE, folder / "copied", ignore=shutil.ignore_patterns("__pycache__"))


def run(folder, script, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=inherited | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_only_one_module_calls_numbas_decorator():
    assert [file.name for file in SOURCE.rglob("*.py") if "njit" in file.read_text()] == ["jit.py"]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """Permissions do not stop root, but a file in the place of a folder stops everyone."""
    package, home, temporary = copy_source(tmp_path), tmp_path / "home", tmp_path / "temporary"
    for blocked in (home, *(file.with_name("__pycache__") for file in list(package.rglob("__init__.py")))):
        blocked.touch()
    temporary.mkdir()
    script = """
import copied.graph.neighbours, copied.models.dyrep, copied.models.tgc
from copied.signals.pair_table import PairTable, _rehash
print(len(PairTable.empty().grown_for(5).buckets), _rehash.stats.cache_path)"""
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(home)) | {"TMPDIR": str(temporary)}
    assert run(tmp_path, script, **folders) == "8 None"
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_cached_kernel_is_compiled_again_only_when_code_that_it_inlines_has_changed(tmp_path):
    signals = copy_source(tmp_path) / "signals"
    (signals / "__init__.py").write_text("")  # spares the import of torch
    (signals / "outer.py").write_text(
        "from .compiled import kernel\nfrom .inner import inner\n@kernel\ndef outer(): return inner()"
    )
    script = "from copied.signals.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    for value, expected in ((1, "1 0"), (1, "1 1"), (22, "22 0")):
        (signals / "inner.py").write_text(
            f"from .compiled import inlined\n@inlined\ndef inner(): return {value}"
        )
        assert run(tmp_path, script) == expected
