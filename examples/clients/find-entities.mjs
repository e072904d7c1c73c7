// Prints the entities of each line of its input, with nothing but Node 18 or later:
//     echo "red Acme boots" | node find-entities.mjs http://127.0.0.1:8000

import { createInterface } from "node:readline";

const key = process.env.GLOBALPOINTER_API_KEY;
const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };

for await (const text of createInterface({ input: process.stdin })) {
  // JavaScript's strings count UTF-16 units. Without "offsets", slice would cut the wrong text after an emoji.
  const body = JSON.stringify({ inputs: text, parameters: { offsets: "utf-16" } });
  const response = await fetch(process.argv[2], { method: "POST", headers, body });
  if (!response.ok) throw new Error(await response.text());
  const entities = await response.json();
  for (const { entity_group, start, end } of entities) console.log(`${entity_group}\t${text.slice(start, end)}`);
  console.log(JSON.stringify(entities));
}
