"""What holds of any table and of any basis, on seeded random cases."""

import numpy as np
import pandas as pd
import pytest

from bmgffm import bases
from bmgffm.curves.reading import Columns, read_curves
from tests.reading.samples import GROUPED, assert_same

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.parametrize("seed", range(10))]

REPLICATED = Columns(group="group", replicates=True)


def random_table(rng):
    """Irregular curves with gaps and replicates, in no order."""
    rows = rng.integers(2, 80)
    names = rng.choice(200, 12, replace=False)
    names = [names, names / 4, np.char.add("S", names.astype(str))][rng.integers(3)]
    curve = rng.integers(12, size=rows)
    table = pd.DataFrame(
        {
            "id": names[curve],
            "group": rng.choice(["x, y", "é", 'a "b"'], 12)[curve],
            "time": rng.integers(-8, 8, rows) / 4,
            "value": rng.integers(-(10**6), 10**6, rows) / 16,
        }
    )
    for name in ["time", "value"]:
        table.loc[1:, name] = table[name].mask(rng.random(rows) < 0.1)
    return table


def test_every_row_is_used_or_counted(seed):
    table = random_table(np.random.default_rng(seed))
    curves = read_curves(table, REPLICATED)
    assert sorted(curves.to_frame().to_numpy().tolist()) == sorted(
        table.dropna().to_numpy().tolist()
    )
    lost = sum(count for why, count in curves.unusable.items() if why.startswith("points"))
    assert curves.values.size + lost == len(table)
    assert all((np.diff(own) >= 0).all() for own in np.split(curves.time_index, curves.starts))


def test_the_order_of_rows_changes_nothing(seed):
    table = random_table(np.random.default_rng(seed))
    shuffled = table.sample(frac=1, random_state=seed)
    assert_same(read_curves(table, REPLICATED), read_curves(shuffled, REPLICATED))


def test_units_change_only_the_units(seed):
    rng = np.random.default_rng(seed)
    table, scale = random_table(rng), 10.0 ** rng.integers(-12, 13)
    other = table.assign(time=(table["time"] + 1000) * scale, value=table["value"] * scale)
    a, b = read_curves(table, REPLICATED), read_curves(other, REPLICATED)
    np.testing.assert_array_equal(a.time_index, b.time_index)
    np.testing.assert_array_equal((a.times + 1000) * scale, b.times)
    np.testing.assert_array_equal(a.values * scale, b.values)


def test_a_file_gives_what_its_dataframe_gives(seed, tmp_path):
    rng = np.random.default_rng(seed)
    table, path = random_table(rng), tmp_path / "table.csv"
    sep, decimal = [",.", "\t.", ";.", ";,", "\t,"][seed % 5]
    table.to_csv(path, sep=sep, decimal=decimal, na_rep=rng.choice(["", "NA"]), index=seed % 2)
    for frame in [table, pd.read_csv(path, sep=sep, decimal=decimal)]:
        assert_same(read_curves(path, REPLICATED), read_curves(frame, REPLICATED))


def test_wide_and_long_agree(seed):
    table = random_table(np.random.default_rng(seed)).dropna().drop_duplicates(["id", "time"])
    wide = table.pivot(index=["id", "group"], columns="time", values="value").reset_index()
    assert read_curves(wide, GROUPED).to_frame().equals(read_curves(table, GROUPED).to_frame())


def random_knots(seed):
    rng = np.random.default_rng(seed)
    points, size = rng.gamma(2, size=200), [2, 3, 4, 5, 16, 48, 128][seed % 7]
    return points, size, bases.quantile_knots(points, size)


def test_bsplines_are_a_local_partition_of_unity(seed):
    points, size, knots = random_knots(seed)
    design = bases.bsplines(np.r_[points, points.max() + 1], knots)
    assert design.shape == (201, size)
    assert design.min() >= 0
    assert np.count_nonzero(design, axis=1).max() <= 4
    np.testing.assert_allclose(design.sum(axis=1), 1)
    np.testing.assert_array_equal(design[-1], design[points.argmax()])


def test_bsplines_do_not_depend_on_units(seed):
    points, size, knots = random_knots(seed)
    moved = 1000 * points - 7
    design = bases.bsplines(moved, bases.quantile_knots(moved, size))
    np.testing.assert_allclose(design, bases.bsplines(points, knots), atol=1e-9)


def test_roughness_spares_straight_lines_and_nothing_else(seed):
    _, size, knots = random_knots(seed)
    points, penalty = bases.spread(knots, np.linspace(0, 1, 4 * size)), bases.roughness(knots)
    line = np.linalg.lstsq(bases.bsplines(points, knots), 3 - 2 * points)[0]
    np.testing.assert_allclose(penalty @ line, 0, atol=1e-7)
    assert np.linalg.matrix_rank(penalty) == size - 2


def test_smoothest_first_is_orthonormal_and_ordered(seed):
    _, size, knots = random_knots(seed)
    transform, costs = bases.smoothest_first(knots)
    points = bases.spread(knots, (np.arange(8 * size) + 0.5) / (8 * size))
    functions = bases.bsplines(points, knots) @ transform
    np.testing.assert_allclose(functions.T @ functions / points.size, np.eye(size), atol=1e-5)
    np.testing.assert_allclose(functions[:, 0], 1)
    penalty = transform.T @ bases.roughness(knots) @ transform
    np.testing.assert_allclose(penalty, np.diag(costs), atol=1e-8 * (1 + costs.max()))
    assert (np.diff(costs) >= 0).all()
