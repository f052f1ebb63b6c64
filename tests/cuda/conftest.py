import pytest
from support.emulated_gpu import EmulatedGpu

from hornbeam.cuda import driver


@pytest.fixture
def emulate(monkeypatch):
    """Makes `device="cuda"` mean a new emulated GPU, with these settings."""

    def install(**settings):
        gpu = EmulatedGpu(**settings)
        monkeypatch.setattr(driver, "_count", lambda: 1)
        monkeypatch.setattr(driver, "_gpu", lambda _: gpu)
        return gpu

    return install


@pytest.fixture(params=["emulated", "real"])
def gpu(request, emulate):
    if request.param == "emulated":
        return emulate()
    try:
        return driver.open_gpu("cuda")
    except driver.NoGpuError as reason:
        pytest.skip(f"needs a GPU, but {reason}")
