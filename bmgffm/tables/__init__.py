"""Reading a table, and taking checked columns from it. Both models use this."""

from bmgffm.tables.cells import as_numbers, column, is_numeric, numbers
from bmgffm.tables.files import TableFile
from bmgffm.tables.frames import Table, read_table
from bmgffm.tables.naming import curve_ids, labels
from bmgffm.tables.sheets import ROW_NAMES
from bmgffm.tables.strays import refuse_stray_times
from bmgffm.tables.times import AUTO, as_times

__all__ = [
    "AUTO",
    "ROW_NAMES",
    "Table",
    "TableFile",
    "as_numbers",
    "as_times",
    "column",
    "curve_ids",
    "is_numeric",
    "labels",
    "numbers",
    "read_table",
    "refuse_stray_times",
]
