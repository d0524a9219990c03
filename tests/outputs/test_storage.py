import datetime
import json
import os
import pickle
import resource
import shutil
from dataclasses import fields, is_dataclass, replace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import bmgffm
from bmgffm import DataError, storage
from bmgffm.postprocess.conformal import Calibration
from tests.outputs.saved import make

KINDS = ["factors", "noise", "selection", "penalized"]
FILE = make.HERE / "factors-v1.nc"


def assert_same(a, b):
    assert type(a) is type(b)
    if is_dataclass(a):
        for field in fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, pd.Index):
        pd.testing.assert_index_equal(a, b)
    else:
        np.testing.assert_array_equal(a, b, strict=True)


ARRAYS = arrays.arrays(
    st.sampled_from(["f8", "f4", "i8", "i4", "i1", "u4", "?", "U3"]),
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=8),
)
LEAVES = st.one_of(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates(),
    ARRAYS,
    st.floats().map(np.float64),
    st.builds(
        pd.Index, st.lists(st.text(), min_size=1) | st.lists(st.integers(0, 99)), name=st.text()
    ),
    st.builds(Calibration, ARRAYS, ARRAYS),
)
TREES = st.recursive(
    LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text(), x), max_leaves=12
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(TREES, min_size=1, max_size=4))
def test_any_tree_of_values_survives_the_file(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "tree.nc"
    storage.write(path, "checkpoint", value, {})
    assert_same(storage.read(path, "checkpoint"), value)


@pytest.mark.parametrize(
    "groups",
    [
        [7, 8],
        [0.5, 1.5],
        [False, True],
        ["a/b", "日本"],
        ["007", ""],
        [1, "one"],
        list(pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Rome")),
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    ],
)
def test_labels_keep_their_types(factors, groups, tmp_path):
    fit = replace(factors, data=replace(factors.data, groups=pd.Index(groups, name="group")))
    loaded = bmgffm.load(fit.save(tmp_path / "fit.nc"))
    assert_same(loaded.data.groups.tolist(), groups)
    xr.testing.assert_identical(loaded.contrast(*groups), fit.contrast(*groups))


def test_a_label_of_any_other_type_becomes_its_text(factors, tmp_path):
    bins = pd.interval_range(0, 2, name="group")
    fit = replace(factors, data=replace(factors.data, groups=bins))
    assert list(bmgffm.load(fit.save(tmp_path / "fit.nc")).data.groups) == ["(0, 1]", "(1, 2]"]


@pytest.mark.parametrize("result", KINDS, indirect=True)
def test_a_result_comes_back_field_for_field(result, tmp_path):
    assert_same(bmgffm.load(result.save(tmp_path / "fit.nc")), result)


@pytest.mark.parametrize("file", sorted(x.name for x in make.HERE.glob("*.nc")))
def test_each_format_still_means_what_it_did(file):
    """The groups for ArviZ were computed by the version that wrote the file."""
    now = bmgffm.load(make.HERE / file)._kept_groups
    then = xr.load_datatree(make.HERE / file, engine="h5netcdf")
    assert file.endswith(f"-v{then.attrs['bmgffm_format']}.nc")
    for group in {*then} - {"bmgffm", "posterior_predictive", "constant_data"}:
        for name, values in then[group].items():
            np.testing.assert_allclose(now[group][name], values, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("result", ["factors", "selection"], indirect=True)
@pytest.mark.filterwarnings("ignore")  # ArviZ's notices on Pareto k and on constant counts
def test_arviz_reads_the_file_alone(result, tmp_path):
    import arviz as az

    read = az.from_netcdf(result.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(az.summary(read), az.summary(result.idata))
    assert np.median(abs(az.loo(read, pointwise=True).pareto_k - result.loo().pareto_k)) < 1e-3
    for name, exact in result.idata["log_likelihood"].items():
        error = abs(read["log_likelihood"][name].to_numpy() - exact.to_numpy())
        assert (error <= 1e-6 * np.ptp(exact.to_numpy(), axis=(0, 1))).all()


@pytest.mark.parametrize("kept", [0, 5, 100, 0.5, -1])
def test_a_truncated_file_is_refused(kept, tmp_path):
    content = FILE.read_bytes()
    (tmp_path / "cut.nc").write_bytes(content[: len(content) // 2 if kept == 0.5 else kept])
    with pytest.raises(DataError, match=r"cut\.nc.* is damaged or cut short"):
        bmgffm.load(tmp_path / "cut.nc")


def test_a_changed_byte_in_the_draws_is_noticed(tmp_path):
    with h5py.File(FILE) as file:
        chunk = file["bmgffm/run.draws.mean.float64"].id.get_chunk_info(0)
    content = bytearray(FILE.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    (tmp_path / "fit.nc").write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        bmgffm.load(tmp_path / "fit.nc")


def test_foreign_files_are_named_as_such(tmp_path):
    (tmp_path / "fit.pkl").write_bytes(pickle.dumps([1, 2, 3]))
    xr.Dataset({"a": ("x", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["a"] = np.ones(3)
    storage.write(tmp_path / "run.nc", "checkpoint", 1, {})
    for name, why in {
        "fit.pkl": "not a netCDF-4 file",
        "other.nc": "another program",
        "plain.h5": "another program",
        "run.nc": "holds a checkpoint, not a fit",
        "absent.nc": "No such file",
    }.items():
        with pytest.raises(DataError, match=why):
            bmgffm.load(tmp_path / name)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with h5py.File(shutil.copy(FILE, tmp_path), "r+") as file:
        file.attrs["bmgffm_format"] = storage.FORMAT + 1
    with pytest.raises(DataError, match=r"newer bmgffm.*Upgrade"):
        bmgffm.load(tmp_path / FILE.name)


@pytest.mark.parametrize("name", ["os.mkdir", "bmgffm.storage.atomic.Path", "bmgffm.cli.main"])
def test_a_file_can_name_only_this_packages_records(name, tmp_path):
    outline = {"type": "record", "class": name, "fields": {"path": str(tmp_path / "made")}}
    with h5py.File(shutil.copy(FILE, tmp_path), "r+") as file:
        file["bmgffm"].attrs["outline"] = json.dumps(outline)
    with pytest.raises(DataError, match="not a record of bmgffm"):
        bmgffm.load(tmp_path / FILE.name)
    assert not (tmp_path / "made").exists()


@pytest.fixture
def old(tmp_path):
    """An earlier file, which must be whole and alone after the test."""
    path = tmp_path / "fit.nc"
    path.write_bytes(b"a week's work")
    yield path
    assert path.read_bytes() == b"a week's work"
    assert os.listdir(tmp_path) == ["fit.nc"]


def test_a_full_disk_leaves_the_old_file(penalized, old):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            penalized.save(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_interrupt_leaves_the_old_file(penalized, old, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        penalized.save(old)


def test_saving_over_a_link_keeps_the_link_and_the_permissions(penalized, tmp_path):
    real, link = tmp_path / "real.nc", tmp_path / "link.nc"
    real.touch(0o600)
    link.symlink_to(real)
    penalized.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert bmgffm.load(real).selected == penalized.selected


def test_a_path_that_cannot_be_a_file_is_explained(penalized, tmp_path):
    with pytest.raises(DataError, match="there is no folder"):
        penalized.save(tmp_path / "absent" / "fit.nc")
    with pytest.raises(DataError, match="is a folder"):
        penalized.save(tmp_path)
