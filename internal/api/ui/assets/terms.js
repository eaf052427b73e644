// What the page's words mean.

const terms = {
  state: 'Something that asapd computes ahead and keeps current. As a source: the answer comes from states alone.',
  upstream: 'The server that asapd stands in front of. As a source: the request is forwarded to it.',
  mixed: 'As a source: a part of the answer comes from states, and the rest is read for the request.',
  scan: 'As a source: the table is read for each request.',
  skipped: 'A panel or a file that asapd could not plan. Its requests, if they come, are still answered.',
  steps: 'A state with the values of a PromQL expression at evenly spaced times.',
  head: 'A state with the raw samples of a selector, compressed. Other states and unforeseen requests are computed from them.',
  panes: 'A state with a summary of each series for each bucket of time. A long window merges whole buckets.',
  table: 'A state with the rows of a SQL aggregate, perhaps for each bucket of time.',
  pull: 'The state is computed here, from raw samples.',
  pushdown: 'The upstream computes the state, and only the result comes back.',
  upkeep: 'The work of keeping a state current.',
  faulty: 'A state that cannot be fed, or was dropped to stay within the memory budget.',
  sealed: 'An instant whose samples have all arrived, so that its value is final.',
  provisional: 'An instant so new that samples may still arrive. It is computed again in each cycle.',
  missing: 'A time that a state does not hold yet.',
  held: 'The time from the first to the last bucket of a table state.',
  staleness: 'How old the newest points of an answer may be.',
  audit: 'A comparison of an answer from states with the answer without them.',
};

const rules = {
  ShareIdenticalExpression: 'Holds an expression as it is written, once for all the queries that have it.',
  WidenSelection: 'Holds more rows than one query selects, so that queries with other filters can share the state.',
  ShareByRollUp: 'Holds finer groups, which each query merges into its own.',
  ObserveAllValues: 'Watches a label’s values, so that the state can answer when a variable is set to “All”.',
  ShareSamples: 'Holds a metric’s raw samples for all the queries that read it, at any zoom.',
  KeepRawHead: 'Holds the newest raw samples, from which another state is kept current.',
  ComposeWindowFromPanes: 'Holds a summary for each bucket of time, from which long windows are put together.',
  ComposeRangeFromPanes: 'Holds an aggregate for each bucket of time, from which any range is put together.',
  ShareSummary: 'Holds one summary, as accurate as its strictest query needs, for all the queries that can use it.',
  ...plan.rules,
};

function term(word) {
  const meaning = terms[word] ?? rules[word];
  return meaning ? h('a', {class: 'term', href: `#/terms/${word}`, title: meaning, tabindex: -1}, word) : word;
}

const ruleNames = names => names.map((name, i) => [i > 0 && ', ', term(name)]);

function termsView(wanted) {
  const list = entries => card(h('dl', {}, entries.map(([word, meaning]) =>
    [h('dt', {class: word === wanted && 'lit'}, word), h('dd', {}, meaning)])));
  requestAnimationFrame(() => document.querySelector('dt.lit')?.scrollIntoView({block: 'center'}));
  return [
    h('h1', {}, 'Terms'), list(Object.entries(terms)),
    h('h2', {}, 'Rules'), faint('A rule rewrites a query, or proposes a state for it.'), list(Object.entries(rules).sort()),
  ];
}
