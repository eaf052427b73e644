// How the running asapd is doing: the header of every view, and what depends on it below.

let health = null; // the last that was fetched
let faults = new Map(); // by state
let followers = [];

// sourceNow is where a query's answers come from, given the states that are faulty.
function sourceNow(q) {
  const faulty = q.usual.find(s => faults.has(s.id));
  if (faulty) {
    return {source: q.language === 'promql' ? 'upstream' : 'scan', reason: `its state is faulty: ${faults.get(faulty.id)}`, faulty: true};
  }
  return {source: q.source, reason: q.empty ? `there is no metric ${q.missing.join(' or ')}` : q.reason};
}

// following makes its content again whenever what it depends on has changed.
function following(content, tagName = 'div', dependsOn = () => [...faults]) {
  const place = h(tagName, {}, content());
  let shown = JSON.stringify(dependsOn());
  followers.push(() => {
    const now = JSON.stringify(dependsOn());
    if (now === shown) return;
    shown = now;
    const focusable = () => [...place.querySelectorAll('a, button, summary')];
    const focused = focusable().indexOf(document.activeElement);
    replace(place, content());
    focusable()[focused]?.focus({preventScroll: true});
  });
  return place;
}

function conditionOf(now) {
  const differed = now.audit_counts.different;
  const troubles = [
    now.trouble,
    now.faulty > 0 && `${whole(now.faulty)} of ${count(now.state_count, 'state')} ${now.faulty === 1 ? 'is' : 'are'} faulty`,
  ].filter(Boolean);
  const progress = now.settled ? 'all states are filled' : `backfilling, ${Math.floor(100 * now.filled)}% done`;
  const parts = [
    now.shadow && 'Shadow mode: no answer comes from states',
    ...(troubles.length ? troubles : [now.state_count ? progress : 'there are no states']),
    differed > 0 && `${count(differed, 'audit')} found a difference`,
  ];
  const busy = now.shadow || !now.settled || differed > 0;
  return {text: parts.filter(Boolean).join(' · '), kind: troubles.length ? 'bad' : busy && 'busy'};
}

function showHealth({text, kind}, ...notes) {
  const condition = document.getElementById('condition');
  if (condition.textContent !== text) condition.textContent = text; // a screen reader reads each change
  condition.className = kind || '';
  replace(document.getElementById('age'), notes.filter(Boolean).map(note => [' · ', note]));
  document.getElementById('health').hidden = false;
}

async function watchHealth() {
  const every = 2, patience = 5;
  try {
    health = await fetchJSON('page/health', patience);
    faults = new Map(health.states.map(s => [s.id, s.fault]));
    const reload = h('a', {href: location.hash, onclick: () => location.reload()}, 'The plan has changed: reload');
    showHealth(conditionOf(health), health.as_of && `the newest data is ${Math.round(health.age_seconds ?? 0)} s old`, health.upstream,
      health.edition !== plan.edition && reload);
    followers.forEach(follow => follow());
  } catch (error) {
    showHealth({text: `asapd does not answer: ${error.message}`, kind: 'bad'}, 'what this page shows may be out of date');
  }
  setTimeout(watchHealth, 1000 * every);
}

function faultyStates() {
  if (faults.size === 0) return null;
  const queries = plan.queries.filter(q => sourceNow(q).faulty).length;
  const cells = ([id, fault]) => [statesById.has(id) ? stateLink({id}, brief(statesById.get(id).definition)) : code(id), fault];
  return h('div', {class: 'card trouble'},
    h('h3', {class: 'bad'}, `${count(faults.size, 'state is', 'states are')} faulty`),
    faint(`${count(queries, 'query is', 'queries are')} answered without them meanwhile.`), table(['State', 'Fault'], [...faults], cells, 3));
}
