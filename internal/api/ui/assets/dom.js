// Elements, and numbers for people to read. A child that is a string becomes a text node, which is
// the only way in which a user's text reaches the page.

const plan = JSON.parse(document.getElementById('data').textContent);
for (const list of ['notes', 'groups', 'queries', 'states', 'skipped']) plan[list] ??= [];
plan.queries.forEach((q, i) => { q.index = i; q.states = []; });
const statesById = new Map(plan.states.map(s => [s.id, s]));
for (const s of plan.states) {
  for (const list of ['consumers', 'reads', 'sources']) s[list] ??= [];
  for (const i of s.consumers) plan.queries[i].states.push(s);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(child => child != null && child !== false));
  return element;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const card = (...children) => h('div', {class: 'card'}, children);
const faint = (...children) => h('p', {class: 'faint'}, children);
const code = text => h('code', {}, text);
const tag = text => h('span', {class: `tag ${text}`}, text);
const cut = (text, width) => text.length > width ? `${text.slice(0, width - 1)}…` : text;
const oneLine = text => text.replace(/\s+/g, ' ');
const facts = pairs => h('dl', {}, pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]));
const queryLink = q => h('a', {href: `#/query/${q.index}`}, q.name);
const stateLink = (s, text = s.id) => h('a', {href: `#/state/${s.id}`}, text);

// A heading that ends in # is of a column of numbers. Long tables grow on request.
function table(headings, items, cells, first = 25) {
  const numeric = headings.map(text => text.endsWith('#') ? 'number' : null);
  const body = h('tbody');
  const more = h('button', {type: 'button', onclick: () => grow(200)});
  function grow(by) {
    const shown = body.children.length;
    body.append(...items.slice(shown, shown + by).map(item => h('tr', {}, cells(item).map((cell, i) => h('td', {class: numeric[i]}, cell)))));
    more.textContent = `Show more (${(items.length - body.children.length).toLocaleString('en-US')} left)`;
    more.hidden = body.children.length === items.length;
  }
  grow(first);
  return [h('table', {}, h('thead', {}, h('tr', {}, headings.map((text, i) => h('th', {class: numeric[i], scope: 'col'}, text.replace(/#$/, ''))))), body), more];
}

function bar(parts, whole, kind = '') {
  return h('div', {class: `bar ${kind}`, 'aria-hidden': 'true'}, parts.filter(([, size]) => size > 0).map(([name, size, title]) => {
    const part = h('div', {class: name, title});
    part.style.width = `${100 * size / whole}%`;
    return part;
  }));
}

const digits = n => Number(n.toPrecision(3)).toLocaleString('en-US', {maximumSignificantDigits: 3});
const count = (n, one, many = `${one}s`) => `${n.toLocaleString('en-US')} ${n === 1 ? one : many}`;
const times = ratio => `${digits(ratio)}×`;
const cores = share => `${digits(100 * share)}% of a core`;
const seconds = s => s >= 1 ? `${digits(s)} s` : s >= 1e-3 ? `${digits(s * 1e3)} ms` : `${digits(s * 1e6)} µs`;
const geometricMean = ratios => Math.exp(ratios.reduce((sum, r) => sum + Math.log(r), 0) / ratios.length);

function bytes(n) {
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(n, 1) * 1.024) / 10));
  return `${digits(n / 1024 ** unit)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][unit]}`;
}

// parseDuration reads one of Prometheus's durations, in seconds.
function parseDuration(text) {
  const units = {ms: 1e-3, s: 1, m: 60, h: 3600, d: 86400, w: 604800, y: 31536000};
  return [...text.matchAll(/(\d+)(ms|[smhdwy])/g)].reduce((sum, [, n, unit]) => sum + n * units[unit], 0);
}

async function fetchJSON(path, options) {
  const response = await fetch(new URL(path, location.origin + location.pathname), options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// later shows a placeholder until its content is ready.
function later(content) {
  const place = h('div', {}, faint('Loading…'));
  content.then(ready => fill(place, {}, [place.replaceChildren(), ready]), error => place.replaceChildren(h('p', {class: 'bad'}, error.message)));
  return place;
}
