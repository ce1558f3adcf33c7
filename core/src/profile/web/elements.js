// These functions make the page's elements. A string always becomes a text node, so no label is read as HTML.
"use strict";

/** `kind` is a tag with an optional class, such as "p.note". Children may be nested lists, and null is left out. */
function element(kind, ...children) {
  const [tag, className] = kind.split(".");
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat(Infinity).filter((child) => child !== null));
  return made;
}

/** Shows a name that comes from the program. */
function nameElement(text, whole = text) {
  const made = element("span.name", printable(text, 120));
  if (text.length <= 28) made.classList.add("short");
  made.title = printable(whole, 1000);
  return made;
}

function siteElement(site) {
  if (site.file === "") return "unknown line";
  return nameElement(siteText(site), site.line === 0 ? site.file : `${site.file}:${site.line}`);
}

function details(summary, ...children) {
  return element("details", element("summary", summary), children);
}

/**
 * Each column is a heading, a function from a row to its cell, and optionally the class "figure" or "wide".
 * The table shows `first` rows, and a button adds more.
 */
function table(columns, rows, first = 8) {
  const cell = (tag, className, content) => element(className ? `${tag}.${className}` : tag, content);
  const heading = element("tr", columns.map(([text, , className]) => cell("th", className, text)));
  const body = element("tbody");
  const button = element("button");
  const showMore = (count) => {
    for (const row of rows.slice(body.children.length, body.children.length + count))
      body.append(element("tr", columns.map(([, content, className]) => cell("td", className, content(row)))));
    const hidden = rows.length - body.children.length;
    if (hidden === 0) button.remove();
    button.textContent = `Show more (${countOf(hidden, "row")} left)`;
  };
  button.onclick = () => showMore(100);
  const made = element("div.table", element("table", element("thead", heading), body), button);
  showMore(first);
  return made;
}
