// Takes forwards from Webhook Inbox, and keeps each resource's state. It needs Node 18, and no packages.
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const key = Buffer.from((process.env.FORWARD_SECRET ?? "").replace(/^whsec_/, ""), "base64");
if (!key.length) throw new Error("Set FORWARD_SECRET to the secret that the inbox signs with.");
const port = Number(process.env.PORT ?? 9000);

// A real service keeps this in its database, and updates it in the same transaction as its own rows.
const sequences = new Map();

function isAuthentic(headers, body) {
  const timestamp = headers["webhook-timestamp"];
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= 300)) return false;
  const mac = createHmac("sha256", key).update(`${headers["webhook-id"]}.${timestamp}.`).update(body);
  const expected = Buffer.from(`v1,${mac.digest("base64")}`);
  // There are several while the secret is being rotated.
  const given = (headers["webhook-signature"] ?? "").split(" ").map((each) => Buffer.from(each));
  return given.some((each) => each.length === expected.length && timingSafeEqual(each, expected));
}

function apply(forward) {
  const resource = JSON.stringify([forward.source, forward.lifecycle, forward.resource_id]);
  // Delivery is at least once, so this may be a repeat.
  if (forward.sequence <= (sequences.get(resource) ?? 0)) return;
  sequences.set(resource, forward.sequence);
  console.log(JSON.stringify({ resource: forward.resource_id, state: forward.state }));
}

createServer(async (request, response) => {
  try {
    const body = await buffer(request);
    if (!isAuthentic(request.headers, body)) return response.writeHead(401).end();
    apply(JSON.parse(body));
    response.writeHead(204).end();
  } catch {
    response.writeHead(400).end();
  }
}).listen(port, "127.0.0.1", () => console.error(`Listening at http://127.0.0.1:${port}/`));
