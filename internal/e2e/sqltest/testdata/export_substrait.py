"""Writes DataFusion's Substrait plan for each query: export_substrait.py TABLES QUERIES OUT.

For each NAME.sql it tries the plan as written (NAME.plain.bin) and as optimized (NAME.optimized.bin).
It prints what DataFusion cannot export.
"""

import sys
from pathlib import Path

from datafusion import SessionConfig, SessionContext
from datafusion.substrait import Producer

tables, queries, out = map(Path, sys.argv[1:])
context = SessionContext(SessionConfig().set("datafusion.sql_parser.dialect", "postgres"))
for path in tables.glob("*.parquet"):
    context.register_parquet(path.stem, str(path))
for path in tables.glob("*.csv"):
    context.register_csv(path.stem, str(path))

for path in sorted(queries.glob("*.sql")):
    for form in ("plain", "optimized"):
        try:
            frame = context.sql(path.read_text())
            plan = frame.logical_plan() if form == "plain" else frame.optimized_logical_plan()
            (out / f"{path.stem}.{form}.bin").write_bytes(Producer.to_substrait_plan(plan, context).encode())
        except Exception as error:
            print(f"{path.stem} {form}: {str(error)[:120]}")
