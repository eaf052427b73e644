// How an answer from asapd differs from the one without states.

const rounding = 1e-9;

const numberOf = text => Number(String(text).replace(/Inf$/, 'Infinity'));

// gap is the relative difference of two values. It is infinite if one is absent, or they differ and are not both finite.
function gap(ours, theirs) {
  if (ours === theirs) return 0;
  if (ours == null || theirs == null) return Infinity;
  const [a, b] = [ours, theirs].map(numberOf);
  if (!Number.isFinite(a) || !Number.isFinite(b)) return Infinity;
  return a === b ? 0 : Math.abs(a - b) / Math.abs(b);
}

function seriesName({__name__: name = '', ...labels}) {
  return `${name}{${Object.keys(labels).sort().map(label => `${label}=${JSON.stringify(labels[label])}`).join(', ')}}`;
}

// seriesOf gives any kind of PromQL result the form of a range query's.
function seriesOf({resultType, result}) {
  const all = resultType === 'scalar' || resultType === 'string' ? [{metric: {}, value: result}] : result;
  const listed = (many, one) => many ?? (one ? [one] : []);
  return all.map(s => ({name: seriesName(s.metric), values: listed(s.values, s.value), histograms: listed(s.histograms, s.histogram)}));
}

// pointsOf returns each number of some series by its place. A native histogram has several.
function pointsOf(series) {
  const points = new Map();
  const add = (place, at, value) => points.set(`${place} ${at}`, {place, at, value});
  for (const {name, values, histograms} of series) {
    for (const [at, value] of values) add(name, at, value);
    for (const [at, histogram] of histograms) {
      add(`${name} count`, at, histogram.count);
      add(`${name} sum`, at, histogram.sum);
      for (const [, low, high, n] of histogram.buckets ?? []) add(`${name} bucket from ${low} to ${high}`, at, n);
    }
  }
  return points;
}

function pairPoints(ours, theirs) {
  const [a, b] = [ours, theirs].map(answer => pointsOf(answer.series));
  return [...new Map([...a, ...b])].map(([key, {place, at}]) => {
    const pair = {place, at, ours: a.get(key)?.value, theirs: b.get(key)?.value};
    return {...pair, gap: gap(pair.ours, pair.theirs)};
  });
}

const cellText = cell => cell === null ? 'NULL' : typeof cell === 'object' ? JSON.stringify(cell) : String(cell);

// pairCells sorts the rows first, since SQL promises no order unless it is asked for one. Only numbers can be near each other.
function pairCells(ours, theirs) {
  const areNumbers = (x, y) => typeof x === 'number' && typeof y === 'number';
  const byCell = (x, y) => areNumbers(x, y) ? x - y : cellText(x).localeCompare(cellText(y));
  const byRow = (x, y) => x.map((cell, i) => byCell(cell, y[i])).find(order => order !== 0) ?? 0;
  const [a, b] = [ours, theirs].map(answer => answer.rows.toSorted(byRow));
  return (a.length > b.length ? a : b).flatMap((row, i) => ours.columns.map((column, c) => {
    const [x, y] = [a[i]?.[c], b[i]?.[c]];
    const pair = {place: `${column} of the row ${cut(row.map(cellText).join(', '), 60)}`, ours: a[i] && cellText(x), theirs: b[i] && cellText(y)};
    if (areNumbers(x, y)) return {...pair, gap: gap(x, y)};
    return {...pair, gap: JSON.stringify(x) === JSON.stringify(y) ? 0 : Infinity};
  }));
}

const promisedError = answer => Number(/^relative; epsilon=([^;]+)/.exec(answer.header('Guarantee'))?.[1] ?? 0);

function differenceTable(differing, ours) {
  const values = d => [d.ours ?? 'absent', d.theirs ?? 'absent', Number.isFinite(d.gap) ? percent(d.gap) : '–'];
  const headings = ['asapd#', 'Without states#', 'Difference#'];
  if (ours.rows) return table(['Cell', ...headings], differing, d => [code(d.place), ...values(d)], 10);
  const asOf = Date.parse(ours.header('As-Of')) || Date.now();
  const sealedUpTo = asOf / 1000 - parseDuration(health?.lateness ?? '0');
  const cells = d => [code(d.place), new Date(1000 * d.at).toISOString(), term(d.at <= sealedUpTo ? 'sealed' : 'provisional'), ...values(d)];
  return [
    table(['Series', 'Instant', 'Status', ...headings], differing, cells, 10),
    faint('A provisional point may differ, since its samples are still arriving. A sealed one should not, unless series tie in a topk.'),
  ];
}

// differences returns a line about two answers, and the list of values that are further apart than was promised.
function differences(ours, theirs) {
  const pairs = ours.rows ? pairCells(ours, theirs) : pairPoints(ours, theirs);
  const allowed = promisedError(ours);
  const differing = pairs.filter(pair => pair.gap > allowed + rounding).sort((a, b) => b.gap - a.gap || a.at - b.at);
  const largest = pairs.reduce((most, pair) => Math.max(most, pair.gap), 0);
  if (differing.length > 0) {
    const beyond = allowed ? ` by more than the promised ${percent(allowed)}` : '';
    const line = `${whole(differing.length)} of ${count(pairs.length, 'value')} ${differing.length === 1 ? 'differs' : 'differ'}${beyond}`;
    return {line: h('strong', {}, line), list: card(differenceTable(differing, ours))};
  }
  if (pairs.length === 0) return {line: 'both answers are empty'};
  if (largest > rounding) return {line: `at most ${percent(largest)}, within the promised ${percent(allowed)}`};
  return {line: `none beyond rounding, in ${count(pairs.length, 'value')}`};
}

function overlay(ours, theirs, step) {
  const most = 30, epsilon = promisedError(ours);
  // A line is broken where a series has no finite value.
  const runsOf = ({values}) => values.map(([t, v]) => [t, Number(v)]).filter(([, v]) => Number.isFinite(v)).reduce((runs, point) => {
    if (!(point[0] - runs.at(-1)?.at(-1)[0] < 1.5 * step)) runs.push([]);
    runs.at(-1).push(point);
    return runs;
  }, []);
  const [a, b] = [ours, theirs].map(answer => answer.series.slice(0, most).flatMap(s => runsOf(s).map(run => ({name: s.name, run}))));
  const points = [...a, ...b].flatMap(({run}) => run);
  if (!points.length) return faint('There is no data to draw.');
  const range = i => points.reduce(([low, high], p) => [Math.min(low, p[i]), Math.max(high, p[i])], [Infinity, -Infinity]);
  const xs = range(0), [low, high] = range(1);
  const margin = (high - low) / 20 + Math.max(epsilon, 1e-3) * Math.max(high, -low);
  const {axes, x, y} = plot({
    label: 'Both answers, one over the other', xs, ys: [low - margin, high + margin],
    xTicks: [0, 1, 2, 3, 4].map(i => xs[0] + (xs[1] - xs[0]) * i / 4), xText: t => new Date(1000 * t).toLocaleTimeString(),
    yText: v => v.toLocaleString('en-US', {notation: 'compact', maximumSignificantDigits: 4}),
  });
  const line = (run, by = 1) => run.map(([t, v]) => `${x(t).toFixed(1)} ${y(v * by).toFixed(1)}`).join('L');
  const path = kind => ({name, run}) => svg('path', {class: kind, d: `M${line(run)}h1`}, svg('title', {}, name));
  const band = ({run}) => svg('path', {class: 'band', d: `M${line(run, 1 + epsilon)}L${line(run.toReversed(), 1 - epsilon)}Z`});
  return [
    fill(axes, {}, [epsilon > 0 && b.map(band), b.map(path('theirs')), a.map(path('ours'))]),
    legend(['ours', 'asapd'], ['theirs', 'the upstream'], epsilon > 0 && ['band', `the promised ±${percent(epsilon)}`]),
    ours.series.length > most && faint(`The first ${most} of ${ours.series.length} series are drawn.`),
  ];
}
