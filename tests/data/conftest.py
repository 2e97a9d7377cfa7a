import gzip

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes under a name, compressed if that ends in .gz, and returns the path."""

    def write(name, content):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return write
