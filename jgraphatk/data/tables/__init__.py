"""Edge lists and node tables, as text, Excel or Parquet."""
