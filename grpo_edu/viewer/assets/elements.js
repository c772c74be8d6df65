"use strict";
// Text enters the page only through these, as text nodes, so that it is never read as markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child !== null) element.append(child);
  return element;
}

const tag = (name, attributes = {}, ...children) =>
  fill(document.createElement(name), attributes, children);
const shape = (name, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

function number(value, digits = 4) {
  if (value === undefined || value === null) return "?";
  return String(Number(value.toPrecision(digits))).replace(/^-/, "−");
}

// A term is one number for the whole completion, or a list with one for each token.
const termAt = (terms, name, token) =>
  (Array.isArray(terms[name]) ? terms[name][token] : terms[name]) ?? undefined;
