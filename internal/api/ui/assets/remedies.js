// What would change each kind of reason. The first pattern that matches holds.

const remediesOf = list => list.map(([pattern, title, advice]) => ({pattern, title, advice}));

const remedies = remediesOf([
  [/over the budget/, 'The states for them do not fit the memory budget',
    plan.atOnePercent ? 'Raise --memory, shorten --retention, or allow an --accuracy.' : 'Raise --memory, or shorten --retention.'],
  [/upkeep would cost/, 'Their states would cost as much to keep current as they save, or more',
    'A state pays for a query that is asked often, over many series. A shorter refresh or a longer --staleness tips the balance.'],
  [/aggregates nothing|no aggregate/, 'They aggregate nothing',
    'A state would only copy the raw data. Aggregate in the query, if the panel allows.'],
  [/a variable chooses/, 'A variable changes what they aggregate', 'Add the variable’s label to the grouping, if the panel allows.'],
  [/hardly any series|sooner|it would answer in/, 'They are already about as quick as a state would make them', 'Nothing needs to change.'],
  [/depend on the range/, 'Their values depend on the range, or on the order of series', 'Do without @ start(), @ end() and limitk.'],
  [/push-down holds none/, 'They are instant queries, which need raw samples',
    'Use --feed pull, make the panel a range query, or use a recording rule.'],
  [/only a part/, 'Only a part of them could have a state', 'Move the part that aggregates into a query of its own, if the panel allows.'],
  [/interrupted/, 'Planning was interrupted', 'Plan again.'],
  [/^the upstream/, 'asapd cannot reproduce this upstream', 'Change the setting that the reason names, or leave the query to the upstream.'],
  [/^/, 'A part of them is left to the upstream', 'Write the query without what the reason names, or leave it: it is still answered.'],
]);

const skipRemedies = remediesOf([
  [/data source/, 'Skipped, since they are for other data sources',
    'Nothing needs to change: Grafana does not send these to asapd. If one is meant for it, check the panel’s data source and --datasource.'],
  [/relation .* does not exist/, 'Skipped, since their tables are not known', 'Name the table with --table NAME=PATH, or its server with --postgres.'],
  [/unknown function|not enabled/, 'Skipped, since they call functions that asapd does not know here',
    'Check the spelling. If the upstream has the function, the request is forwarded to it.'],
  [/library panel/, 'Skipped, since their library panels are missing', 'Export the dashboard for another instance, or use --grafana.'],
  [/variable/, 'Skipped, since a variable has no usable value', 'Save the dashboard with a value for the variable.'],
  [/Helm/, 'Skipped, since they are Helm templates', 'Render them with helm template, and plan the result.'],
  [/not a kind of file/, 'Files that hold no queries', 'Nothing needs to change, unless the file was meant to hold some.'],
  [/^/, 'Skipped, since they are not valid', 'Correct the query or the file at the place that the reason gives.'],
]);

const noData = {
  title: 'Their metrics do not exist', advice: 'Check the metrics’ names, and that --upstream is the server that scrapes them. No gain is counted.',
};

function remedyOf(q) {
  if (q.empty) return noData;
  return (q.source === 'skipped' ? skipRemedies : remedies).find(({pattern}) => pattern.test(q.reason));
}
