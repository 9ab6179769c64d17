// A private Gitea, with an administrator and an organization.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { Daemon, freePort, unprivileged } from "./daemons.ts";

export const ADMIN = "owner";
export const ORGANIZATION = "acme";

/** Starts it in a new `folder`, to be stopped with `stack`. The token is the administrator's. */
export async function startGitea(folder: string, stack: AsyncDisposableStack) {
  const place = unprivileged(folder);
  const options = { ...place, env: { ...place.env, HOME: folder, GITEA_WORK_DIR: folder } };
  const [command, port] = [join(folder, "gitea"), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  // Its user may have no way into the folder that it was installed in.
  copyFileSync(join(import.meta.dirname, "../.tools/gitea/bin/gitea"), command);
  const settings = [
    `[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = ${port}\nROOT_URL = ${url}/`,
    "DISABLE_SSH = true\nOFFLINE_MODE = true",
    "[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL",
    "[security]\nINSTALL_LOCK = true",
    "[cron.update_checker]\nENABLED = false",
  ];
  const config = ["--config", join(folder, "app.ini")];
  execFileSync("tee", ["app.ini"], { ...options, input: settings.join("\n") });
  const run = (words: string) => execFileSync(command, [...words.split(" "), ...config], options);
  run("migrate");
  run(
    `admin user create --admin --username ${ADMIN} --email ${ADMIN}@example.com --password ${randomUUID()}`,
  );
  const printed = run(`admin user generate-access-token --raw --scopes all --username ${ADMIN}`);
  const token = printed.toString().trim().split("\n").at(-1) ?? "";

  const gitea = new Daemon(
    { command, args: ["web", ...config], options },
    join(folder, "out.log"),
    () =>
      fetch(`${url}/api/healthz`).then(
        (it) => it.ok,
        () => false,
      ),
  );
  stack.defer(async () => void (await gitea.stop("SIGKILL")));
  await gitea.start();
  const headers = { authorization: `token ${token}`, "content-type": "application/json" };
  const body = JSON.stringify({ username: ORGANIZATION });
  assert((await fetch(`${url}/api/v1/orgs`, { method: "POST", headers, body })).ok);
  return { url, token };
}
