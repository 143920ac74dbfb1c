import pytest
from hypothesis import settings

from nightloop.demo.model import ScriptedModel

from harness import TOOLS, Lab

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Shared, so that the package managers are asked once rather than in every test."""
    assert (TOOLS / "claude").exists(), "run `make setup` first"
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def lab(tmp_path, cache):
    with ScriptedModel(None) as model:
        lab = Lab(tmp_path, model, cache)
        yield lab
        for process in lab.started:
            process.kill()
            process.wait()
