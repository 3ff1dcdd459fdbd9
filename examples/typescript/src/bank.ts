// Writes events to sendoff's outbox and consumes them once, with node-postgres alone.

import { createServer, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import pg from "pg";

interface Deposited {
  account: string;
  cents: number;
  balance: number;
}

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on("error", console.error);

/** Every statement must go through `tx`: `pool.query` would commit by itself. */
async function transaction<T>(work: (tx: pg.PoolClient) => Promise<T>): Promise<T> {
  const tx = await pool.connect();
  try {
    await tx.query("BEGIN");
    const result = await work(tx);
    await tx.query("COMMIT");
    tx.release();
    return result;
  } catch (error) {
    tx.release(true); // Closes the connection, which rolls back.
    throw error;
  }
}

/** The writer: the change and its event commit together. False if there is no such account. */
function deposit(account: string, cents: number): Promise<boolean> {
  return transaction(async (tx) => {
    // The update comes first: its row lock puts the account's events in order.
    const { rows } = await tx.query<{ balance: string }>(
      "UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance",
      [account, cents],
    );
    if (!rows[0]) return false;
    const event: Deposited = { account, cents, balance: Number(rows[0].balance) };
    await tx.query(
      `INSERT INTO sendoff_events (event_type, aggregate_type, aggregate_id, payload)
       VALUES ('account.deposited', 'account', $1, $2)`,
      [account, JSON.stringify(event)],
    );
    return true;
  });
}

/** The consumer: the event's id and its effect commit together. */
function record(eventId: string, event: Deposited): Promise<void> {
  return transaction(async (tx) => {
    const claim = await tx.query(
      "INSERT INTO sendoff_inbox (consumer_name, event_id) VALUES ('statements', $1) ON CONFLICT DO NOTHING",
      [eventId],
    );
    if (claim.rowCount === 0) return;
    await tx.query(
      "INSERT INTO statements (account, cents, balance) VALUES ($1, $2, $3)",
      [event.account, event.cents, event.balance],
    );
  });
}

/** Gives the status, after the commit. */
async function route(request: IncomingMessage): Promise<number> {
  if (request.method !== "POST") return 405;
  if (request.url === "/events") {
    const { "ce-id": id, "ce-type": type } = request.headers;
    if (typeof id !== "string") return 400;
    if (type === "account.deposited") await record(id, (await json(request)) as Deposited);
    return 204;
  }
  const [, account, cents] = /^\/accounts\/(\w+)\/deposit\/(\d+)$/.exec(request.url ?? "") ?? [];
  return account && (await deposit(account, Number(cents))) ? 204 : 404;
}

createServer((request, response) => {
  route(request).then(
    (status) => response.writeHead(status).end(),
    (error: unknown) => {
      console.error(error);
      response.writeHead(500).end(); // The relay sends the event again.
    },
  );
}).listen(Number(process.env.PORT), "127.0.0.1");
