"""Other builds of the kernels, made in a copy of the project."""

import os
import shutil
import subprocess
import sys

from benchmarks.corpus import PROJECT


def copy_project(folder):
    """The sources, without anything that was built. An earlier copy is brought up to date."""
    unwanted = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "*.so", "__pycache__")
    return shutil.copytree(PROJECT, folder, ignore=unwanted, dirs_exist_ok=True)


def build_copy(folder, **environment):
    """Build a copy in place, with these variables set for setup.py. Gives what that printed."""
    done = subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"],
        cwd=copy_project(folder),
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
