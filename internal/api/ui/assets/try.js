// Asking a query both ways.

const attempt = {query: '', range: '1h', step: '30s'};

// attemptFor turns a query of the plan into a request, with every value for each variable.
const attemptFor = d => ({
  query: (d.asked ?? d.text).replace(/(?<![!=])=~?\s*"\$\w+"/g, '=~".+"'),
  range: d.range === '0s' ? '1h' : d.range, step: d.step === '0s' ? '30s' : d.step,
});

async function ask(prefix, body) {
  const began = performance.now();
  const response = await fetch(new URL(`${prefix}api/v1/query_range`, location.origin + location.pathname), {method: 'POST', body});
  const text = await response.text(), took = (performance.now() - began) / 1000;
  const answer = text.startsWith('{') ? JSON.parse(text) : {error: text};
  if (!response.ok) throw new Error(answer.error);
  return {took, series: answer.data.result.filter(s => s.values), header: name => response.headers.get(`X-Asap-${name}`)};
}

async function bothWays({query, range, step}) {
  const [span, every] = [parseDuration(range), parseDuration(step)];
  if (!span || !every) throw new Error('Write the range and the step like 1h and 30s.');
  const floor = t => Math.floor(t / every) * every, now = Date.now() / 1000;
  const body = new URLSearchParams({query, start: floor(now - span), end: floor(now), step: every});
  return {ours: await ask('../', body), theirs: await ask('page/upstream/', body), every};
}

let measured;

function measuredCard() {
  const most = 8, result = h('div', {role: 'status'});
  const show = () => result.replaceChildren(h('div', {class: 'figure'}, measured ? times(geometricMean(measured)) : '–'),
    faint(measured ? `over ${count(measured.length, 'query', 'queries')}, as this browser saw it ` : `Asks the upstream up to ${most} served queries. `, button));
  async function measure() {
    button.disabled = true;
    try {
      const details = await Promise.all(served.toSorted((a, b) => b.baseline - a.baseline).slice(0, 2 * most).map(detailOf)), ratios = [];
      for (const d of details.filter(d => d.language === 'promql' && d.range !== '0s').slice(0, most)) {
        const {ours, theirs} = await bothWays(attemptFor(d));
        measured = ratios;
        ratios.push(theirs.took / ours.took);
        show();
      }
    } catch (error) {
      result.append(h('p', {class: 'bad'}, error.message));
    }
    button.disabled = false;
  }
  const button = h('button', {type: 'button', id: 'measure', onclick: measure}, 'Measure');
  show();
  return card(h('h3', {}, 'Measured speed-up'), result);
}

const labelsOf = s => JSON.stringify(Object.entries(s.metric).sort());

// differences returns the largest relative difference, and how many points only one answer has.
function differences(ours, theirs) {
  const points = all => new Map(all.flatMap(s => { const labels = labelsOf(s); return s.values.map(([t, v]) => [`${labels} ${t}`, v]); }));
  const [a, b] = [points(ours), points(theirs)];
  let largest = 0, common = 0;
  for (const [key, v] of a) {
    if (!b.has(key)) continue;
    common++;
    if (v !== b.get(key)) largest = Math.max(largest, Math.abs(v - b.get(key)) / Math.abs(b.get(key)) || 0);
  }
  return {largest, stray: a.size + b.size - 2 * common};
}

function overlay({ours, theirs, every}) {
  const most = 30, epsilon = Number(/^relative; epsilon=([^;]+)/.exec(ours.header('Guarantee'))?.[1] ?? 0);
  // A line is broken where a series has no finite value.
  const runs = all => all.slice(0, most).flatMap(s => s.values.map(([t, v]) => [t, Number(v)]).filter(([, v]) => Number.isFinite(v)).reduce((list, p) => {
    if (!(p[0] - list.at(-1)?.at(-1)[0] < 1.5 * every)) list.push([]);
    list.at(-1).push(p);
    return list;
  }, []));
  const [a, b] = [runs(ours.series), runs(theirs.series)], points = [a, b].flat(2);
  if (!points.length) return faint('There is no data to draw.');
  const range = i => points.reduce(([low, high], p) => [Math.min(low, p[i]), Math.max(high, p[i])], [Infinity, -Infinity]);
  const xs = range(0), [low, high] = range(1), margin = (high - low) / 20 + Math.max(epsilon, 1e-3) * Math.max(high, -low);
  const {figure, x, y} = plot({
    label: 'Both answers, one over the other', xs, ys: [low - margin, high + margin], xTicks: [0, 1, 2, 3, 4].map(i => xs[0] + (xs[1] - xs[0]) * i / 4),
    xText: t => new Date(1000 * t).toLocaleTimeString(), yText: v => v.toLocaleString('en-US', {notation: 'compact', maximumSignificantDigits: 4}),
  });
  const line = (run, by = 1) => run.map(([t, v]) => `${x(t).toFixed(1)} ${y(v * by).toFixed(1)}`).join('L');
  return [fill(figure, {}, [
    epsilon > 0 && b.map(run => svg('path', {class: 'band', d: `M${line(run, 1 + epsilon)}L${line(run.toReversed(), 1 - epsilon)}Z`})),
    b.map(run => svg('path', {class: 'theirs', d: `M${line(run)}h1`})), a.map(run => svg('path', {class: 'ours', d: `M${line(run)}h1`})),
  ]), faint(`The thin lines are asapd's, the broad ones the upstream's${epsilon ? `, and the band is the promised ±${digits(100 * epsilon)}%` : ''}.`,
    ours.series.length > most && ` The first ${most} of ${ours.series.length} series are drawn.`)];
}

function comparison(both) {
  const {ours, theirs} = both, {largest, stray} = differences(ours.series, theirs.series);
  return [card(facts([
    ['Source', [tag(ours.header('Source')), ` ${ours.header('Reason') ?? ''}`]], ['Guarantee', ours.header('Guarantee')], ['As of', ours.header('As-Of')],
    ['Time', `${seconds(ours.took)}, and ${seconds(theirs.took)} from the upstream: ${times(theirs.took / ours.took)}`],
    ['Largest difference', `${largest < 1e-9 ? 'none beyond rounding' : `${digits(100 * largest)}%`}${stray ? `; ${count(stray, 'point is', 'points are')} in only one answer` : ''}`],
    ['Note', (stray > 0 || largest >= 1e-9) && ours.header('Guarantee') === 'exact' && 'The newest points may differ, since the upstream answers as of now. Series tied in a topk may too.'],
  ])), card(overlay(both))];
}

function tryView() {
  const result = h('div', {id: 'result', 'aria-live': 'polite'});
  const field = name => ({id: name, oninput: e => { attempt[name] = e.target.value; }});
  const submit = e => { e.preventDefault(); result.replaceChildren(later(bothWays(attempt).then(comparison))); };
  return [h('h1', {}, 'Try a query both ways'), h('form', {onsubmit: submit},
    h('textarea', {...field('query'), rows: 3, required: true, spellcheck: 'false', 'aria-label': 'PromQL', placeholder: 'PromQL; Ctrl+Enter asks it',
      onkeydown: e => e.key === 'Enter' && (e.ctrlKey || e.metaKey) && submit(e)}, attempt.query),
    h('div', {class: 'row'}, h('label', {}, 'Range ', h('input', {...field('range'), value: attempt.range, size: 6})),
      h('label', {}, 'Step ', h('input', {...field('step'), value: attempt.step, size: 6})), h('button', {class: 'primary', id: 'ask'}, 'Ask both'))), result];
}
