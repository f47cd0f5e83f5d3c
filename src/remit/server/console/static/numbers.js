// Numbers as people type them. What could mean two amounts is refused.

const SIGNS = { $: /usd|dollar/i, "€": /eur/i, "£": /gbp|pound/i };
const wordsIn = (name) => name.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().split(/[^a-z]+/);

/** Whether a field's name says that it counts hundredths. */
export const inCents = (name) => wordsIn(name).some((word) => ["cents", "pence"].includes(word));

/**
 * `"$1,000.50"` as the exact text `"1000.50"`, or an Error that says how to write it. `name` is the field's: in one that
 * counts cents, an amount with a currency sign is turned into cents, and a bare number is cents already.
 */
export function decimal(text, name = "") {
  const [, minus, sign, digits, fraction = ""] = /^([-−]?)\s*([$€£]?)\s*([\d,]*)(?:\.(\d+))?$/.exec(text.trim()) ?? [];
  if (!digits && !fraction) throw new Error("Write a number, such as 1,250.50.");
  if (!/^(\d*|[1-9]\d{0,2}(,\d{3})+)$/.test(digits)) throw new Error(`“${text}” could mean two amounts. Use a point before decimals, as in 1250.50.`);
  const commaForDecimals = sign === "€" || (1.5).toLocaleString().includes(",");
  const groupedOnce = /^\d{1,3},\d{3}$/.test(digits) && !fraction;
  const pointForThousands = /^[1-9]\d{0,2}$/.test(digits) && fraction.length === 3 && (sign || commaForDecimals || fraction === "000");
  if (pointForThousands || (groupedOnce && commaForDecimals && sign !== "$")) {
    const [left, right] = fraction ? [digits, fraction] : digits.split(",");
    throw new Error(`“${text}” could mean two amounts. Write ${left}${right}, or ${left}.${right}0.`);
  }
  const own = Object.keys(SIGNS).find((each) => wordsIn(name).some((word) => word.search(SIGNS[each]) === 0)) ?? "$";
  if (sign && sign !== own) throw new Error(`This may not be counted in ${sign}. Write the number alone.`);
  let [whole, part] = [digits.replaceAll(",", ""), fraction];
  if (inCents(name) && (sign ? part.length > 2 : part)) throw new Error("This counts whole cents. Write 1050, or $10.50.");
  if (inCents(name) && sign) [whole, part] = [whole + part.padEnd(2, "0"), ""];
  if (sign && wordsIn(name).some((word) => /^(minor|micros?|millis?|millicents|units)$/.test(word))) throw new Error("This is not counted in dollars. Write the number alone.");
  return `${minus && "-"}${BigInt(whole || 0)}${part && `.${part}`}`;
}

/** A count of cents as "1,000.00", or null for any other value. */
export function fromCents(cents) {
  const [, minus, digits] = /^(-?)(\d+)$/.exec(typeof cents === "object" ? "" : cents) ?? [];
  return digits ? `${minus}${(BigInt(digits) / 100n).toLocaleString("en-US")}.${digits.padStart(2, "0").slice(-2)}` : null;
}
