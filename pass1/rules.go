package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Rule describes a rewrite.
type Rule struct {
	Name    string
	Summary string
	// Candidate rules keep the original beside the rewrite. The others are part of normalization.
	Candidate bool
	// Widens marks a candidate rule that makes a state serve more queries, and never makes one cheaper.
	Widens bool
}

// pass is a rule of normalization. It rewrites a whole plan.
type pass struct {
	name    string
	apply   func(o *optimizer, root ir.Node) ir.Node
	summary string
}

// The rules that later stages name, as the reasons for a state.
const (
	InferPredicates          = "InferPredicates"
	PushFilterBelowAggregate = "PushFilterBelowAggregate"
	LiftFilterAboveAggregate = "LiftFilterAboveAggregate"
	TurnMeasureFilterIntoKey = "TurnMeasureFilterIntoKey"
	// The candidates of these four may be estimates.
	PushAggregateBelowJoin = "PushAggregateBelowJoin"
	RollUpGroupingSets     = "RollUpGroupingSets"
	SummarizeTop           = "SummarizeTop"
	SummarizeMeasures      = "SummarizeMeasures"
)

const (
	simplifyRule      = "SimplifyExpressions"
	pushFiltersRule   = "PushFilters"
	pruneEmptyRule    = "PruneEmpty"
	shareFilteredRule = "ShareFilteredScan"
)

// keepPromQL are the passes that leave a vector in the shape that lowering gives it, apart from its filters.
var keepPromQL = []string{simplifyRule, InferPredicates, pushFiltersRule, pruneEmptyRule}

// passes run in this order, again and again until none changes the plan.
var passes = []pass{
	{simplifyRule, eachNode(simplifyExpressions), "Folds constants, puts comparisons in one form, flattens AND and OR, and drops conjuncts that others imply."},
	{"UnwrapCasts", eachNode(unwrapCasts), "Lowering spells each coercion as a cast. This moves one from a column to the constant that it is compared with, where no value is lost."},
	{"FactorDisjunctions", eachNode(factorDisjunctions), "Takes the conjuncts common to all arms out of an OR."},
	{"ShareCommonSubplans", shareCommonSubplans, "Makes one node of subplans that differ only in the order of conjuncts or of a comparison's sides."},
	{InferPredicates, inferPredicates, "Gives one side of an equality join or a vector match what is known of the keys on the other."},
	{pushFiltersRule, pushFilters, "Moves predicates through everything but an aggregate, into scans and matchers. An outer join whose padded rows they reject becomes an inner join."},
	{pruneEmptyRule, eachNode(pruneEmpty), "Removes true filters, and what can have no rows."},
	{"PushLimits", eachNode(pushLimits), "Moves a limit below projections, merges it with another, and copies it into the branches of a union and the left side of a left join."},
	{"FuseTopN", eachNode(fuseTopN), "Turns a limit over a sort into a top-n."},
	{"JoinLargeInLists", eachNode(joinLargeInLists), "Turns a long list of constants after IN into a semi join."},
	{"JoinDistinctAsInner", eachNode(joinDistinctAsInner), "Turns a semi join into an inner join where the right side is distinct on the key."},
	{"PruneColumns", pruneColumns, "Removes the columns, measures and window functions that nothing reads, through joins and into scans."},
	{"OrderJoins", orderJoins, "Orders inner, semi and anti joins by the estimated sizes of their results."},
	{"ChooseBuildSide", chooseBuildSides, "Holds the smaller side of each join in memory."},
	{"OrderConjuncts", eachNode(orderConjuncts), "Tests first the columns of a scan that drop the most rows."},
	{"MergeProjections", eachNode(mergeProjections), "Merges a projection into the projection or aggregate above it, where nothing is then computed twice."},
	{"ExtractCommonExpressions", eachNode(extractCommonExpressions), "Computes once what a projection or an aggregate's measures repeat."},
}

// offer is a candidate rule. It returns the nodes that could take the place of one.
type offer struct {
	name    string
	apply   func(o *optimizer, n ir.Node) []ir.Node
	widens  bool
	summary string
}

var offers = []offer{
	{PushFilterBelowAggregate, pushFilterBelowAggregate, false, "Drops a group's rows instead of the finished group, where a predicate reads only keys. Each level of a nest is a candidate."},
	{"HoldFilterInMeasure", holdFilterInMeasure, false, "Spells count(y) over a nullable y, and a measure of a CASE without ELSE, with the measure's own filter."},
	{"ShareReducedScan", shareReducedScan, false, "Reads a table once where a join reads it twice on one key, and a filtered table leaves few values of that key."},
	{shareFilteredRule, shareFilteredScan, false, "Reads a table once where both sides of a join filter it, and one keeps all that the other does."},
	{"ReuseAggregate", reuseAggregate, false, "Joins a table's groups instead of its rows, where the query computes those groups anyway."},
	{TurnMeasureFilterIntoKey, turnMeasureFilterIntoKey, true, "Groups by what a measure's filter reads, and applies the filter while rolling up."},
	{LiftFilterAboveAggregate, liftFilterAboveAggregate, true, "Moves a predicate from a scan, through joins too, to above the aggregate, which makes its column a key."},
	{PushAggregateBelowJoin, pushAggregateBelowJoin, false, "Groups a large table before it is joined with small ones, so that a state over that table alone answers."},
	{RollUpGroupingSets, rollUpGroupingSets, false, "Makes the sets of ROLLUP, CUBE and GROUPING SETS from one grouping by all their keys, which a state can hold."},
	{SummarizeTop, summarizeTop, false, "Reads the top few of very many groups, by count or sum, from a summary of the heaviest keys."},
}

// summarize runs last, over every exact candidate.
var summarize = offer{SummarizeMeasures, summarizeMeasures, false, "Computes quantiles and distinct counts from a summary, once for each family that might meet the accuracy."}

// Rules lists the rules in the order in which they run.
func Rules() []Rule {
	var all []Rule
	for _, p := range passes {
		all = append(all, Rule{Name: p.name, Summary: p.summary})
	}
	for _, r := range append(slices.Clip(offers), summarize) {
		all = append(all, Rule{Name: r.name, Summary: r.summary, Candidate: true, Widens: r.widens})
	}
	return all
}
