"""Find the sentences that are nearest in meaning to a query, with all-MiniLM-L6-v2.

python -m examples.semantic_search "How do I make my code run faster?"
"""

import sys
import time
import zlib
from collections.abc import Callable

import numpy as np
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from onnx import TensorProto, helper, numpy_helper

import pyonnx
from examples.embedder import REPOSITORY, Embedder

QUERY = "What should I cook for dinner tonight?"
SENTENCES = [
    "The train to Edinburgh leaves from platform four.",
    "Simmer the tomatoes with garlic, then toss them with the pasta.",
    "A profiler shows where a program spends its time.",
    "Roast chicken is an easy dinner to cook.",
    "Heavy rain is expected over the weekend.",
    "The goalkeeper saved a penalty in the last minute.",
]

Embed = Callable[[list[str]], np.ndarray]


def spelling_model(buckets: int = 4096, width: int = 512) -> Embed:
    """Sums a random vector for each three letters, so it knows spelling but not meaning."""
    table = np.random.default_rng(0).standard_normal((buckets, width), np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "ids"], ["vectors"]),
            helper.make_node("ReduceMean", ["vectors"], ["embedding"], axes=[0], keepdims=0),
        ],
        "spelling",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, ["length"])],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [width])],
        [numpy_helper.from_array(table, "table")],
    )
    session = pyonnx.InferenceSession(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    )

    def trigrams(text: str) -> np.ndarray:
        letters = f"  {text.lower()} ".encode()
        return np.array([zlib.crc32(letters[i : i + 3]) % buckets for i in range(len(letters) - 2)])

    return lambda texts: np.stack([session(ids=trigrams(text))["embedding"] for text in texts])


def main() -> None:
    query = " ".join(sys.argv[1:]) or QUERY
    try:
        embed = Embedder().embed
    except (LocalEntryNotFoundError, HfHubHTTPError):
        print(f"{REPOSITORY} can't be downloaded; this machine may be offline.")
        print("Using a small model built here instead, which compares spelling, not meaning.\n")
        embed = spelling_model()

    start = time.perf_counter()
    vectors = embed([query, *SENTENCES])
    elapsed = time.perf_counter() - start
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    print(f"Nearest to: {query}\n")
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], SENTENCES), reverse=True):
        print(f"{similarity:6.2f}  {sentence}")
    print(f"\nEmbedded {len(vectors)} sentences in {elapsed * 1e3:.1f} ms.")


if __name__ == "__main__":
    main()
