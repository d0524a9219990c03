"""Results for readers: the HTML report, the notebook display, and tables for spreadsheets."""
