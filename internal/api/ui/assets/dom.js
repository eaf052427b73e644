// Elements, and numbers for people to read. A child that is a string becomes a text node, which is
// the only way in which a user's text reaches the page.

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
const bad = (...children) => h('p', {class: 'bad'}, children);
const figure = (title, value, ...more) => card(h('h3', {}, title), h('div', {class: 'figure'}, value), more);
const brief = text => h('code', {class: 'brief'}, cut(oneLine(text), 110));
const queryLink = (q, text = q.name) => h('a', {href: addressOf(q)}, text);
const stateLink = (s, text = s.id) => h('a', {href: `#/state/${s.id}`}, text);
const dashboardLink = title => h('a', {href: `#/workload?${new URLSearchParams({dashboard: title})}`}, title);

function replace(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

// A heading that ends in # is of a column of numbers. Long tables grow on request.
function table(headings, items, cells, first = 25) {
  const kinds = headings.map(text => text.endsWith('#') ? 'number' : null);
  const labels = headings.map(text => text.replace(/#$/, ''));
  const key = `rows of ${labels} ${items.length}`;
  const body = h('tbody');
  const row = item => h('tr', {}, cells(item).map((cell, i) => h('td', {class: kinds[i], 'data-label': labels[i]}, cell)));
  const more = h('button', {type: 'button', onclick: () => {
    grow(200);
    remember({[key]: body.children.length});
  }});
  function grow(by) {
    const shown = body.children.length;
    body.append(...items.slice(shown, shown + by).map(row));
    more.textContent = `Show more (${whole(items.length - body.children.length)} left)`;
    more.hidden = body.children.length === items.length;
  }
  grow(recall(key) ?? first);
  const head = h('thead', {}, h('tr', {}, labels.map((text, i) => h('th', {class: kinds[i], scope: 'col'}, text))));
  return [h('table', {}, head, body), more];
}

// fold makes its content when it is first opened.
function fold(title, note, content) {
  const details = h('details', {class: 'card'}, h('summary', {}, h('strong', {}, title), h('span', {class: 'faint'}, ` ${note}`)));
  const show = () => details.children.length > 1 || fill(details, {}, [content()]);
  details.addEventListener('toggle', () => {
    show();
    remember({[title]: details.open});
  });
  details.open = recall(title) ?? false;
  if (details.open) show();
  return details;
}

function bar(parts, total, kind = '') {
  return h('div', {class: `bar ${kind}`, 'aria-hidden': 'true'}, parts.filter(([, size]) => size > 0).map(([name, size, title]) => {
    const part = h('div', {class: name, title});
    part.style.width = `${100 * size / total}%`;
    return part;
  }));
}

const digits = n => Number(n.toPrecision(3)).toLocaleString('en-US', {maximumSignificantDigits: 3});
const whole = n => n.toLocaleString('en-US');
const percent = share => `${digits(100 * share)}%`;
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const count = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;
const cores = share => `${digits(100 * share)}% of a core`;

function seconds(s) {
  const units = [[7200, 3600, 'h'], [120, 60, 'min'], [1, 1, 's'], [1e-3, 1e-3, 'ms'], [0, 1e-6, 'µs']];
  const [, size, name] = units.find(([from]) => Math.abs(s) >= from);
  return s === 0 ? '0 s' : `${digits(s / size)} ${name}`;
}

function bytes(n) {
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(n, 1) * 1.024) / 10));
  return `${digits(n / 1024 ** unit)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][unit]}`;
}

// parseDuration reads seconds, or a duration like 1h30m or 1.5h, in seconds. Of any other text it makes NaN.
function parseDuration(text) {
  const units = {ms: 1e-3, s: 1, m: 60, h: 3600, d: 86400, w: 604800, y: 31536000};
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|[smhdwy])/g)];
  if (text === '' || parts.map(([part]) => part).join('') !== text) return NaN;
  return sum(parts, ([, n, unit]) => n * units[unit]);
}

// request fetches an address that is relative to the page. It gives up after some seconds.
async function request(path, patience, options = {}) {
  try {
    const signal = AbortSignal.timeout(Math.ceil(1000 * patience));
    const response = await fetch(new URL(path, location.origin + location.pathname), {...options, signal});
    return {response, text: await response.text()};
  } catch (error) {
    throw new Error(error.name === 'TimeoutError' ? `there was no answer within ${seconds(patience)}` : 'the connection failed');
  }
}

async function fetchJSON(path, patience = 120) {
  const {response, text} = await request(path, patience);
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}

// later shows a placeholder until its content is ready.
function later(content) {
  const place = h('div', {}, faint('Loading…'));
  content.then(ready => replace(place, ready), error => replace(place, bad(error.message))).then(returnToPlace);
  return place;
}
