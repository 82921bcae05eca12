import pytest

from mel_jupyter.store.blobs import BlobStore
from tests.view.story import Story


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path / "blobs")


@pytest.fixture
def story():
    return Story()
