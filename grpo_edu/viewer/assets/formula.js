// One token's loss, written out. Every number was computed in Python, and is only placed here.

function formulaLines(method, terms, row, token, unit) {
  const value = (name) => termAt(terms, name, token);
  const shown = (name, digits) => number(value(name), digits);
  const factor = (name, digits) => (value(name) < 0 ? `(${shown(name, digits)})` : shown(name, digits));
  const strong = (name, digits) => tag("b", {}, shown(name, digits));
  const lines = [], line = (name, ...parts) => lines.push([name, parts]);

  if (value("r") === undefined) line("reward", "none: it is left out of the mean and the std");
  else if (number(row.reward) === shown("r")) line("reward", "r = ", strong("r"));
  else line("reward", "r = ", strong("r"), `, which is ${number(row.reward)} less the recipe's penalty`);
  line("group", "mean = ", strong("mean"), ", std = ", strong("std"));

  if (value("A") === undefined) {
    line("advantage", `It came from ${method.advantageFrom}, and the log doesn't have it. Choose another recipe.`);
    return lines;
  }
  if (method.advantage && value("r") !== undefined) {
    const written = (put) => method.advantage.replace(/\{(\w+)\}/g, (_, name) => put(name));
    const numbers = written((name) => (name === "eps" ? number(method.eps) : factor(name)));
    line("advantage", `A = ${written((name) => (name === "eps" ? "ε" : name))}`, tag("br"), `= ${numbers} = `, strong("A"));
  } else line("advantage", "A = ", strong("A"), method.advantageFrom ? `, from ${method.advantageFrom}` : "");
  if (row.advantage !== undefined) lines.at(-1)[1].push(tag("br"), `The trainer logged ${number(row.advantage)}.`);

  const whose = method.wholeRatio ? "the completion's mean ratio" : "π / π_old";
  line("ratio", `ρ = ${whose} = `, strong("ratio", 6), row.traced ? "" : " (assumed)");
  if (!method.surrogate) {
    line("push", "−∂ loss / ∂ log π = ", strong("push"), ", as recorded. The run's loss is one that this page can't take apart.");
    return lines;
  }
  if (method.clip) {
    const verdict = isClipped(terms, token) ? ". The clip stops this token's gradient." : "";
    line("clip", `clip(ρ, ${method.clip.map((x) => number(x, 6)).join(", ")}) = `, strong("clipped", 6), verdict);
  } else line("clip", "none in this recipe");

  const logp = row.logp ? `(${number(row.logp[token])})` : "log π";
  const bound = Object.entries(method.bound).map(([name, x]) => `${name} = ${x}`).join(", ");
  const filled = method.surrogate.replace("clip(ρ)", shown("clipped", 6)).replaceAll("ρ", shown("ratio", 6))
    .replaceAll("A", factor("A")).replace("log π", logp);
  const result = value("surrogate") === undefined ? [] : [" = ", strong("surrogate")];
  line("surrogate", `S = ${method.surrogate}`, bound && ` (${bound})`, tag("br"), `= ${filled}`, ...result);

  const hasKl = value("kl") !== undefined;
  if (hasKl) line("KL", `${method.kl} = `, strong("kl"), `, with β = ${method.beta}`);
  else if (!method.beta) line("KL", "no penalty in this recipe");
  else line("KL", method.klIn === "reward" ? "in the reward, where the log has a reference" : "left out: the log has no reference");

  if (value("divisor") === undefined) {
    line("average", "This completion is masked, so its push is 0.");
    return lines;
  }
  const rows = `${shown("N", 9)} completions`, divisor = shown("divisor", 9);
  const over = {
    sequence: `${rows} × this one's ${number(row.length ?? 1, 9)} ${unit}`,
    token: `all ${unit} of this update's ${rows}`,
    constant: `${rows} × max_length`,
    sum: `the number of completions`,
  };
  line("average", `D = ${over[method.average]} = `, strong("divisor", 9));
  if (value("loss") !== undefined) {
    line("loss", hasKl ? "(β·KL − S) / D" : "−S / D", tag("br"),
      hasKl ? `= (${method.beta}·${factor("kl")} − ${factor("surrogate")})` : `= −${factor("surrogate")}`, ` / ${divisor} = `, strong("loss"));
  }
  const hasRest = value("rest") !== undefined;
  line("push", hasKl ? "(S′ − β·KL′) / D" : "S′ / D", hasRest ? " + the run's other terms" : "", tag("br"),
    hasKl ? `= (${shown("slope")} − ${method.beta}·${factor("klSlope")})` : `= ${shown("slope")}`,
    ` / ${divisor}${hasRest ? ` + ${factor("rest")}` : ""} = `, strong("push"), tag("br"),
    tag("span", { class: "quiet" }, "′ is the slope in log π. A push above 0 makes the token likelier."));
  return lines;
}

const isClipped = (terms, token) => termAt(terms, "slope", token) === 0 && Boolean(termAt(terms, "A", token));
