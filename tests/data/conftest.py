import pytest


@pytest.fixture
def save(tmp_path):
    """Write a table as CSV, with its index if that holds dates."""

    def to_csv(table, name="data.csv", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        table.to_csv(tmp_path / name, index=table.index.dtype.kind == "M", **options)
        return tmp_path / name

    return to_csv
