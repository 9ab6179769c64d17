// Clients that are programs.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs a program, which must succeed, and parses the JSON that it prints. */
export async function printedJson<T>(command: string, args: string[], env = {}): Promise<T> {
  const { stdout } = await promisify(execFile)(command, args, { env: { ...process.env, ...env } });
  return JSON.parse(stdout);
}
