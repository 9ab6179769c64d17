// Checks that the versions agree, and writes the repository's name over the placeholders.
//
// usage: node packaging/stamp.ts OWNER/REPOSITORY [TAG]

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fail, PLACEHOLDER, ROOT, read, SERVER, VERSION } from "./tree.ts";

const [repository = "", tag] = process.argv.slice(2);
const owner =
  /^([\w-]+)\/[\w.-]+$/.exec(repository)?.[1] ?? fail("usage: stamp.ts OWNER/REPOSITORY [TAG]");

if (tag && tag !== `v${VERSION}`) fail(`the tag is ${tag}, but Cargo.toml has ${VERSION}`);
const versions = SERVER.packages.map((it) => it.version ?? it.identifier.split(":").at(-1));
for (const version of [SERVER.version, ...versions]) {
  if (version !== VERSION) fail(`server.json has ${version}, but Cargo.toml has ${VERSION}`);
}

for (const file of ["server.json", "packaging/README.md"]) {
  const text = read(file)
    .replaceAll(`${PLACEHOLDER}/REPOSITORY`, repository)
    // An image's name can have no capitals, while the server's must be spelled as its owner is.
    .replaceAll(`ghcr.io/${PLACEHOLDER}/`, `ghcr.io/${owner.toLowerCase()}/`)
    .replaceAll(`io.github.${PLACEHOLDER}/`, `io.github.${owner}/`);
  writeFileSync(join(ROOT, file), text);
}
