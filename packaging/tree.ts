// What the packaging scripts read from the source tree.

import { readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "..");

export function read(file: string): string {
  return readFileSync(join(ROOT, file), "utf8");
}

export function fail(message: string): never {
  console.error(`error: ${message}`);
  process.exit(2);
}

/** The workspace's version, which every package has. */
export const VERSION =
  /^version = "(.+)"/m.exec(read("Cargo.toml"))?.[1] ?? fail("Cargo.toml has no version");

/** The owner in the tree's files until `stamp.ts` has run. */
export const PLACEHOLDER = "OWNER";

export type ServerJson = {
  name: string;
  description: string;
  version: string;
  repository: { url: string };
  packages: { registryType: string; identifier: string; version?: string }[];
};

export const SERVER: ServerJson = JSON.parse(read("server.json"));
