// Usage: peers.cjs LIBRARY URL SECONDS. Fifty callers ask a limit that never refuses; prints how many passed.
const Bottleneck = require("bottleneck");
const Redis = require("ioredis");
const { RateLimiterRedis } = require("rate-limiter-flexible");

const [library, url, seconds] = process.argv.slice(2);
const client = new Redis(url);
const libraries = {
  refilld: () => () => client.rpop("hot"),
  bottleneck() {
    const connection = new Bottleneck.IORedisConnection({ client });
    const limiter = new Bottleneck({ id: "peer", connection, reservoir: 1e9 });
    return () => limiter.schedule(async () => true);
  },
  "rate-limiter-flexible"() {
    const limiter = new RateLimiterRedis({ storeClient: client, points: 1e9, duration: 60 });
    return () => limiter.consume("peer");
  },
};

const ask = libraries[library]();
const ends = Date.now() + seconds * 1000;
let granted = 0;
async function caller() {
  while (Date.now() < ends) {
    if (await ask()) granted += 1;
  }
}
Promise.all(Array.from({ length: 50 }, caller)).then(() => process.stdout.write(`${granted}\n`, () => process.exit()));
