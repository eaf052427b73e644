// One query, and one state.

const packs = [];

async function detailOf(q) {
  if (plan.live) return fetchJSON(`page/query?${new URLSearchParams({name: q.name})}`);
  const i = Math.floor(q.index / plan.perPack);
  packs[i] ??= new Response(new Blob([Uint8Array.from(atob(plan.details[i]), c => c.charCodeAt(0))]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
  return (await packs[i])[q.index % plan.perPack];
}

function queryView(q) {
  return [h('h1', {}, q.name), card(h('pre', {class: 'wrap'}, q.text)), later(detailOf(q).then(d => [
    card(facts([
      ['Source', [tag(d.source), ` ${d.reason}`]], ['Guarantee', d.guarantee],
      ['Expected', d.source === 'upstream' ? seconds(d.seconds) : `${seconds(d.seconds)}, and ${seconds(d.baseline_seconds)} without states: ${times(d.speed_up)}`],
      ['Asked', `every ${d.every}, ${d.range === '0s' ? 'at one instant' : `over ${d.range}`}${d.step === '0s' ? '' : ` at a step of ${d.step}`}`],
      ['Asked as', d.asked && code(d.asked)], ['From', d.file && `${d.file}, line ${d.line}`],
      ['Compare', plan.canTry && d.language === 'promql' && h('a', {href: '#/try', onclick: () => Object.assign(attempt, attemptFor(d))}, 'Try it both ways')],
    ])),
    q.states.length > 0 && [h('h2', {}, 'Its states'), card(stateTable(q.states))],
    h('h2', {}, 'Candidate states, from Pass 2 and Stage 3'),
    card(d.candidates ? table(['Definition', 'Holds', 'Guarantee', 'Answer#', 'Upkeep each second#', 'Bytes#', 'Verdict'], d.candidates, c =>
      [[code(c.definition), faint(c.rules?.join(', ') ?? c.rule)], [c.kind, c.family, c.feed].filter(Boolean).join(', '), c.guarantee, seconds(c.seconds), seconds(c.upkeep), bytes(c.bytes), c.chosen ? tag('chosen') : c.reason]) :
      'No state could answer any of it.', d.candidates && faint('Upkeep and bytes include the heads and panes that a state needs.')),
    h('h2', {}, 'Its plan at each stage'), stagesOf(d.stages),
  ]))];
}

function stagesOf(s) {
  const stage = (title, note, text) => text && card(h('h3', {}, title), note && faint(note), h('pre', {tabindex: 0}, text));
  return [
    h('div', {class: 'cards wide'}, stage('Lowered', null, s.lowered), stage('Normalized', s.applied?.join(', '), s.normalized),
      (s.candidates ?? []).slice(1).map(c => stage(`Pass 1 candidate ${c.id}`, `${c.guarantee}, by ${c.rules.join(', ')}`, c.plan))),
    s.cut && faint(s.cut),
    s.declined?.length > 0 && [h('h2', {}, 'Rules that declined'), card(table(['Rule', 'Why'], s.declined, d => [code(d.rule), d.reason]))],
  ];
}

function timeline(s, now) {
  const held = now.states.find(other => other.id === s.id);
  if (!held) return 'It is not built yet.';
  const stretches = (held.timeline ?? []).map(t => ({...t, from: new Date(t.from), to: new Date(t.to)}));
  const step = 1000 * parseDuration(s.step ?? ''), first = stretches[0]?.from, last = stretches.at(-1)?.to;
  return [
    faint(`${count(held.series, 'row')} in ${bytes(held.bytes)}.`), held.fault && h('p', {class: 'bad'}, held.fault),
    stretches.length > 0 && [
      bar(stretches.map(t => [t.status, t.to - t.from + step, t.status]), last - first + step, 'tall'),
      table(['Status', 'From', 'To'], stretches, t => [t.status, t.from.toLocaleString(), t.to.toLocaleString()], 6),
    ],
  ];
}

function stateView(s) {
  const links = states => states.length > 0 && states.map(other => h('div', {}, stateLink(other, code(cut(oneLine(other.definition), 100))), ` (${other.kind})`));
  return [
    h('h1', {}, `State ${s.id}`), card(h('pre', {class: 'wrap'}, s.definition)),
    card(facts([
      ['Holds', `${s.kind}, ${s.family}${s.sketch?.epsilon ? ` within ${digits(100 * s.sketch.epsilon)}%` : ''}`],
      ['Keys', s.keys?.length ? code(s.keys.join(', ').replace('*', 'all labels')) : 'none'], ['Selection', s.selection ? code(s.selection) : 'everything'],
      ['Observes', s.observed && [code(s.observed.join(', ')), ', so that it can answer "All"']],
      ['Time', [s.step && `a step of ${s.step}`, s.retention && `kept for ${s.retention}`, s.delay && `${s.delay} behind the present`].filter(Boolean).join(', ')],
      ['Expected', `${count(s.rows, 'row')} in ${bytes(s.bytes)}; its upkeep takes ${seconds(s.upkeep)} each second`], ['Proposed by', s.rule && code(s.rules?.join(', ') ?? s.rule)],
      ['Feed', {pull: 'pull: computed here, from raw samples', pushdown: 'pushdown: the upstream computes it, and only the result comes back'}[s.feed]],
      ['Fed from', links(s.reads.map(id => statesById.get(id)).filter(Boolean))], ['Feeds', links(plan.states.filter(other => other.reads.includes(s.id)))],
    ])),
    h('h2', {}, 'What it holds'), card(plan.live ? later(status().then(now => timeline(s, now))) : 'The page of a running asapd shows here what is sealed, provisional or missing.'),
    h('h2', {}, 'Its queries'),
    card(s.consumers.length ? table(['Query', 'Source', 'Text'], s.consumers.map(i => plan.queries[i]), q => [queryLink(q), tag(q.source), code(cut(oneLine(q.text), 110))]) :
      'None reads it directly.'),
  ];
}
