import sys
from pathlib import Path

import pytest

import wavefit as wf

ROOT = Path(__file__).parents[3]
sys.path += [str(ROOT / "examples" / folder) for folder in ("", "micromagnetics", "particles")]

GPU = next((device.id for device in wf.devices() if device.id.startswith(("hip", "cuda"))), None)


def pytest_report_header():
    return f"wavefit {wf.__version__} from {Path(wf.__file__).parent}; GPU: {GPU or 'none'}"


@pytest.fixture(params=["cpu", "emu:gfx942", *filter(None, [GPU])])
def device(request):
    with wf.device(request.param) as chosen:
        yield chosen


@pytest.fixture
def gpu():
    if GPU is None:
        pytest.skip("this machine has no GPU")
    return wf.device(GPU)
