// Builds outside the checkout. They share its target folder, so a dependency is compiled once.

import { type ExecFileSyncOptions, execFileSync, type StdioOptions } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

export const ROOT = join(import.meta.dirname, "../..");

/** Runs a program, which must succeed, and gives its output. */
export function run(command: string, args: string[], options: ExecFileSyncOptions = {}): string {
  const env = { ...process.env, ...options.env };
  const stdio: StdioOptions = ["ignore", "pipe", "inherit"];
  return execFileSync(command, args, { ...options, env, stdio, encoding: "utf8" }).trim();
}

type Package = { name: string; version: string; publish: string[] | null };
const metadata: { target_directory: string; packages: Package[] } = JSON.parse(
  run("cargo", ["metadata", "--no-deps", "--format-version", "1"], { cwd: ROOT }),
);
export const TARGET = metadata.target_directory;
export const CRATES = metadata.packages.filter((it) => it.publish === null).map((it) => it.name);
export const VERSION = metadata.packages[0].version;

/** With no debug information, dependencies are built just as the workspace builds them. */
export const BUILD_ENV = {
  CARGO_TARGET_DIR: TARGET,
  CARGO_PROFILE_DEV_DEBUG: "false",
  CARGO_INCREMENTAL: "0",
};

export function cargo(cwd: string, args: string[]): string {
  return run("cargo", args, { cwd, env: BUILD_ENV });
}

/** A folder outside the checkout, which `checks/run` removes as it ends. */
export function scratch(): string {
  return mkdtempSync(join(tmpdir(), "build-"));
}

/** Starts a project on the workspace's versions of the dependencies that they share. */
export function shareVersions(project: string): void {
  copyFileSync(join(ROOT, "Cargo.lock"), join(project, "Cargo.lock"));
}

/** Lints and builds a project, and gives a copy of its program that no other build can replace. */
export function lintAndBuild(project: string, name: string): string {
  cargo(project, ["clippy", "--all-targets", "--", "--deny", "warnings"]);
  cargo(project, ["build"]);
  const program = join(project, name);
  copyFileSync(join(TARGET, "debug", name), program);
  return program;
}

/**
 * The tree as it is now, in a repository of its own, as the checkout may have no history. The same
 * tree gives the same URL and commit, so that cargo's caches do not grow with each run.
 */
export function repository(): { url: string; commit: string } {
  const folder = join(TARGET, "toolweir.git");
  const env: NodeJS.ProcessEnv = { GIT_DIR: folder, GIT_CONFIG_GLOBAL: "/dev/null" };
  for (const role of ["AUTHOR", "COMMITTER"]) {
    env[`GIT_${role}_NAME`] = "checks";
    env[`GIT_${role}_EMAIL`] = "checks@example.com";
    env[`GIT_${role}_DATE`] = "2000-01-01T00:00:00Z";
  }
  const git = (...args: string[]) => run("git", args, { cwd: ROOT, env });
  rmSync(folder, { recursive: true, force: true });
  git("init", "--quiet", "--bare", "--initial-branch", "main");
  git("--work-tree", ROOT, "add", "--all");
  git("--work-tree", ROOT, "commit", "--quiet", "--message", "The tree");
  return { url: pathToFileURL(folder).href, commit: git("rev-parse", "HEAD") };
}
