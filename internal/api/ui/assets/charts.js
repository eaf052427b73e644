// The graph of the workload, and plots.

// plot draws axes, and returns them with the functions that place a value.
function plot({label, xs, ys, xTicks, xText, yText}) {
  const width = Math.min(1160, innerWidth - 60), narrow = width < 600;
  const [height, left, right, top, bottom] = [280, 56, 36, 14, 28];
  const scale = ([low, high], from, to) => value => from + (to - from) * (value - low) / (high - low || 1);
  const x = scale(xs, left, width - right), y = scale(ys, height - bottom, top);
  const yTicks = [0, 1, 2, 3, 4].map(i => ys[0] + (ys[1] - ys[0]) * i / 4);
  const axes = svg('svg', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': label},
    yTicks.map(v => [svg('path', {class: 'grid', d: `M${left} ${y(v)}H${width - right}`}),
      svg('text', {class: 'faint', x: left - 8, y: y(v) + 4, 'text-anchor': 'end'}, yText(v))]),
    xTicks.filter((_, i) => !narrow || i % 2 === 0).map(v => svg('text', {class: 'faint', x: x(v), y: height - 8, 'text-anchor': 'middle'}, xText(v))));
  return {axes, x, y};
}

const legend = (...entries) => h('p', {class: 'legend faint'},
  entries.filter(Boolean).map(([kind, text]) => h('span', {}, h('i', {class: kind}), text)));

// costCurve spaces the budgets evenly, since each is a multiple of the one before.
function costCurve(points) {
  if (!points || points.length < 2 || !(points[0].cost > 0)) return faint('There is no workload to plan again at other budgets.');
  const {axes, x, y} = plot({
    label: 'The cost of the workload at several memory budgets', xs: [0, points.length - 1], ys: [0, points[0].cost],
    xTicks: points.map((_, i) => i), xText: i => i ? bytes(points[i].budget) : 'no states', yText: percent,
  });
  const here = points.findIndex(p => p.budget >= plan.bytes);
  return [fill(axes, {}, [
    svg('path', {class: 'ours', d: points.map((p, i) => `${i ? 'L' : 'M'}${x(i)} ${y(p.cost)}`).join('')}),
    points.map((p, i) => svg('circle', {class: i === here ? 'dot here' : 'dot', cx: x(i), cy: y(p.cost), r: i === here ? 6 : 3.5}, svg('title', {}, cores(p.cost)))),
    here > 0 && svg('text', {x: Math.min(x(here), x(points.length - 1) - 80), y: y(points[here].cost) - 12}, `this plan: ${percent(plan.cost.total)}`),
  ]), legend(['ours', 'the work of the upstream and asapd together, as a share of one core, at each budget'], ['here', 'this plan'])];
}

// graph draws some queries, the states that answer them, the states that feed those, and the sources.
function graph(queries) {
  const [rowHeight, boxHeight, top, gap, letter] = [28, 22, 26, 46, 7];
  const columns = [['Queries', 270], ['States', 360], ['Raw heads and panes', 220], ['Sources', 170]].map(([title, width]) => ({title, width, nodes: []}));
  columns.reduce((x, column) => (column.x = x) + column.width + gap, 1);
  const nodes = new Map(), edges = [];
  function node(key, column, text, attributes, title = text) {
    if (!nodes.has(key)) {
      nodes.set(key, {column: columns[column], y: top + rowHeight * columns[column].nodes.length, text, attributes, title, paths: []});
      columns[column].nodes.push(nodes.get(key));
    }
    return nodes.get(key);
  }
  function stateNode(s) {
    if (nodes.has(s)) return nodes.get(s);
    const raw = s.kind === 'head' || s.kind === 'panes';
    const text = `${s.step && !raw ? s.step : s.kind} · ${oneLine(s.definition)}`;
    const from = node(s, raw ? 2 : 1, text, {class: 'node state', href: `#/state/${s.id}`});
    const feeds = s.reads.map(id => statesById.get(id)).filter(other => other && !raw);
    for (const other of feeds) edges.push([from, stateNode(other)]);
    if (!feeds.length) for (const name of s.sources) edges.push([from, node(`source ${name}`, 3, name || 'several metrics', {class: 'node'})]);
    return from;
  }
  for (const q of queries) {
    const from = node(q, 0, shortName(q), {class: `node ${sourceNow(q).source}`, href: addressOf(q)}, q.text);
    for (const s of q.states) edges.push([from, stateNode(s)]);
  }
  const paths = edges.map(([a, b]) => {
    const [x1, y1, y2] = [a.column.x + a.column.width, a.y + boxHeight / 2, b.y + boxHeight / 2];
    const x2 = a.column === b.column ? x1 : b.column.x;
    const path = svg('path', {class: 'edge', d: `M${x1} ${y1}C${x1 + gap / 2} ${y1} ${x2 + (x2 === x1 ? gap : -gap) / 2} ${y2} ${x2} ${y2}`});
    a.paths.push(path);
    b.paths.push(path);
    return path;
  });
  const height = top + rowHeight * Math.max(...columns.map(c => c.nodes.length));
  return svg('svg', {class: 'graph', viewBox: `0 0 1160 ${height}`, role: 'group', 'aria-label': 'Queries, their states and their sources'},
    columns.map(c => svg('text', {class: 'faint', x: c.x, y: 14}, c.title)), paths,
    [...nodes.values()].map(n => {
      const light = on => () => n.paths.forEach(path => path.classList.toggle('lit', on));
      return svg(n.attributes.href ? 'a' : 'g', {...n.attributes, onmouseenter: light(true), onmouseleave: light(false), onfocus: light(true), onblur: light(false)},
        svg('title', {}, n.title), svg('rect', {x: n.column.x, y: n.y, width: n.column.width, height: boxHeight, rx: 4}),
        svg('text', {x: n.column.x + 7, y: n.y + 15}, cut(n.text, Math.floor((n.column.width - 10) / letter))));
    }));
}
