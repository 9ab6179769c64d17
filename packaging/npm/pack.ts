// Makes the npm tarballs: one for each platform's program, and the launcher that picks among them.
//
// usage: node packaging/npm/pack.ts OUT_DIR PLATFORM=PROGRAM...

import { execSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fail, PLACEHOLDER, ROOT, SERVER, VERSION } from "../tree.ts";

const USAGE =
  "usage: pack.ts OUT_DIR PLATFORM=PROGRAM..., such as linux-x64=target/release/toolweir";

const [out, ...pairs] = process.argv.slice(2);
if (!out || pairs.length === 0) fail(USAGE);
const platforms = pairs.map((pair) => {
  const [, os, cpu, program] = /^(linux|darwin|win32)-(x64|arm64)=(.+)$/.exec(pair) ?? fail(USAGE);
  if (!fs.existsSync(program)) fail(`there is no program at ${program}`);
  return { name: `toolweir-${os}-${cpu}`, os, cpu, program };
});

const { name: mcpName, description, repository } = SERVER;
const origin = !mcpName.includes(PLACEHOLDER) && {
  repository: { type: "git", url: `git+${repository.url}.git` },
};

function pack(manifest: object, executable: string, source: string): void {
  const folder = fs.mkdtempSync(join(tmpdir(), "toolweir-npm-"));
  try {
    const all = { ...manifest, version: VERSION, license: "MIT", ...origin };
    fs.writeFileSync(join(folder, "package.json"), `${JSON.stringify(all, null, 2)}\n`);
    fs.copyFileSync(join(ROOT, "LICENSE"), join(folder, "LICENSE"));
    fs.copyFileSync(join(ROOT, "packaging/README.md"), join(folder, "README.md"));
    const copy = join(folder, executable);
    fs.mkdirSync(dirname(copy));
    fs.copyFileSync(source, copy);
    fs.chmodSync(copy, 0o755);
    // Through a shell, as npm is a script on Windows; so the path goes in the environment.
    const env = { ...process.env, npm_config_pack_destination: resolve(out) };
    execSync("npm pack --loglevel=warn", { cwd: folder, env, stdio: "inherit" });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

fs.mkdirSync(out, { recursive: true });
for (const { name, os, cpu, program } of platforms) {
  const manifest = {
    name,
    description: `The toolweir program for ${os} on ${cpu}`,
    os: [os],
    cpu: [cpu],
    ...(os === "linux" && { libc: ["glibc"] }),
    // Yarn would otherwise leave the program in an archive, where it cannot be run.
    preferUnplugged: true,
  };
  pack(manifest, os === "win32" ? "bin/toolweir.exe" : "bin/toolweir", program);
}
const launcher = {
  name: "toolweir",
  description,
  ...(origin && { mcpName }),
  type: "module",
  bin: { toolweir: "bin/toolweir.js" },
  engines: { node: ">=18" },
  optionalDependencies: Object.fromEntries(platforms.map(({ name }) => [name, VERSION])),
};
pack(launcher, launcher.bin.toolweir, join(import.meta.dirname, "launcher.js"));
