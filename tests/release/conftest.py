import subprocess
from pathlib import Path

import pytest

RELEASE = "9cd1e47"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The variables under which a process runs the released code in place of ours."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "supervisor", "protocol"]
    packed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if packed.returncode:
        pytest.skip(f"needs a git clone that has the commit {RELEASE}")
    subprocess.run(["tar", "-xC", folder], input=packed.stdout, check=True)
    return {"PYTHONPATH": str(folder)}
