import pytest

from nightloop.plans.file import PlanFile


@pytest.fixture
def plan(tmp_path):
    """Saves the text byte for byte, and reads it as a plan."""

    def save_and_read(text, name="plan.md", known=None):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return PlanFile(path, known or {})

    return save_and_read
