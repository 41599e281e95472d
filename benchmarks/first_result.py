"""Load a corpus model, run it once and print the peak memory in MB. `startup` times this."""

import sys

from benchmarks.corpus import CorpusModel
from benchmarks.engines import ENGINES
from benchmarks.timing import peak_megabytes

if __name__ == "__main__":
    engine, name, threads = sys.argv[1:]
    model = CorpusModel(name)
    ENGINES[engine](str(model.path), int(threads))(model.inputs())
    print(peak_megabytes(), flush=True)
