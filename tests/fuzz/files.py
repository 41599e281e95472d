"""Fuzzes the reader with damaged files, guided by coverage: `python -m tests.fuzz.files SECONDS`.

A file that can be read goes on to be loaded. Any exception but a `pyonnx.Error` is a finding.
"""

import subprocess
import sys

import atheris

with atheris.instrument_imports(include=["pyonnx.formats", "pyonnx.ir", "pyonnx.passes.upgrade"]):
    import pyonnx

from tests.fuzz.findings import Findings
from tests.fuzz.graphs import PATIENCE, confine, raise_if_unforeseen
from tests.fuzz.seeds import WORKSPACE, load_seeds

_LONGEST_FILE = 2048
_WORKER = "--worker"


def _work(seconds):
    """Never returns: libFuzzer ends the process, and keeps what crashed or hung it."""
    findings, corpus = Findings("files"), WORKSPACE / "files"
    corpus.mkdir(exist_ok=True)
    for index, seed in enumerate(load_seeds()):
        if len(seed.model) <= _LONGEST_FILE:
            (corpus / f"seed-{index}").write_bytes(seed.model)

    def load(contents):
        try:
            try:
                pyonnx.InferenceSession(contents, threads=1)
            except pyonnx.Error as error:
                raise_if_unforeseen(error)
        except Exception as error:
            findings.add_exception(error, contents)

    confine()
    flags = f"-max_total_time={seconds} -max_len={_LONGEST_FILE} -timeout={PATIENCE} -verbosity=0"
    kept = f"-artifact_prefix={findings.folder}/"
    atheris.Setup([sys.argv[0], str(corpus), kept, "-print_final_stats=1", *flags.split()], load)
    atheris.Fuzz()


def main(seconds):
    findings = Findings("files")
    done = subprocess.run([sys.executable, "-m", __spec__.name, seconds, _WORKER])
    print(f"{len(findings)} findings")
    return int(done.returncode != 0 or len(findings) > 0)


if __name__ == "__main__":
    sys.exit(_work(sys.argv[1]) if _WORKER in sys.argv else main(sys.argv[1]))
