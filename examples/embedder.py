"""Sentence embeddings from all-MiniLM-L6-v2, for the other examples."""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pyonnx

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256


class Embedder:
    """Gives a unit vector for each text. It pickles, with the model inside."""

    def __init__(self, threads: int | None = None) -> None:
        path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        self.session = pyonnx.InferenceSession(path, threads=threads)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.tokenizer.enable_padding()

    def embed(self, texts: list[str]) -> np.ndarray:
        feeds = self._feeds(texts)
        return _pooled(self.session.run(None, feeds)[0], feeds["attention_mask"])

    async def embed_async(self, texts: list[str]) -> np.ndarray:
        feeds = self._feeds(texts)
        return _pooled((await self.session.run_async(None, feeds))[0], feeds["attention_mask"])

    def _feeds(self, texts: list[str]) -> dict[str, np.ndarray]:
        encoded = self.tokenizer.encode_batch(texts)
        ids = np.array([text.ids for text in encoded])
        mask = np.array([text.attention_mask for text in encoded])
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def _pooled(tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
    sums = tokens.sum(axis=1, where=mask[..., None] == 1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
