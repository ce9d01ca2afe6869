/** An LLM endpoint on this machine that refuses every key, and notes what it was sent. */

import { once } from "node:events";
import * as http from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Endpoint {
  readonly url: string;
  readonly requests: { model: string; authorization: string | undefined }[];
}

export async function refusingEndpoint(): Promise<Endpoint> {
  const requests: Endpoint["requests"] = [];
  const server = http.createServer((request, response) => {
    void json(request).then((body) => {
      requests.push({ model: (body as { model: string }).model, authorization: request.headers.authorization });
      response.writeHead(401, { "Content-Type": "application/json", Connection: "close" });
      response.end(JSON.stringify({ error: { message: "Incorrect API key provided" } }));
    });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, requests };
}
