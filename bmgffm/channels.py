"""`fit_channels`: the factor model for each of many columns of values, such as EEG channels."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from inspect import signature
from threading import Event
from typing import Any

import jax
import pandas as pd

from bmgffm.curves.choice import choose_space
from bmgffm.curves.reading import Columns, read_curves
from bmgffm.errors import DataError, as_names, listing
from bmgffm.factors import fit_factors
from bmgffm.inference.driver import HALT, Plan
from bmgffm.progress import progress_bar
from bmgffm.results.channels import ChannelFits
from bmgffm.results.factor import FactorFit
from bmgffm.tables import ROW_NAMES, Table, column, is_numeric, read_table

__all__ = ["fit_channels"]

OF_ONE_FIT = {"value", "grid", "curves_in_columns", "checkpoint"}
PASSED_ON = signature(fit_factors).parameters.keys() - OF_ONE_FIT


def fit_channels(
    data: Table,
    *,
    id: str | Sequence[str] = "id",
    time: str = "time",
    values: Sequence[str] | None = None,
    group: str | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> ChannelFits:
    """Fit the factor model to each channel of a long table, on every core or on a cluster.

    Parameters
    ----------
    data, id, time, group, progress
        As for `fit_factors`.
    values
        The channels' columns; by default every other numeric column.
    executor
        Runs the fits, such as Dask's `Client.get_executor()`. By default, threads on this machine.
    **options
        `fit_factors`'s other arguments, such as `seed`. Without `n_basis`, every channel gets the
        largest basis that any of them needs, so that all share one compiled sampler.

    Returns
    -------
    ChannelFits
        A channel that fails is named in its `errors`, and the others are kept. So are the
        finished ones after an interrupt.

    Examples
    --------
    >>> table = bmgffm.simulate()[0].assign(squared=lambda t: t["value"] ** 2)
    >>> fits = bmgffm.fit_channels(table, group="group")
    >>> by_channel, one = fits.table(), fits["squared"]
    """
    if unknown := options.keys() - PASSED_ON:
        raise DataError(f"fit_channels takes no {listing(sorted(unknown))}.")
    chains = Plan(**{k: options[k] for k in options.keys() & {"seed", "chains", "draws"}}).chains
    ids = tuple(as_names(id))
    tables = _split(data, [*ids, *([] if group is None else [group])], time, values)

    sizes, errors = [], {}
    for name, table in tables.items():
        try:
            columns = Columns(ids, time, name, group, options.get("replicates", False))
            space = choose_space(read_curves(table, columns), options.get("n_basis"), detail=False)
            sizes.append(space.size)
        except DataError as error:
            errors[name] = str(error)
    if not sizes:
        raise DataError(f"No channel can be fitted. {next(iter(errors.values()))}")
    options |= {"id": ids, "time": time, "group": group, "n_basis": max(sizes), "progress": False}

    usable = {name: table for name, table in tables.items() if name not in errors}
    fit: Callable[..., FactorFit] = partial(fit_factors, **options)
    if executor is not None:
        return _collect(executor, fit, usable, list(tables), errors, progress)
    halt, device = Event(), jax.default_device.value

    def fit_here(table: pd.DataFrame, value: str) -> FactorFit:
        HALT.set(halt)
        with jax.default_device(device):  # which new threads do not inherit
            return fit(table, value=value)

    workers = (os.cpu_count() or 1) // chains + 1  # one more, to work while another is checked
    with ThreadPoolExecutor(workers) as threads:
        try:
            return _collect(threads, fit_here, usable, list(tables), errors, progress)
        finally:
            halt.set()


def _split(
    data: Table, labels: list[str], time: str, values: Sequence[str] | None
) -> dict[str, pd.DataFrame]:
    """A table for each channel, without the other channels."""
    names = [] if values is None else as_names(values)
    table = read_table(data, text=labels, names=[time, *names])
    for name in [*labels, time, *names]:
        column(table, name)  # a wrong name is an error now, not a failed channel
    numeric = [name for name, cells in table.items() if is_numeric(cells)]
    if values is None:
        names = [name for name in numeric if name not in (*labels, time, ROW_NAMES)]
    if not names:
        raise DataError("There are no channels: name their columns with values=.")
    # Other columns of text stay, since they can show that repeated times are conditions.
    others = [name for name in table if name in (*labels, time) or name not in (*numeric, *names)]
    return {name: table[[*others, name]] for name in names}


def _collect(
    executor: Executor,
    fit: Callable[..., FactorFit],
    tables: Mapping[str, pd.DataFrame],
    channels: list[str],
    errors: dict[str, str],
    progress: bool | None,
) -> ChannelFits:
    futures = {executor.submit(fit, x, value=name): name for name, x in tables.items()}
    fits, errors = {}, errors | dict.fromkeys(tables, "Interrupted.")
    bar = progress_bar(progress, total=len(futures), unit="channel")
    with bar, suppress(KeyboardInterrupt):
        for future in as_completed(futures):
            name = futures[future]
            try:
                fits[name] = future.result()
                del errors[name]
            except Exception as error:  # a lost worker, too, costs only its own channel
                errors[name] = f"{type(error).__name__}: {error}"
            bar.update()
    for future in futures:
        future.cancel()
    return ChannelFits(channels, fits, errors)
