// The .crate files, as a registry would hand them out.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CRATES, cargo, ROOT, run, TARGET, VERSION } from "./building.ts";

/** Unpacks each crate to `crates/NAME` in `folder`, where builds then take them for published. */
export function unpackCrates(folder: string): void {
  const all = CRATES.flatMap((name) => ["--package", name]);
  cargo(ROOT, ["package", "--quiet", "--locked", "--allow-dirty", "--no-verify", ...all]);
  for (const name of CRATES) {
    const cwd = join(folder, "crates", name);
    mkdirSync(cwd, { recursive: true });
    const file = join(TARGET, "package", `${name}-${VERSION}.crate`);
    // Without `--touch` each file has one fixed date, and cargo would not see a change.
    run("tar", ["--extract", "--touch", "--strip-components", "1", "--file", file], { cwd });
  }
}

/** Makes cargo, anywhere in `folder`, use these of the unpacked crates. */
export function patch(folder: string, names: string[]): void {
  const lines = names.map((name) => `${name} = { path = "crates/${name}" }\n`);
  mkdirSync(join(folder, ".cargo"));
  writeFileSync(join(folder, ".cargo/config.toml"), `[patch.crates-io]\n${lines.join("")}`);
}
