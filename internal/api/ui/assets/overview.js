// What the plan is expected to gain, what it leaves out and what it shares.

function servedCard() {
  const sources = plan.queries.filter(q => !q.empty).map(q => sourceNow(q));
  const [wholly, partly] = ['state', 'mixed'].map(source => sources.filter(now => now.source === source).length);
  const faulty = sources.filter(now => now.faulty).length, empty = plan.queries.length - sources.length;
  return figure(health?.shadow ? 'Would be served from states' : 'Served from states', `${whole(wholly)} of ${whole(sources.length)}`,
    bar([['state', wholly], ['mixed', partly], ['missing', faulty]], sources.length),
    faint('queries', partly > 0 && `, and ${whole(partly)} more in part`, '.', faulty > 0 && ` Faulty states hold back ${whole(faulty)}.`,
      empty > 0 && ` Not counted, since their metrics do not exist: ${whole(empty)}.`));
}

function loadCard() {
  const {upstream_before: before, upstream, here} = plan.load;
  if (plan.queries.every(q => q.empty)) return figure('Work', '–', faint('No query has data, so no gain can be estimated.'));
  if (!(before > 0)) return figure('Work', cores(plan.cost.total), faint(`instead of ${percent(plan.cost.baseline)} without states.`));
  return figure('The upstream’s load', cores(upstream), faint(`instead of ${percent(before)}, with all of it open. asapd’s own is ${percent(here)}.`));
}

function memoryCard() {
  const used = health?.bytes ?? plan.bytes;
  return figure('Memory', bytes(used), bar([['state', used]], Math.max(plan.budget, used)),
    faint(health && `held now, of ${bytes(plan.bytes)} `, `expected. The budget is ${bytes(plan.budget)}.`));
}

function expectedDashboards() {
  const cells = d => {
    const slowest = queriesByName.get(d.slowest);
    const skipped = d.skipped > 0 && `${count(d.skipped, 'query is', 'queries are')} skipped`;
    if (!slowest) return [dashboardLink(d.title), '–', '–', skipped ? `0 of ${d.panels}` : '–', '–', skipped || 'none of its metrics exists'];
    return [
      dashboardLink(d.title), seconds(d.baseline_seconds), seconds(d.seconds), `${d.served} of ${d.panels}`, bytes(d.bytes),
      [queryLink(slowest, shortName(slowest)), ' ', tag(slowest.source), skipped && faint(skipped)],
    ];
  };
  const headings = ['Dashboard', 'Wait without states#', 'With them#', 'Panels planned from states#', 'Memory#', 'Slowest panel'];
  return card(table(headings, plan.dashboards, cells, 10), plan.live && faint(
    'These come from a cost model of a usual machine, with no fault, and with each answer computed anew. A repeated request is quicker, ',
    'and a busy machine slower. Where they differ from what was measured, trust the measurement. asapd calibrate fits the model to this machine.'));
}

function notServed() {
  const left = [...plan.queries.filter(q => q.source !== 'state' || q.empty), ...plan.skipped];
  const kinds = [...Map.groupBy(left, remedyOf)].sort((a, b) => b[1].length - a[1].length);
  const gain = plan.atOnePercent;
  return [
    left.length === 0 && card(plan.queries.length ? 'Nothing: the plan has states for every query.' : 'There are no queries yet.'),
    kinds.map(([{title, advice}, queries]) => fold(`${title} (${queries.length}).`, advice, () =>
      queryTable(queries.toSorted((a, b) => (b.seconds ?? 0) - (a.seconds ?? 0))))),
    gain && faint(`With --accuracy 1%, ${count(gain.queries, 'query', 'queries')} would cost ${cores(gain.cost)} instead of `,
      `${percent(gain.exact_cost)}, with ${bytes(gain.bytes)} of states instead of ${bytes(gain.exact_bytes)}.`),
  ];
}

function stateTable(states, first) {
  const headings = ['State', 'Kind', 'Feed', 'Step', 'Queries#', 'Expected rows#', 'Expected bytes#', 'Upkeep each second#'];
  return table(headings, states, s => [
    stateLink(s, brief(s.definition)), term(s.kind), s.feed && term(s.feed), s.step,
    whole(s.consumers.length), digits(s.rows), bytes(s.bytes), seconds(s.upkeep),
  ], first);
}

function sharing() {
  const answering = plan.states.filter(s => s.consumers.length).sort((a, b) => b.consumers.length - a.consumers.length || b.saves - a.saves);
  const shared = answering.filter(s => s.consumers.length > 1).length;
  return card(
    faint(`${count(answering.length, 'state answers', 'states answer')} queries, ${shared} of them more than one, and `,
      `${count(plan.states.length - answering.length, 'only feeds', 'only feed')} others. `, h('a', {href: '#/workload'}, 'See them as a graph.')),
    answering.length > 0 && stateTable(answering, 8));
}

let curve;

function overview() {
  curve ??= plan.live ? fetchJSON('page/curve') : Promise.resolve(plan.curve);
  const cards = () => h('div', {class: 'cards'}, servedCard(), loadCard(), memoryCard());
  const gap = plan.cost.gap < 1e-4 ? '' : `more than ${percent(plan.cost.gap)} `;
  return [
    plan.live && measuredSection(),
    h(plan.live ? 'h2' : 'h1', {}, 'What the plan expects'), plan.notes.map(note => faint(note)),
    following(cards, 'div', () => [...faults, health?.bytes]), plan.dashboards.length > 0 && expectedDashboards(),
    h('h2', {}, 'What is not served, and what would change that'), notServed(),
    h('h2', {}, 'What is shared'), sharing(),
    h('h2', {}, 'Cost against the memory budget'),
    card(later(curve.then(costCurve)), faint(`No choice among the candidates is ${gap}cheaper than this plan.`)),
  ];
}
