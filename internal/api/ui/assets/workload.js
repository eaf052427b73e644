// All queries, planned or skipped, to search and to filter.

function queryTable(queries, first) {
  return table(['Query', 'Source', 'Expected#', 'Without states#', 'Why, or its text'], queries, q => {
    const {source, reason, faulty} = sourceNow(q);
    const planned = source !== 'skipped' && !q.empty;
    const helped = planned && ['state', 'mixed'].includes(source);
    return [
      queryLink(q), tag(source), planned && seconds(faulty ? q.baseline : q.seconds), helped && seconds(q.baseline),
      reason ? cut(reason, 240) : brief(q.text),
    ];
  }, first);
}

function matching({search, dashboard, source}) {
  const words = search.toLowerCase().split(/\s+/);
  return [...plan.queries, ...plan.skipped].filter(q => {
    const now = sourceNow(q), text = `${q.name} ${q.text} ${now.source} ${now.reason}`.toLowerCase();
    return [plan.groups[q.group], ''].includes(dashboard) && [now.source, ''].includes(source) && words.every(word => text.includes(word));
  });
}

function workloadView(parameters) {
  const perPage = 20;
  const filter = Object.fromEntries(['search', 'dashboard', 'source', 'page'].map(name => [name, parameters.get(name) ?? '']));
  function change(values) {
    Object.assign(filter, {page: ''}, values);
    setParameters(filter);
    followers.forEach(follow => follow());
  }
  function results() {
    const found = matching(filter);
    if (found.length === 0) return card('No query matches.', filter.dashboard && ' Another dashboard may have one.');
    const pages = Math.ceil(found.length / perPage);
    const page = Math.min(Math.max(parseInt(filter.page) || 1, 1), pages);
    const from = (page - 1) * perPage, shown = found.slice(from, from + perPage);
    const planned = shown.filter(q => q.source !== 'skipped'), skipped = found.filter(q => q.source === 'skipped').length;
    const turn = (text, to) => h('button', {type: 'button', disabled: to < 1 || to > pages, onclick: () => change({page: to})}, text);
    return [
      h('div', {class: 'row'},
        h('span', {class: 'faint'}, `${from + 1} to ${from + shown.length} of ${whole(found.length)}`, skipped > 0 && ` (${skipped} skipped)`),
        pages > 1 && [turn('Previous', page - 1), turn('Next', page + 1)]),
      card(queryTable(shown, perPage)),
      planned.length > 0 && [h('h2', {}, 'Their states'), card(graph(planned))],
    ];
  }
  function choice(name, label, options) {
    const select = h('select', {id: name, 'aria-label': label, onchange: () => change({[name]: select.value})},
      options.map(([value, text]) => h('option', {value, selected: value === filter[name]}, text)));
    return select;
  }
  const sizes = Map.groupBy([...plan.queries, ...plan.skipped], q => q.group);
  const dashboards = plan.groups.map((name, i) => [name, `${cut(name, 60)} (${sizes.get(i).length})`]);
  const sources = ['state', 'mixed', 'upstream', 'scan', 'skipped'].map(source => [source, source]);
  const search = h('input', {
    type: 'search', id: 'search', value: filter.search, placeholder: 'Search names, queries and reasons (press /)', 'aria-label': 'Search',
    oninput: () => change({search: search.value}),
  });
  return [
    h('h1', {}, 'The workload'),
    h('div', {class: 'row'}, search, choice('dashboard', 'Dashboard or rule group', [['', 'All dashboards and rule groups'], ...dashboards]),
      choice('source', 'Source', [['', 'All sources'], ...sources])),
    following(results, 'div', () => [filter, ...faults]),
  ];
}
