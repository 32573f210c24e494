// Picks the files worth sending out of an output folder. Weights stay where they are.

const WANTED = [
  /^trainer_state.*\.json$/,
  /^(trainer_log|logging)\.jsonl$/,
  /^(config|adapter_config|manifest|log_history|.*_results)\.json$/,
  /^training_args\.bin$/,
  /tfevents/,
  /(metrics|history|log|training).*\.csv$/i,
];
const isHidden = (name) => name.startsWith(".") || name.startsWith("tmp-checkpoint-");

const isWanted = (path) => !path.split("/").slice(1).some(isHidden) && WANTED.some((form) => form.test(path.split("/").at(-1)));

/** Pairs of a path and a file, from a chosen folder. */
export const wantedOf = (files) => [...files].map((file) => [file.webkitRelativePath, file]).filter(([path]) => isWanted(path));

/** The same from a drop. A file that is dropped by itself is always sent. */
export async function wantedIn(dataTransfer) {
  // The browser takes the items away at the first wait.
  const items = [...dataTransfer.items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = await Promise.all(items.map(([entry, file]) => (entry?.isDirectory ? walk(entry) : [[file.name, file]])));
  return found.flat();
}

async function walk(folder) {
  const reader = folder.createReader();
  const found = [];
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const entry of batch.filter(({ name }) => !isHidden(name))) {
      const path = entry.fullPath.slice(1);
      if (entry.isDirectory) found.push(...(await walk(entry)));
      else if (isWanted(path)) found.push([path, await new Promise((...settle) => entry.file(...settle))]);
    }
  }
  return found;
}
