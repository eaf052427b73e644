// Uses a server as node-postgres does, and prints what it learns. Arguments: host, port, user, password, database.
const { Client } = require(process.env.ASAPD_NODE_POSTGRES);

async function main() {
  const [host, port, user, password, database] = process.argv.slice(2);
  const client = new Client({ host, port, user, password, database });
  await client.connect();
  for (const [column, values] of [["route", ["a", "x"]], ["route", []], ["n", [1, 3]], ["ts", [new Date("2026-03-01T00:00:00Z")]]]) {
    const result = await client.query(`SELECT count(*), array_agg(route ORDER BY n) FROM e WHERE ${column} = ANY($1)`, [values]);
    console.log(result.rows);
  }
  await client.end();
}

main();
