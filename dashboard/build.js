// Writes dist/, which is committed so that `cargo build` needs no Node.

import { build } from "esbuild";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
cpSync("static", "dist", { recursive: true });
await build({
  entryPoints: ["src/main.tsx"],
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  banner: { js: "/* Generated from dashboard/src. licences.txt names the libraries in it. */" },
});

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const notice = ([name, version]) => `${name} ${version}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`;
writeFileSync("dist/licences.txt", Object.entries(dependencies).map(notice).join("\n\n"));
