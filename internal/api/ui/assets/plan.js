// The plan that the page was given, with its parts linked to each other.

const plan = JSON.parse(document.getElementById('data').textContent);
for (const list of ['notes', 'groups', 'queries', 'states', 'skipped']) plan[list] ??= [];
plan.queries.forEach((q, index) => Object.assign(q, {index, states: [], reason: plan.reasons[q.reason]}));
plan.skipped.forEach(s => Object.assign(s, {name: s.name || s.file, source: 'skipped', states: []}));
for (const s of plan.states) {
  for (const list of ['consumers', 'reads', 'sources']) s[list] ??= [];
  for (const i of s.consumers) plan.queries[i].states.push(s);
}

for (const q of [...plan.queries, ...plan.skipped]) q.usual = (q.usual ?? []).map(i => plan.states[i]);

const statesById = new Map(plan.states.map(s => [s.id, s]));
const queriesByName = new Map(plan.queries.map(q => [q.name, q]));
const skipsByName = Map.groupBy(plan.skipped, s => s.name);

const remedyOf = q => plan.remedies[q.remedy];

// A link names its query, so that it still leads there after the workload is edited.
const addressOf = q => `#/${q.source === 'skipped' ? 'skipped' : 'query'}/${encodeURIComponent(q.name.toWellFormed())}`;
const shortName = q => q.name.replace(`${plan.groups[q.group]} / `, '');
