import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from examples.embedder import REPOSITORY

_FILES = "config.json special_tokens_map.json tokenizer.json tokenizer_config.json onnx/model.onnx"


@pytest.fixture(scope="session")
def minilm_folder(tmp_path_factory):
    """MiniLM's files in one folder. They are in Hugging Face's cache from here on."""
    folder = tmp_path_factory.mktemp("minilm")
    try:
        for name in _FILES.split():
            (folder / name.rpartition("/")[2]).symlink_to(hf_hub_download(REPOSITORY, name))
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        pytest.skip(f"MiniLM can't be downloaded: {error}")
    return folder
