import { h } from "./dom.js";

// Never SVG: it can hold script.
const TYPES = { png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", webp: "image/webp", gif: "image/gif" };

/** An artifact as a picture, or null if it is not one. */
export function picture(api, run, name, digest, alt) {
  const type = TYPES[name.split(".").pop().toLowerCase()];
  if (typeof type !== "string") return null;
  const image = h("img", { alt, onload: () => URL.revokeObjectURL(image.src) });
  api.artifact(run, digest).then(
    (blob) => (image.src = URL.createObjectURL(new Blob([blob], { type }))),
    (problem) => image.replaceWith(h("p.error", problem.message)));
  return image;
}

export const artifactLink = (run, digest, text) => h("a", { href: `/v1/runs/${run}/artifacts/${digest}`, download: "" }, text);
