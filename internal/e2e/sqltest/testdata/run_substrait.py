"""Runs Substrait plans in DataFusion: run_substrait.py TABLES PLANS.

It prints a JSON object that has, for each PLANS/NAME.substrait, its rows as PostgreSQL's text, or its error.
"""

import datetime
import json
import sys
from pathlib import Path

from datafusion import SessionConfig, SessionContext
from datafusion.substrait import Consumer, Serde


def cell(value):
    if value is None:
        return "\\N"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(repr(value), repr(value))
    if isinstance(value, datetime.datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S.%f").rstrip("0").rstrip(".") + ("+00" if value.tzinfo else "")
    return str(value)


tables, plans = map(Path, sys.argv[1:])
context = SessionContext(SessionConfig().with_target_partitions(2))
for path in tables.glob("*.parquet"):
    context.register_parquet(path.stem, str(path))

results = {}
for path in plans.glob("*.substrait"):
    try:
        plan = Consumer.from_substrait_plan(context, Serde.deserialize_bytes(path.read_bytes()))
        batches = context.create_dataframe_from_logical_plan(plan).collect()
        rows = [row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns))]
        results[path.stem] = {"rows": [[cell(value) for value in row] for row in rows]}
    except BaseException as error:  # a panic in Rust is no Exception
        results[path.stem] = {"error": str(error)[:400]}
json.dump(results, sys.stdout)
