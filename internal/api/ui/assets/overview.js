// What the plan gains, what it leaves out and what it shares; and the whole workload.

// remedies say what would change a kind of reason. The first that matches holds.
const remedies = [
  [/over the budget/, 'The states for them do not fit the memory budget', 'Raise --memory, shorten --retention, or allow an --accuracy.'],
  [/upkeep would cost/, 'Their states would cost as much to keep current as they save, or more', 'They are asked too seldom, or read too few series. A shorter refresh or a longer --staleness tips the balance.'],
  [/aggregates nothing|no aggregate/, 'They aggregate nothing', 'A state would only copy the raw data. Aggregate in the query, if the panel allows.'],
  [/a variable chooses/, 'A variable changes what they aggregate', 'Add the variable’s label to the grouping, if the panel allows.'],
  [/hardly any series|sooner/, 'They are already about as quick as a state would make them', 'Nothing needs to change.'],
  [/depend on the range/, 'Their values depend on the range that is asked for', 'Do without @ start() and @ end().'],
  [/push-down holds none/, 'They are instant queries, which need raw samples', 'Push-down holds none. Make the panel a range query, or use a recording rule.'],
  [/^the upstream/, 'asapd cannot reproduce this upstream', 'The reason is given for each query.'],
  [/./, 'A part of them is left to the upstream', 'The reason is given for each query.'],
];

const served = plan.queries.filter(q => q.source === 'state');

function gainCards() {
  const partly = plan.queries.filter(q => q.source === 'mixed').length;
  const figure = (title, value, ...more) => card(h('h3', {}, title), h('div', {class: 'figure'}, value), more);
  const memory = used => [h('div', {class: 'figure'}, bytes(used)), bar([['state', used]], Math.max(plan.budget, used)),
    faint(`${plan.live ? 'held now, of ' + bytes(plan.bytes) + ' expected;' : 'expected;'} the budget is ${bytes(plan.budget)}`)];
  return h('div', {class: 'cards'},
    figure('Served from states', `${served.length.toLocaleString('en-US')} of ${plan.queries.length.toLocaleString('en-US')}`,
      bar([['state', served.length], ['mixed', partly]], plan.queries.length), faint(partly ? `queries, and ${partly} more in part` : 'queries')),
    figure('Expected speed-up', served.length ? times(geometricMean(served.map(q => q.baseline / q.seconds))) : '–',
      faint(`for a served query. In all, ${cores(plan.cost.total)} instead of ${digits(100 * plan.cost.baseline)}%`)),
    plan.canTry && measuredCard(),
    card(h('h3', {}, 'Memory'), plan.live ? later(status().then(s => memory(s.bytes))) : memory(plan.bytes)));
}

function notServed() {
  const left = plan.queries.filter(q => q.source !== 'state');
  const kinds = Map.groupBy(left, q => remedies.find(([pattern]) => pattern.test(plan.reasons[q.reason] || ' ')));
  const fold = (title, advice, content) => h('details', {class: 'card', ontoggle: e => e.target.children.length > 1 || fill(e.target, {}, [content()])},
    h('summary', {}, h('strong', {}, title), h('span', {class: 'faint'}, ` ${advice}`)));
  const gain = plan.atOnePercent;
  return [
    left.length + plan.skipped.length === 0 && card(plan.queries.length ? 'Nothing: every query is answered from states.' : 'There are no queries yet.'),
    [...kinds].sort((a, b) => b[1].length - a[1].length).map(([[, title, advice], queries]) => fold(`${title} (${queries.length}).`, advice, () =>
      table(['Query', 'Source', 'Takes#', 'Why'], queries.sort((a, b) => b.seconds - a.seconds), q => [queryLink(q), tag(q.source), seconds(q.seconds), plan.reasons[q.reason]]))),
    plan.skipped.length > 0 && fold(`They could not be planned (${plan.skipped.length}).`, 'They are for other data sources, or are not valid here.', () =>
      table(['Where', 'Text', 'Why'], plan.skipped, s => [`${s.file} ${s.name}`, code(cut(oneLine(s.text), 120)), s.reason])),
    gain && gain.cost < 0.99 * gain.exact_cost && faint(`With --accuracy 1%, ${count(gain.queries, 'query', 'queries')} would cost ${cores(gain.cost)} instead of ` +
      `${digits(100 * gain.exact_cost)}%, with ${bytes(gain.bytes)} of states instead of ${bytes(gain.exact_bytes)}.`),
  ];
}

const stateTable = (states, first) => table(['State', 'Kind', 'Feed', 'Step', 'Queries#', 'Rows#', 'Bytes#', 'Upkeep each second#'], states,
  s => [stateLink(s, code(cut(oneLine(s.definition), 110))), s.kind, s.feed ?? '', s.step ?? '', String(s.consumers.length), digits(s.rows), bytes(s.bytes), seconds(s.upkeep)], first);

let curve;

function overview() {
  const answering = plan.states.filter(s => s.consumers.length).sort((a, b) => b.consumers.length - a.consumers.length || b.saves - a.saves);
  curve ??= plan.live ? fetchJSON('page/curve') : Promise.resolve(plan.curve);
  return [
    h('h1', {}, 'What you gain'), plan.notes.map(note => faint(note)), gainCards(),
    h('h2', {}, 'What is not served, and what would change that'), notServed(),
    h('h2', {}, 'What is shared'),
    card(faint(`${count(answering.length, 'state answers', 'states answer')} queries, ${answering.filter(s => s.consumers.length > 1).length} of them more than one, and ` +
      `${plan.states.length - answering.length} only feed others. `, h('a', {href: '#/workload'}, 'See them as a graph.')), answering.length > 0 && stateTable(answering, 8)),
    h('h2', {}, 'Cost against the memory budget'),
    card(later(curve.then(costCurve)), faint(plan.cost.gap < 1e-4 ? 'No choice among the candidates is cheaper than this plan.' :
      `No choice among the candidates is more than ${digits(100 * plan.cost.gap)}% cheaper than this plan.`)),
  ];
}

const filter = {words: '', group: plan.queries.length > 40 ? '0' : '', page: 0};

function workload() {
  const perPage = 20, results = h('div');
  function show() {
    const words = filter.words.toLowerCase().split(/\s+/);
    const found = plan.queries.filter(q => (filter.group === '' || q.group === Number(filter.group)) &&
      words.every(word => `${q.name} ${q.text} ${q.source}`.toLowerCase().includes(word)));
    const from = filter.page * perPage, page = found.slice(from, from + perPage);
    const turn = (text, by, possible) => h('button', {type: 'button', disabled: !possible, onclick: () => { filter.page += by; show(); search.focus(); }}, text);
    fill(results, {}, [results.replaceChildren(), found.length === 0 ? card('No query matches.') : [
      h('div', {class: 'row'}, h('span', {class: 'faint', role: 'status'}, `${from + 1} to ${from + page.length} of ${count(found.length, 'query', 'queries')}`),
        found.length > perPage && [turn('Previous', -1, from > 0), turn('Next', 1, from + perPage < found.length)]),
      card(graph(page)),
      card(table(['Query', 'Source', 'Takes#', 'Without states#', 'Text'], page,
        q => [queryLink(q), tag(q.source), seconds(q.seconds), q.source === 'upstream' ? '–' : seconds(q.baseline), code(cut(oneLine(q.text), 90))], perPage)),
    ]]);
  }
  const sizes = Map.groupBy(plan.queries, q => q.group);
  const groups = h('select', {'aria-label': 'Dashboard or rule group', onchange: e => { Object.assign(filter, {group: e.target.value, page: 0}); show(); }},
    h('option', {value: ''}, 'All dashboards and rule groups'), plan.groups.map((name, i) => h('option', {value: i}, `${cut(name || 'Others', 60)} (${sizes.get(i).length})`)));
  const search = h('input', {type: 'search', id: 'search', value: filter.words, placeholder: 'Search names and queries (press /)', 'aria-label': 'Search', oninput: e => {
    if (!filter.words) groups.value = filter.group = ''; // a search starts across all of them
    Object.assign(filter, {words: e.target.value, page: 0});
    show();
  }});
  groups.value = filter.group;
  show();
  return [h('h1', {}, 'The workload'), h('div', {class: 'row'}, search, groups), results];
}
