// What real requests have taken, and how their audits came out.

let measured = null; // the last that was fetched
let timing = ''; // how timing the answers without states is going

const timesOf = (all, q) => Object.hasOwn(all.queries, q.name) ? all.queries[q.name] : null;

async function fetchMeasured() {
  measured = await fetchJSON('page/measured');
  followers.forEach(follow => follow());
  returnToPlace();
}

async function watchMeasured() {
  const every = 3;
  if (address().view === '' && !document.hidden) await fetchMeasured().catch(() => {}); // the header tells of it
  setTimeout(watchMeasured, 1000 * every);
}

// timeWithoutStates asks some requests again, one at a time. asapd notes how long each takes.
async function timeWithoutStates(all) {
  const patience = 120;
  const say = text => {
    timing = text;
    followers.forEach(follow => follow());
  };
  try {
    for (const [i, t] of all.entries()) {
      say(`Asking ${i + 1} of ${all.length} without states…`);
      await ask(t.last, 'without', patience, Date.now());
    }
    await fetchMeasured();
    say('');
  } catch (error) {
    say(error.message);
  }
}

function auditCard() {
  const {equal, different, undecided} = health.audit_counts;
  const all = equal + different + undecided;
  return figure('Audits', all ? `${whole(equal)} of ${whole(all)} equal` : 'none yet',
    h('p', {class: different ? 'bad' : 'faint'}, `${whole(different)} different, ${whole(undecided)} undecided`));
}

function verdict({requests, served, seconds: waited, seconds_with_states: withStates}) {
  const {equal, different} = health.audit_counts;
  if (different > 0) return bad(`Do not switch yet: ${count(different, 'audit')} found a difference. They are listed below.`);
  if (requests === 0) return h('p', {}, 'No verdict yet: no request has been judged. Point a dashboard at asapd.');
  if (served === 0 || withStates >= waited) return h('p', {}, `States would have saved nothing on the ${count(requests, 'request')} so far.`);
  return h('p', {}, `States would have answered ${percent(served / requests)} of ${count(requests, 'request')}, `,
    `and saved ${percent(1 - withStates / waited)} of the waiting. `,
    equal > 0 ? 'No audit has found a difference. To serve from them, start asapd without --shadow.' : 'No audit has confirmed an answer yet.');
}

function totalCards(t) {
  const shadow = health.shadow;
  const known = t.untimed === 0 || t.without !== t.with;
  const untimed = t.untimed > 0 && ` No gain is counted for ${count(t.untimed, 'request')} whose time without states is not known.`;
  return h('div', {class: 'cards'},
    figure(shadow ? 'Waiting that would be saved' : 'Waiting saved', known ? seconds(t.without - t.with) : 'not known yet',
      faint(`${seconds(t.with)} in all`, known && `, instead of ${seconds(t.without)}`, '.', untimed,
        untimed && measured.dashboards.length > 0 && ' Time it, below, measures that for a dashboard.')),
    figure(shadow ? 'Would be answered from states' : 'Answered from states', percent(t.served / t.requests),
      bar([['state', t.served]], t.requests), faint(`${whole(t.served)} of ${count(t.requests, 'request')}`)),
    auditCard());
}

function measuredDashboards() {
  const byGroup = Map.groupBy(plan.queries, q => plan.groups[q.group]);
  const cells = d => {
    const all = (byGroup.get(d.title) ?? []).map(q => timesOf(measured, q)).filter(Boolean);
    const untimed = all.filter(t => t.untimed > 0);
    const time = h('button', {type: 'button', class: 'time', onclick: () => timeWithoutStates(untimed)}, 'Time it');
    const saved = sum(all, t => t.without - t.with);
    const slowest = queriesByName.get(d.slowest), its = measured.queries[d.slowest];
    return [
      dashboardLink(d.title), untimed.length ? [saved > 0 && `over ${seconds(d.baseline_seconds)} `, time] : seconds(d.baseline_seconds),
      seconds(d.seconds), saved === 0 && untimed.length ? '–' : seconds(saved),
      `${whole(sum(all, t => t.served))} of ${whole(sum(all, t => t.requests))}`,
      [slowest ? queryLink(slowest, shortName(slowest)) : d.slowest, ` ${seconds(its.with / its.requests)} `, tag(its.last.source)],
    ];
  };
  const headings = ['Dashboard', 'Wait without states#', 'With them#', 'Saved in all#', 'Requests served#', 'Slowest panel'];
  return card(table(headings, measured.dashboards.toSorted((a, b) => b.seconds - a.seconds), cells, 10), timing && h('p', {role: 'status'}, timing),
    faint('A wait is for one refresh. Times are taken inside asapd, so a browser sees a few milliseconds more on both sides.'));
}

function auditList() {
  const differedFirst = health.audits.toSorted((a, b) => (b.result === 'different') - (a.result === 'different'));
  const cells = a => [brief(a.query), tag(a.result), a.promised, a.error_seen == null ? '–' : percent(a.error_seen), a.detail ?? ''];
  return table(['Query', 'Result', 'Promised', 'Error seen#', 'Detail'], differedFirst, cells, 10);
}

function unknownList() {
  const cells = t => [
    t.last.text ? h('a', {href: tryAddress(t.last)}, brief(t.last.text)) : `Those that states may not answer. Of the last: ${t.last.reason}`,
    tag(t.last.source), whole(t.requests), seconds(t.with / t.requests),
  ];
  return table(['Request', 'Source', 'Requests#', 'Takes#'], measured.unknown, cells);
}

function measurements() {
  if (!measured || !health) return faint('Loading…');
  const shadow = health.shadow && card(h('h3', {}, 'Shadow mode’s verdict'), verdict(health.shadow));
  if (measured.total.requests === 0) return shadow || card('No request has come yet. Point Grafana at asapd, and open a dashboard.');
  return [
    shadow, totalCards(measured.total), measured.dashboards.length > 0 && measuredDashboards(),
    measured.unknown.length > 0 && fold('Requests that are not of the workload.', 'Add them to it, or use --learn.', unknownList),
    health.audits && fold('The last audit of each query.', '', auditList),
  ];
}

function measuredSection() {
  fetchMeasured().catch(() => {}); // the header tells of it
  return [
    h('h1', {}, 'Measured on real requests'), following(faultyStates),
    following(measurements, 'div', () => [measured, timing, health?.audit_counts, health?.shadow]),
  ];
}
