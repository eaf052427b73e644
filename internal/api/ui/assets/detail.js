// One query, and one state.

const packs = [];

async function detailOf(q) {
  if (plan.live) return fetchJSON(`page/query?${new URLSearchParams({name: q.name})}`);
  const i = Math.floor(q.index / plan.perPack);
  packs[i] ??= new Response(new Blob([Uint8Array.from(atob(plan.details[i]), c => c.charCodeAt(0))]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
  return (await packs[i])[q.index % plan.perPack];
}

function measuredFacts(t) {
  if (!t) return [['Measured', plan.live && 'No request for it has come yet.']];
  const without = t.untimed ? '' : `, and ${seconds(t.without / t.requests)} without states`;
  return [
    ['Measured', `${seconds(t.with / t.requests)}${without}, on average over ${count(t.requests, 'request')}`],
    [health?.shadow ? 'Last request, outside shadow mode' : 'Last request', [tag(t.last.source), ` ${t.last.reason}`]],
  ];
}

function queryFacts(q, d, t) {
  const source = () => {
    const now = sourceNow(q);
    return [tag(now.source), ` ${now.reason}`];
  };
  const forwarded = d.source === 'upstream' || d.source === 'scan';
  const range = d.range === '0s' ? 'at one instant' : `over ${d.range}`;
  const canTry = plan.live && (d.language === 'sql' || d.language === 'promql' && plan.hasUpstream);
  return facts([
    ['Source', following(source, 'span')],
    ['What to do', (q.source !== 'state' || q.empty) && remedyOf(q).advice],
    ['No such metric', q.missing && code(q.missing.join(', '))],
    ['Guarantee', [d.guarantee, d.why_exact && `: ${d.why_exact}`]],
    ...measuredFacts(t),
    ['Expected', forwarded ? seconds(d.seconds) : `${seconds(d.seconds)}, and ${seconds(d.baseline_seconds)} without states`],
    ['Asked', `every ${d.every}, ${range}${d.step === '0s' ? '' : ` at a step of ${d.step}`}`],
    ['Asked as', d.asked && code(d.asked)],
    ['From', [dashboardLink(plan.groups[q.group]), d.file && ` (${d.file}, line ${d.line})`]],
    ['Compare', canTry && h('a', {href: tryAddress(t ? t.last : usualRequest(d))}, 'Try it both ways')],
  ]);
}

function candidateTable(d) {
  if (!d.candidates) return 'No state could answer any of it.';
  const headings = ['Definition', 'Holds', 'Guarantee', 'Answer#', 'Upkeep each second#', 'Bytes#', 'Verdict'];
  const cells = c => [
    [code(c.definition), faint(ruleNames(c.rules ?? [c.rule]))], [term(c.kind), `, ${c.family}`, c.feed && [', ', term(c.feed)]],
    c.guarantee, seconds(c.seconds), seconds(c.upkeep), bytes(c.bytes), c.chosen ? tag('chosen') : c.reason,
  ];
  const leftOut = d.candidates_left_out;
  return [
    table(headings, d.candidates, cells),
    faint(leftOut > 0 && `${count(leftOut, 'more candidate was', 'more candidates were')} weighed too, and not listed. `,
      'Upkeep and bytes include the heads and panes that a state needs.'),
  ];
}

function queryView(q) {
  const otherForms = 'Some of these are for other zooms, or other values of its variables. The candidates below are for its usual form.';
  const details = Promise.all([detailOf(q), plan.live && fetchJSON('page/measured')]);
  return [h('h1', {}, q.name), card(h('pre', {class: 'wrap'}, q.text)), later(details.then(([d, measured]) => [
    card(queryFacts(q, d, measured && timesOf(measured, q))),
    q.states.length > 0 && [h('h2', {}, 'Its states'), card(stateTable(q.states), q.states.length > q.usual.length && faint(otherForms))],
    h('h2', {}, 'Candidate states'), card(candidateTable(d)),
    h('h2', {}, 'Its plan at each stage'), stagesOf(d.stages),
  ]))];
}

function skippedView(skips) {
  return [h('h1', {}, skips[0].name), skips.map(s => [
    s.text && card(h('pre', {class: 'wrap'}, s.text)),
    card(facts([
      ['Source', [tag('skipped'), ` ${s.reason}`]], ['What to do', remedyOf(s).advice],
      ['From', [dashboardLink(plan.groups[s.group]), s.file && ` (${s.file})`]],
    ])),
  ])];
}

function missingView(kind, key) {
  return [
    h('h1', {}, `No such ${kind}`),
    card(h('p', {}, 'This plan has no ', kind, ' ', code(key), '. The link may be from an earlier plan.'),
      h('a', {href: '#/workload'}, 'Search the workload')),
  ];
}

function stagesOf(s) {
  const stage = (title, note, text) => text && card(h('h3', {}, title), note && faint(note), h('pre', {tabindex: 0}, text));
  const rewrites = (s.candidates ?? []).slice(1);
  const rewrite = c => stage(`Rewrite ${c.id}`, [`${c.guarantee}, by `, ruleNames(c.rules)], c.plan);
  return [
    h('div', {class: 'cards wide'}, stage('Lowered', 'The query as operators.', s.lowered),
      stage('Normalized', ['After the rules that always help', s.applied ? [': ', ruleNames(s.applied)] : '.'], s.normalized)),
    rewrites.length > 0 && fold(`Its rewrites (${rewrites.length}).`, 'Each could read other states.', () => rewrites.map(rewrite)),
    s.cut && faint(s.cut),
    s.declined?.length > 0 && [h('h2', {}, 'Rules that declined'), card(table(['Rule', 'Why'], s.declined, d => [term(d.rule), d.reason]))],
  ];
}

function timeline(s, now) {
  const held = now.states.find(other => other.id === s.id);
  if (!held) return 'It is not built yet.';
  const stretches = (held.timeline ?? []).map(t => ({...t, from: new Date(t.from), to: new Date(t.to)}));
  const step = 1000 * parseDuration(s.step ?? '0'), first = stretches[0]?.from, last = stretches.at(-1)?.to;
  return [
    faint(`${count(held.series, 'row')} in ${bytes(held.bytes)}.`), held.fault && bad(held.fault),
    s.kind === 'table' && held.filled === 1 && stretches.length === 0 && faint('It is not divided by time: it stands for all the rows that it selects.'),
    stretches.length > 0 && [
      bar(stretches.map(t => [t.status, t.to - t.from + step, t.status]), last - first + step, 'tall'),
      table(['Status', 'From', 'To'], stretches, t => [term(t.status), t.from.toLocaleString(), t.to.toLocaleString()], 6),
    ],
  ];
}

function stateView(s) {
  const links = states => states.length > 0 && states.map(other => h('div', {}, stateLink(other, code(cut(oneLine(other.definition), 100))), ` (${other.kind})`));
  return [
    h('h1', {}, `State ${s.id}`), card(h('pre', {class: 'wrap'}, s.definition)),
    card(facts([
      ['Holds', [term(s.kind), `, ${s.family}`, s.sketch?.epsilon > 0 && ` within ${percent(s.sketch.epsilon)}`, faint(terms[s.kind])]],
      ['Keys', s.keys?.length ? code(s.keys.join(', ').replace('*', 'all labels')) : 'none'], ['Selection', s.selection ? code(s.selection) : 'everything'],
      ['Observes', s.observed && [code(s.observed.join(', ')), ', so that it can answer "All"']],
      ['Time', [s.step && `${s.kind === 'steps' ? 'a step' : 'panes'} of ${s.step}`, s.retention && `kept for ${s.retention}`, s.delay && `${s.delay} behind the present`].filter(Boolean).join(', ')],
      ['Expected', `${count(s.rows, 'row')} in ${bytes(s.bytes)}; its upkeep takes ${seconds(s.upkeep)} each second`], ['Proposed by', s.rule && ruleNames(s.rules ?? [s.rule])],
      ['Feed', s.feed && `${s.feed}: ${terms[s.feed]}`],
      ['Fed from', links(s.reads.map(id => statesById.get(id)).filter(Boolean))], ['Feeds', links(plan.states.filter(other => other.reads.includes(s.id)))],
    ])),
    h('h2', {}, 'What it holds'), card(plan.live ? later(fetchJSON('api/status').then(now => timeline(s, now))) : 'The page of a running asapd shows here what is sealed, provisional or missing.'),
    h('h2', {}, 'Its queries'),
    card(s.consumers.length ? following(() => queryTable(s.consumers.map(i => plan.queries[i]))) : 'None reads it directly.'),
  ];
}
