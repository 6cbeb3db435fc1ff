import pytest


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Saves bytes, or an ONNX model, under a name that says nothing of the format."""
    path = tmp_path_factory.mktemp("models") / "model.dat"

    def save(content):
        path.unlink(missing_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        return path

    return save
