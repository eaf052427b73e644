// Serves the ClickHouse that chdb embeds over as much of ClickHouse's HTTP interface as its Go client uses.
// Usage: node front.js CHDB DATA. It prints its port, and ends when its standard input does.
const http = require("node:http");
const { Session } = require(process.argv[2]);

const notSettings = new Set(["database", "default_format", "client_protocol_version", "query_id"]);
const idle = {}; // the sessions that are free, by their parameters

// framed adds what a server's Native format has for a current client, and a file's has not: a header
// for each block, and for each column a flag that it is serialized as usual.
function framed(bytes) {
  const out = [];
  let at = 0;
  let copied = 0;
  const insert = (...more) => {
    out.push(bytes.subarray(copied, at), Buffer.from(more));
    copied = at;
  };
  const number = () => {
    let n = 0;
    for (let weight = 1; ; weight *= 128) {
      n += (bytes[at] & 127) * weight;
      if (!(bytes[at++] >= 128)) return n;
    }
  };
  const text = () => {
    const length = number();
    return bytes.toString("utf8", at, (at += length));
  };
  const skip = (type, rows) => {
    const [, name, inner] = type.match(/^(\w+)\(?(.*?)\)?$/);
    if (name === "Nullable") {
      at += rows;
      skip(inner, rows);
    } else if (name === "Array") {
      at += 8 * rows;
      skip(inner, rows && Number(bytes.readBigUInt64LE(at - 8)));
    } else if (name === "String") {
      for (let i = 0; i < rows; i++) text();
    } else if (/^(U?Int|Float)\d+$/.test(name)) {
      at += (name.match(/\d+/)[0] / 8) * rows;
    } else {
      throw new Error("the front cannot frame a column of " + type);
    }
  };
  while (at < bytes.length) {
    insert(1, 0, 2, 255, 255, 255, 255, 0);
    const [columns, rows] = [number(), number()];
    for (let i = 0; i < columns; i++) {
      const [, type] = [text(), text()];
      insert(0);
      skip(type, rows);
    }
  }
  insert();
  return Buffer.concat(out);
}

function open(parameters) {
  const session = new Session(process.argv[3]);
  const settings = [...parameters].filter(([name]) => !notSettings.has(name));
  session.query("USE `" + (parameters.get("database") ?? "default") + "`");
  if (settings.length > 0) session.query("SET " + settings.map(([name, value]) => `${name} = '${value}'`).join(", "));
  return session;
}

async function answer(query, parameters) {
  const sessions = (idle[parameters] ??= []);
  const session = sessions.pop() ?? open(parameters);
  try {
    const format = parameters.get("default_format") ?? "TSV";
    const bytes = Buffer.from((await session.queryAsync(query, { format })).bytes());
    return format === "Native" ? framed(bytes) : bytes;
  } finally {
    sessions.push(session);
  }
}

const server = http.createServer(async (request, response) => {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  try {
    response.end(await answer(Buffer.concat(chunks).toString(), new URL(request.url, "http://front").searchParams));
  } catch (error) {
    response.statusCode = 500;
    response.end(error.message);
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.kill(process.pid, "SIGKILL")).resume();
