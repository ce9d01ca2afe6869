import functools

import pytest

from support import Project


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


@pytest.fixture(autouse=True)
def gpu_only_where_marked(request, monkeypatch):
    """The other tests describe a machine with no GPU, wherever they run."""
    if not request.node.get_closest_marker("gpu"):
        has_gpu()  # before the variable below hides it for good
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def none_of_the_developers_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no-settings"))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    return Project(tmp_path.resolve())
