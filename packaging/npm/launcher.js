#!/usr/bin/env node
// Runs the program that this platform's package holds, with our streams, signals and exit status.

import { spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import { isatty } from "node:tty";

const isWindows = process.platform === "win32";

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

function findProgram() {
  const name = `toolweir-${process.platform}-${process.arch}`;
  const file = isWindows ? "toolweir.exe" : "toolweir";
  try {
    return createRequire(import.meta.url).resolve(`${name}/bin/${file}`);
  } catch {
    return fail(
      `the package ${name}, which holds the program, is not installed. Install toolweir with ` +
        "its optional dependencies, or build it with cargo if this platform has no package.",
    );
  }
}

/**
 * @param {string} program
 * @param {string[]} args
 */
function supervise(program, args) {
  // A console gives Ctrl-C to the program itself, which stops at once if it gets a second.
  const hasConsole = isWindows || [0, 1, 2].some((descriptor) => isatty(descriptor));
  for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGTERM"])) {
    process.on(signal, () => (signal === "SIGINT" && hasConsole) || child.kill(signal));
  }
  const child = spawn(program, args, { stdio: "inherit" });
  child.on("error", (error) => fail(`cannot run ${program}: ${error.message}`));
  child.on("exit", (status, signal) => {
    if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
    process.exit(signal ? 128 + os.constants.signals[signal] : status);
  });
}

const program = findProgram();
const args = process.argv.slice(2);
try {
  // Node aborts if `execve` fails, so the likely cause is looked for first.
  accessSync(program, constants.X_OK);
} catch {
  fail(`cannot run ${program}: it is not executable`);
}
// From Node 22.15, the program can take this process's place, and nothing is left in between.
if (process.execve && !isWindows) process.execve(program, [program, ...args], process.env);
else supervise(program, args);
