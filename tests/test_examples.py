import os
import subprocess
import sys

from benchmarks.corpus import PROJECT


def test_the_demo_runs_offline(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-m", "examples.semantic_search", "goalkeepers and penalties"],
        cwd=PROJECT,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)},
        text=True,
    )
    assert "offline" in printed
    assert "The goalkeeper" in printed.split("\n\n")[2].splitlines()[0]
