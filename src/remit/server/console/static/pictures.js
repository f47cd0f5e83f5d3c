// Files of a run: shown if they are pictures, and saved.
import { h } from "./dom.js";

// Never SVG: it can hold script.
const TYPES = new Map(Object.entries({ png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", webp: "image/webp", gif: "image/gif" }));

const typeOf = (name) => TYPES.get(name.split(".").pop().toLowerCase());
export const isPicture = (name) => Boolean(typeOf(name));

/** The file that `load` gives, as a picture, or null if its name is not a picture's. */
export function pictureOf(name, load, alt) {
  const type = typeOf(name);
  if (!type) return null;
  const onerror = () => image.replaceWith(h("p.muted", `${alt} cannot be shown.`));
  const image = h("img", { alt, onload: () => URL.revokeObjectURL(image.src), onerror });
  load().then(
    (blob) => (image.src = URL.createObjectURL(new Blob([blob], { type }))),
    (problem) => image.replaceWith(h("p.error", problem.message)));
  return image;
}

/** An artifact as a picture, or null if it is not one. */
export const picture = (api, run, name, digest, alt) => pictureOf(name, () => api.artifact(run, digest), alt);

export const artifactUrl = (run, digest) => `/v1/runs/${run}/artifacts/${digest}`;
export const artifactLink = (run, digest, text) => h("a", { href: artifactUrl(run, digest), download: "" }, text);

/** For where a link will not do, because the request needs a token. */
export function save(name, blob) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A file by its name, or with a number if that name is taken. */
export function freeName(name, taken) {
  let free = name;
  for (let number = 2; taken.includes(free); number++) free = name.replace(/(\.[^.]+)?$/, ` (${number})$1`);
  return free;
}
