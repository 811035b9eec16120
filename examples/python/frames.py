"""Creates a table from a pandas frame, upserts a Polars frame, and reads the result."""

import pandas as pd
import polars as pl

import lakegate

first = pd.DataFrame({"id": [1, 2], "status": ["open", "open"], "total": [19.99, 5.0]})
orders = lakegate.connect().create_table("python.orders", first, if_not_exists=True)
orders.overwrite(first)
orders.merge(pl.DataFrame({"id": [2, 3], "status": ["paid", "open"], "total": [5.0, 7.5]}), on="id")
print(orders.to_pandas("status = 'open'").sort_values("id").to_string(index=False))
