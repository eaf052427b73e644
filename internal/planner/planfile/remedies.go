package planfile

import (
	"regexp"
	"slices"
)

// Remedy is a kind of reason why queries are not answered from states, and what would change that.
type Remedy struct {
	Title  string `json:"title"`
	Advice string `json:"advice"`
}

// RemedyFor returns the remedy for a query that is not wholly answered from states, or that has no data.
func (p *Plan) RemedyFor(q *Query) Remedy {
	if q.Empty {
		return noData
	}
	remedy := firstRemedy(queryRemedies, q.Reason)
	if remedy != overBudget {
		return remedy
	}
	if p.AtOnePercent.IsWorthAsking() {
		remedy.Advice = "Raise --memory, shorten --retention, or allow an --accuracy."
	}
	if p.Settings["sizes"] == Guessed {
		remedy.Advice += " But first give --upstream: these sizes are guesses."
	}
	return remedy
}

// Remedy returns what would have it planned.
func (s Skip) Remedy() Remedy { return firstRemedy(skipRemedies, s.Reason) }

// remedyRule gives a remedy to the reasons that match a pattern. The last of each list matches all.
type remedyRule struct {
	reasons *regexp.Regexp
	remedy  Remedy
}

func firstRemedy(rules []remedyRule, reason string) Remedy {
	first := slices.IndexFunc(rules, func(r remedyRule) bool { return r.reasons.MatchString(reason) })
	return rules[first].remedy
}

var (
	overBudget = Remedy{"The states for them do not fit the memory budget", "Raise --memory, or shorten --retention."}
	noData     = Remedy{
		"Their metrics do not exist",
		"Check the metrics' names, and that --upstream is the server that scrapes them. No gain is counted.",
	}
)

var queryRemedies = []remedyRule{
	{regexp.MustCompile(`over the budget`), overBudget},
	{regexp.MustCompile(`upkeep would cost`), Remedy{
		"Their states would cost as much to keep current as they save, or more",
		"A state pays for a query that is asked often, over many series. A shorter refresh or a longer --staleness tips the balance.",
	}},
	{regexp.MustCompile(`aggregates nothing|no aggregate`), Remedy{
		"They aggregate nothing",
		"A state would only copy the raw data. Aggregate in the query, if the panel allows.",
	}},
	{regexp.MustCompile(`a variable chooses`), Remedy{
		"A variable changes what they aggregate",
		"Add the variable's label to the grouping, if the panel allows.",
	}},
	{regexp.MustCompile(`hardly any series|sooner|it would answer in`), Remedy{
		"They are already about as quick as a state would make them",
		"Nothing needs to change.",
	}},
	{regexp.MustCompile(`depend on the range`), Remedy{
		"Their values depend on the range, or on the order of series",
		"Do without @ start(), @ end() and limitk.",
	}},
	{regexp.MustCompile(`push-down holds none`), Remedy{
		"They are instant queries, which need raw samples",
		"Use --feed pull, make the panel a range query, or use a recording rule.",
	}},
	{regexp.MustCompile(`only a part`), Remedy{
		"Only a part of them could have a state",
		"Move the part that aggregates into a query of its own, if the panel allows.",
	}},
	{regexp.MustCompile(`too large to explain`), Remedy{
		"Their states lost to those of other queries",
		"Plan their dashboard alone to see why.",
	}},
	{regexp.MustCompile(`interrupted`), Remedy{
		"Planning was interrupted",
		"Plan again.",
	}},
	{regexp.MustCompile(`^the upstream`), Remedy{
		"asapd cannot reproduce this upstream",
		"Change the setting that the reason names, or leave the query to the upstream.",
	}},
	{regexp.MustCompile(`^`), Remedy{
		"They have something that no state can hold",
		"Write the query without what the reason names, or leave it: it is still answered.",
	}},
}

var skipRemedies = []remedyRule{
	{regexp.MustCompile(`data source`), Remedy{
		"Skipped, since they are for other data sources",
		"Nothing needs to change: Grafana does not send these to asapd. If one is meant for it, check the panel's data source and --datasource.",
	}},
	{regexp.MustCompile(`relation .* does not exist`), Remedy{
		"Skipped, since their tables are not known",
		"Name the table with --table NAME=PATH, or its server with --postgres.",
	}},
	{regexp.MustCompile(`unknown function|not enabled`), Remedy{
		"Skipped, since they call functions that asapd does not know here",
		"Check the spelling. If the upstream has the function, the request is forwarded to it.",
	}},
	{regexp.MustCompile(`library panel`), Remedy{
		"Skipped, since their library panels are missing",
		"Export the dashboard for another instance, or use --grafana.",
	}},
	{regexp.MustCompile(`variable`), Remedy{
		"Skipped, since a variable has no usable value",
		"Save the dashboard with a value for the variable.",
	}},
	{regexp.MustCompile(`Helm`), Remedy{
		"Skipped, since they are Helm templates",
		"Render them with helm template, and plan the result.",
	}},
	{regexp.MustCompile(`not a kind of file`), Remedy{
		"Files that hold no queries",
		"Nothing needs to change, unless the file was meant to hold some.",
	}},
	{regexp.MustCompile(`^`), Remedy{
		"Skipped, since they are not valid",
		"Correct the query or the file at the place that the reason gives.",
	}},
}
