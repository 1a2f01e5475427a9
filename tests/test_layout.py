import platform
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_source_root_does_not_hide_the_standard_librarys_platform():
    for trap in ("platform/__init__.py", "platform/conftest.py", "tests/platform"):
        assert not (ROOT / trap).exists()
    assert platform.python_version()


def test_help_lists_every_verb_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "depthscene", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"torch", "ray", "mlflow", "numpy", "pyarrow", "matplotlib", "pydantic"}

    import depthscene
    from depthscene.cli import VERBS

    for verb in VERBS:
        assert verb in result.stdout
        assert callable(getattr(depthscene, verb))
