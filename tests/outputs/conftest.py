import matplotlib
import pytest

import bmgffm
from tests.outputs.saved import make

matplotlib.use("agg")


def saved(name):
    return bmgffm.load(make.HERE / f"{name}-v1.nc")


@pytest.fixture(scope="session")
def factors():
    return saved("factors")


@pytest.fixture(scope="session")
def noise():
    return saved("noise")


@pytest.fixture(scope="session")
def selection():
    return saved("selection")


@pytest.fixture(scope="session")
def penalized():
    return saved("penalized")


@pytest.fixture(scope="session")
def nothing():
    return make.fit_penalized(effect=0.0)


@pytest.fixture
def result(request):
    """The fit that an indirect parameter names."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
