"""Add an `embedding` column to Parquet files with Ray Data, with one session in each actor.

    pip install "ray[data]" huggingface_hub tokenizers
    python -m examples.batch_inference texts/ embedded/ --column text --actors 2

It starts Ray on this machine, or joins the cluster that RAY_ADDRESS names. There, each node needs
pyonnx and this folder, but not the model's files: the session travels to the actors as a pickle.
"""

import argparse
import os

import pyarrow as pa
import ray

from examples.embedder import Embedder


class AddEmbeddings:
    def __init__(self, embedder: Embedder, column: str) -> None:
        self.embedder, self.column = embedder, column

    def __call__(self, batch: pa.Table) -> pa.Table:
        vectors = self.embedder.embed(batch[self.column].fill_null("").to_pylist())
        lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return batch.append_column("embedding", lists)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a Parquet file, or a folder of them")
    parser.add_argument("destination", help="the folder to write")
    parser.add_argument("--column", default="text", help="the column that holds the texts")
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="cores for each actor")
    options = parser.parse_args()

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(include_dashboard=False)
    ray.data.read_parquet(options.source).map_batches(
        AddEmbeddings,
        fn_constructor_args=(Embedder(options.threads), options.column),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=options.actors),
        num_cpus=options.threads,
        batch_format="pyarrow",
        batch_size=32,
    ).write_parquet(options.destination)


if __name__ == "__main__":
    main()
