"""Uses a server as Python's drivers do, and prints what it learns. Arguments: host, port, user, password, database."""
import asyncio
import datetime
import sys
import warnings

import asyncpg
import psycopg
import psycopg2
import sqlalchemy

sys.tracebacklimit = 1
warnings.simplefilter("error", sqlalchemy.exc.SAWarning)
host, port, user, password, database = sys.argv[1:]
login = dict(host=host, port=int(port), user=user, password=password)
first_day = datetime.datetime(2026, 3, 1, tzinfo=datetime.timezone.utc)


def inspect(driver):
    url = sqlalchemy.engine.URL.create("postgresql+" + driver, user, password, database=database, query={"host": host, "port": port})
    engine = sqlalchemy.create_engine(url)
    inspector = sqlalchemy.inspect(engine)
    print(driver, inspector.get_schema_names(), inspector.get_table_names(), inspector.get_table_names("trace"), inspector.get_view_names())
    print(inspector.has_table("e"), inspector.has_table("nothing"), inspector.get_sequence_names())
    for describe in (
        inspector.get_columns, inspector.get_pk_constraint, inspector.get_foreign_keys, inspector.get_indexes,
        inspector.get_unique_constraints, inspector.get_check_constraints, inspector.get_table_comment,
    ):
        print(describe("e"), describe("span", "trace"))
    table = sqlalchemy.Table("e", sqlalchemy.MetaData(), autoload_with=engine)
    with engine.connect() as connection:
        query = table.select().where(table.c.route.in_(["a", "b"])).order_by(table.c.n)
        print([(row.route, row.n) for row in connection.execution_options(stream_results=True).execute(query)])
    engine.dispose()


def use_psycopg2():
    with psycopg2.connect(dbname=database, **login) as connection, connection.cursor("named") as cursor:
        cursor.execute("SELECT n FROM e WHERE route = ANY(%s) ORDER BY n", (["a", "b"],))
        print("psycopg2", cursor.fetchmany(1), cursor.fetchall())


def use_psycopg():
    with psycopg.connect(dbname=database, **login) as connection:
        for column, values in (("route", ["a", "x"]), ("route", []), ("n", [1, 3]), ("ms", [1.5]), ("ts", [first_day])):
            for placeholder in ("%s", "%b") if values else ("%s",):
                print("psycopg", connection.execute(f"SELECT count(*) FROM e WHERE {column} = ANY({placeholder})", [values]).fetchone())
        with connection.transaction(), connection.cursor("named", binary=True, scrollable=True) as cursor:
            cursor.execute("SELECT n, route FROM e WHERE n > %s ORDER BY n", [0])
            print(cursor.fetchmany(2))
            cursor.scroll(-1)
            print(cursor.fetchall())
        with connection.cursor().copy("COPY (SELECT n, route FROM e ORDER BY n) TO STDOUT (FORMAT binary)") as copy:
            copy.set_types(["int8", "text"])
            print(list(copy.rows()))


async def use_asyncpg():
    async with asyncpg.create_pool(database=database, min_size=1, max_size=1, **login) as pool:
        for column, values in (("route", ["a", "x"]), ("n", [1, 3]), ("ms", [1.5]), ("ts", [first_day])):
            print("asyncpg", await pool.fetchval(f"SELECT count(*) FROM e WHERE {column} = ANY($1)", values))
        print(await pool.fetchval("SELECT array_agg(id ORDER BY n) FROM e"))
        async with pool.acquire() as connection, connection.transaction():
            cursor = await connection.cursor("SELECT n FROM e ORDER BY n")
            print(await cursor.forward(1), await cursor.fetch(5))


inspect("psycopg2")
if not sqlalchemy.__version__.startswith("1."):
    inspect("psycopg")
use_psycopg2()
use_psycopg()
asyncio.run(use_asyncpg())
