import pytest

from vyre_algorithms.graph import read_graph


@pytest.fixture
def read(tmp_path):
    def save_and_read(name, data, **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_graph(tmp_path / name, **options)

    return save_and_read
