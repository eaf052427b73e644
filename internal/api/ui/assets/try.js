// Asking a query both ways. A request has a language and a text, and for PromQL a range and a step in seconds.
// An instant query has neither.

// usualRequest turns a query of the plan into a request, with every value for each variable.
const usualRequest = d => ({
  language: d.language, range: parseDuration(d.range), step: d.range === '0s' ? 0 : parseDuration(d.step) || 30,
  text: d.language === 'promql' ? (d.asked ?? d.text).replace(/(?<![!=])=~?\s*"\$\w+"/g, '=~".+"') : d.asked ?? d.text,
});

function spellDuration(s) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([size]) => s > 0 && s % size === 0) ?? [1, 's'];
  return `${s / size}${unit}`;
}

function tryAddress({language, text, range, step}) {
  if (language !== 'promql') return `#/try?${new URLSearchParams({kind: 'sql', query: text})}`;
  const times = step ? {kind: 'range', range: spellDuration(range), step: spellDuration(step)} : {kind: 'instant'};
  return `#/try?${new URLSearchParams({...times, query: text})}`;
}

// callOf returns where and how a request is sent, for an answer with states or without.
function callOf({language, text, range, step}, way, now) {
  if (language !== 'promql') return {path: way === 'with' ? 'api/sql' : 'api/sql?states=off', body: text};
  const api = way === 'with' ? '../api/v1' : 'page/upstream/api/v1';
  if (!step) return {path: `${api}/query`, body: new URLSearchParams({query: text, time: now / 1000})};
  const every = Math.round(1000 * step);
  const floor = t => Math.floor(t / every) * every / 1000;
  return {path: `${api}/query_range`, body: new URLSearchParams({query: text, start: floor(now - 1000 * range), end: floor(now), step: `${every}ms`})};
}

async function ask(asked, way, patience, now) {
  const {path, body} = callOf(asked, way, now);
  const fail = error => { throw new Error(`Asking ${way === 'with' ? 'asapd' : 'without states'} failed: ${error.message}`); };
  const began = performance.now();
  const {response, text} = await request(path, patience, {method: 'POST', body}).catch(fail);
  const took = (performance.now() - began) / 1000;
  const answer = text.startsWith('{') ? JSON.parse(text) : {error: text};
  if (!response.ok) fail({message: answer.error});
  const content = answer.data ? {series: seriesOf(answer.data)} : answer;
  return {...content, took, header: name => response.headers.get(`X-Asap-${name}`)};
}

function durationIn(form, name) {
  const value = parseDuration(form[name].trim()), longest = 10 * 365 * 86400;
  if (!(value >= 1e-3 && value <= longest)) throw new Error(`The ${name} "${form[name]}" is not a positive duration like 30s, 1.5h or 1h30m.`);
  return value;
}

function requestOf(form) {
  if (form.kind === 'sql') return {language: 'sql', text: form.query};
  if (form.kind === 'instant') return {language: 'promql', text: form.query};
  return {language: 'promql', text: form.query, range: durationIn(form, 'range'), step: durationIn(form, 'step')};
}

function content(asked, ours, theirs) {
  if (ours.rows) return table(ours.columns, ours.rows, row => row.map(cellText), 20);
  if (asked.step) return overlay(ours, theirs ?? {series: []}, asked.step);
  return table(['Series', 'Value#'], [...pointsOf(ours.series).values()], point => [code(point.place), point.value], 20);
}

async function bothWays(form) {
  const asked = requestOf(form), patience = durationIn(form, 'limit'), now = Date.now();
  const ours = await ask(asked, 'with', patience, now);
  const {theirs, error} = await ask(asked, 'without', patience, now).then(theirs => ({theirs}), error => ({error}));
  const {line, list} = theirs ? differences(ours, theirs) : {};
  return [card(facts([
    ['Asked', asked.step && `over ${spellDuration(asked.range)} at a step of ${spellDuration(asked.step)}`],
    ['Source', [tag(ours.header('Source')), ` ${ours.header('Reason') ?? ''}`]],
    ['Guarantee', ours.header('Guarantee')], ['As of', ours.header('As-Of')],
    ['Time', [seconds(ours.took), theirs && `, and ${seconds(theirs.took)} without states`, ', as this browser saw it']],
    ['Difference', line],
  ]), error && bad(error.message)), list, card(content(asked, ours, theirs))];
}

// lastResult is shown again when the reader comes back to the same query.
let lastResult = {};

// A link fills the form in and does not send it, so that no other site can have a query run.
function tryView(parameters) {
  const kinds = [...(plan.hasUpstream ? [['range', 'PromQL over a range'], ['instant', 'PromQL at this instant']] : []), ['sql', 'SQL']];
  const form = {kind: '', query: '', range: '1h', step: '30s', limit: '30s'};
  for (const name in form) form[name] = parameters.get(name) ?? form[name];
  form.kind = (kinds.find(([kind]) => kind === form.kind) ?? kinds[0])[0];
  const result = h('div', {id: 'result', 'aria-live': 'polite'}, lastResult.of === JSON.stringify(form) && lastResult.shown);
  const field = name => ({id: name, oninput: e => {
    form[name] = e.target.value;
    grid.hidden = form.kind !== 'range';
    setParameters(form);
  }});
  const input = (label, name) => h('label', {}, `${label} `, h('input', {...field(name), value: form[name], size: 5}));
  const grid = h('span', {hidden: form.kind !== 'range'}, input('Range', 'range'), ' ', input('Step', 'step'));
  function submit(e) {
    e.preventDefault();
    lastResult = {of: JSON.stringify(form), shown: later(bothWays({...form}))};
    replace(result, lastResult.shown);
  }
  const query = h('textarea', {
    ...field('query'), rows: 3, required: true, spellcheck: 'false', 'aria-label': 'Query', placeholder: 'Ctrl+Enter asks it',
    onkeydown: e => e.key === 'Enter' && (e.ctrlKey || e.metaKey) && submit(e),
  }, form.query);
  const kind = h('select', {...field('kind'), 'aria-label': 'Kind of query'},
    kinds.map(([value, text]) => h('option', {value, selected: value === form.kind}, text)));
  return [
    h('h1', {}, 'Try a query both ways'),
    h('form', {onsubmit: submit}, query,
      h('div', {class: 'row'}, kind, grid, input('Time limit', 'limit'), h('button', {class: 'primary', id: 'ask'}, 'Ask both'))),
    result,
  ];
}
