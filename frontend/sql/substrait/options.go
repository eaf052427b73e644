package substrait

import (
	"slices"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/ir"
)

// honoured lists the values that we can give each option, for one function or for any. Failing is always
// among the ways to treat an overflow or a bad argument, since a refusal is never a wrong answer.
var honoured = map[string][]string{
	"overflow": nil, "on_domain_error": nil, "on_division_by_zero": nil, "on_log_zero": nil, "complex_number_result": nil,

	"case_sensitivity":       {"CASE_SENSITIVE"},
	"like.case_sensitivity":  {"CASE_SENSITIVE", "CASE_INSENSITIVE_ASCII", "CASE_INSENSITIVE"},
	"char_set":               {"ASCII_ONLY"},
	"multiline":              {"MULTILINE_DISABLED"},
	"dotall":                 {"DOTALL_DISABLED"},
	"negative_start":         {"LEFT_OF_BEGINNING", "WRAP_FROM_END"},
	"concat.null_handling":   {"IGNORE_NULLS", "ACCEPT_NULLS"},
	"any_value.ignore_nulls": {"TRUE", "FALSE"},
	"distribution":           {"SAMPLE", "POPULATION"},
	"rounding":               {"TIE_TO_EVEN"},
	"round.rounding":         {"TIE_AWAY_FROM_ZERO", "TRUNCATE"},
	"median.rounding":        {"TIE_TO_EVEN", "TIE_AWAY_FROM_ZERO", "TRUNCATE", "CEILING", "FLOOR"},
	"division_type":          {"TRUNCATE"},

	"unit": frameUnits, "exclude": exclusions,
}

func honouredValues(function, name string) (values []string, known bool) {
	values, known = honoured[function+"."+name]
	if !known {
		values, known = honoured[name]
	}
	return values, known
}

func preferences(c call, name string) []string {
	var all []string
	for _, o := range c.GetOptions() {
		if strings.EqualFold(o.Name, name) {
			for _, value := range o.Preference {
				all = append(all, strings.ToUpper(value))
			}
		}
	}
	return all
}

func firstPreference(c call, name string) string { return append(preferences(c, name), "")[0] }

// option returns the first preference of an option that we honour, or "" if it is not given.
func option(c call, function, name string) string {
	values, _ := honouredValues(function, name)
	for _, value := range preferences(c, name) {
		if slices.Contains(values, value) {
			return value
		}
	}
	return ""
}

func checkOptions(c call, function string) {
	for _, o := range c.GetOptions() {
		name := strings.ToLower(o.Name)
		values, known := honouredValues(function, name)
		if !known || values != nil && option(c, function, name) == "" {
			unsupported("the option %s = %s of %s", o.Name, strings.Join(o.Preference, " or "), function)
		}
	}
}

// writeOptions says what the standard leaves to the consumer, and SQL does not.
func writeOptions(name string, t ir.Type) []*pb.FunctionOption {
	var options []*pb.FunctionOption
	add := func(name, value string) {
		options = append(options, &pb.FunctionOption{Name: name, Preference: []string{value}})
	}
	exact := t.Kind.IsInteger() || t.Kind == ir.Decimal
	overflows := slices.Contains([]string{"add", "subtract", "multiply", "divide", "sum"}, name)
	if exact && overflows || t.Kind.IsInteger() && (name == "negate" || name == "abs") {
		add("overflow", "ERROR")
	}
	switch {
	case name == "divide":
		add("on_division_by_zero", "ERROR")
	case name == "modulus" && t.Kind.IsInteger():
		add("division_type", "TRUNCATE")
		add("on_domain_error", "ERROR")
	case name == "like":
		add("case_sensitivity", "CASE_SENSITIVE")
	}
	return options
}
