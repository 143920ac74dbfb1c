import functools
from importlib import resources


def prompt(name: str, **values: object) -> str:
    return _template(name).format(**values).strip()


@functools.cache
def _template(name: str) -> str:
    return resources.files(__name__).joinpath(f"{name}.md").read_text("utf-8")
