"""Results as tables, for spreadsheets and data frames."""
