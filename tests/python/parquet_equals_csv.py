"""Fails unless pyarrow reads each NAME.parquet as the same table as NAME.csv."""

import sys

from pyarrow import csv, parquet

for name in sys.argv[1:]:
    table = parquet.read_table(f"{name}.parquet")
    expected = csv.read_csv(f"{name}.csv", convert_options=csv.ConvertOptions(column_types=table.schema))
    assert table.num_rows > 0 and table.equals(expected), name
