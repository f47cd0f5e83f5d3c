// The API's messages are written for programmers. People get them without flags, headers, routes and patterns.

const FOR_PROGRAMMERS = /(^|[\s`(])--[a-z]|`remit [a-z]|Authorization:|\bbearer\b|Idempotency-Key|\b(GET|POST|PUT|PATCH|DELETE) \/|(^|[\s`])\/v1\//i;
const BY_STATUS = {
  401: "You are not signed in, or your access has ended.",
  403: "You are not allowed to do that.",
  404: "That is not here. It may have been deleted.",
  409: "That has changed in the meantime. Look at it again.",
  413: "That is too large.",
  429: "That was too many requests at once. Wait a moment, and try again.",
};
const COMPLAINTS = [
  [/^Field required/, "is needed"],
  [/^Extra inputs/, "is not expected here"],
  [/should match pattern/, "is not written in a form that can be read"],
  [/valid (dictionary|object)/, "should be a group of named values"],
  [/valid integer/, "should be a whole number"],
  [/valid (number|decimal)/, "should be a number"],
  [/valid string/, "should be text"],
  [/valid boolean/, "should be yes or no"],
];

/** `monthly_usd` as "Monthly usd". */
export const labelOf = (name) => String(name).replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

function complaint(_, path, message) {
  if (/JSON decode/.test(message)) return "That could not be read. ";
  const name = path.split(".").filter(Boolean).map((part) => (/^\d+$/.test(part) ? `item ${Number(part) + 1}` : part)).join(", ");
  const known = COMPLAINTS.find(([pattern]) => pattern.test(message))?.[1];
  const said = known ?? message.replace(/^(Input|String|List|Value|Decimal input) (?=should)/, "").replace(/^Value error, /, "is wrong: ");
  return `${labelOf(name || "this")} ${said.replace(/\.$/, "")}. `;
}

/** A message of the server's, in words for a person. With no `status` to speak for it, it is never dropped whole. */
export function plain(detail, status) {
  const text = String(detail ?? "")
    .replace(/(?:body|query|path|header)((?:\.[^\s:]+)*): (.*?)(?:; (?=(?:body|query|path|header)[.:])|$)/gy, complaint)
    .replace(/(Expecting|Unterminated|Extra data|Invalid control)[^.]*?: line (\d+) column \d+ \(char \d+\)/g, "There is a mistake on line $2")
    .replace(/\btoken tok_\w+(\w{6})\b/g, "the token …$1").replace(/(?<=cap of \$\d+\.\d)\b/, "0")
    .replace(/(String )?should match pattern '.*?'(?=[;.]?(\s|$))/g, "is not written in a form that can be read");
  const kept = text.split(/(?<=[.?!]) +(?=[A-Z`])/).filter((sentence) => !FOR_PROGRAMMERS.test(sentence)).join(" ").replaceAll("`", "").trim();
  if (status === undefined) return kept || text;
  return kept || BY_STATUS[status] || (status < 500 ? "That could not be done." : "The server could not answer. Try again in a moment.");
}
