"""Fails unless pandas reads an export's URL as the same table in each format."""

import sys

import pandas

table = pandas.read_parquet(f"{sys.argv[1]}.parquet")
for ending in ["csv", "csv.gz"]:
    pandas.testing.assert_frame_equal(table, pandas.read_csv(f"{sys.argv[1]}.{ending}"), check_dtype=False)
print(len(table))
