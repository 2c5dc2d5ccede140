// Takes a token with node-redis. Usage: node take.mjs LIST [wait]
import { createClient } from "redis";

if (!process.env.REDIS_URL) throw new Error("set REDIS_URL");
const client = await createClient({ url: process.env.REDIS_URL }).connect();

async function takeOrRefuse(bucket) {
  return (await client.rPop(bucket)) !== null;
}

// BRPOP holds up every other command on its connection, so give it a client of its own.
async function waitInLine(bucket) {
  while ((await client.brPop(bucket, 2)) === null);
  return true;
}

const [bucket, mode] = process.argv.slice(2);
const take = mode === "wait" ? waitInLine : takeOrRefuse;
console.log((await take(bucket)) ? "granted" : "refused");
await client.close();
