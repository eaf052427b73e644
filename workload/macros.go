package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	macro = regexp.MustCompile(`\$__(time\w*|unixEpoch\w*)\(`)
	// compared matches a variable that a column is compared with.
	compared = regexp.MustCompile(`(?i)(=\s*|\bin\s*\(\s*)('?)(` + reference.String() + `)('?)(\s*::|\w)?`)
)

// sql expands Grafana's macros for PostgreSQL, with the range ending at now(). A variable that a
// column is compared with becomes a parameter, so that the column becomes a key.
func (s *scope) sql(text string) (_ string, err error) {
	var parameters []string
	text = compared.ReplaceAllStringFunc(text, func(whole string) string {
		m := compared.FindStringSubmatch(whole)
		name, _ := nameAndFormat(m[3:])
		v, known := s.variables[name]
		if closing, after := m[len(m)-2], m[len(m)-1]; !known || !v.picks() || s.concrete && len(s.values(name)) > 0 || m[2] != closing || after != "" || m[2] == "" && !strings.Contains(m[1], "(") {
			return whole
		}
		if !slices.Contains(parameters, name) {
			parameters = append(parameters, name)
		}
		return fmt.Sprint(m[1], "\x00", slices.Index(parameters, name)+1)
	})
	text, err = s.sqlEnds(text)
	text = s.sqlVariables(text, &err)
	for m := macro.FindStringSubmatchIndex(text); m != nil && err == nil; m = macro.FindStringSubmatchIndex(text) {
		args, length := arguments(text[m[1]:])
		name := text[m[2]:m[3]]
		if length < 0 {
			return "", fmt.Errorf("the macro $__%s has no closing parenthesis", name)
		}
		rest := text[m[1]+length:]
		if name == "timeGroup" && strings.HasPrefix(rest, ",") { // Grafana names the bucket then, for old dashboards
			name += "Alias"
		}
		var expanded string
		expanded, err = s.expand(name, args)
		text = text[:m[0]] + expanded + rest
	}
	return strings.ReplaceAll(text, "\x00", "$"), err
}

func (s *scope) sqlVariables(text string, err *error) string {
	var out strings.Builder
	done := 0
	for _, at := range reference.FindAllStringIndex(text, -1) {
		name, format := nameAndFormat(reference.FindStringSubmatch(text[at[0]:at[1]]))
		v, known := s.variables[name]
		s.spell(name)
		values, inString := slices.Clone(s.values(name)), strings.Count(text[:at[0]], "'")%2 == 1
		switch {
		case len(values) == 0 && !known: // a macro, or a dollar sign of SQL's own
			continue
		case len(values) == 0 && !inString && v.kind != "textbox":
			*err = cmp.Or(*err, fmt.Errorf("the variable %s has no value in the dashboard", name))
		case !inString && v.allValue == "" && (format == "sqlstring" || format == "singlequote" || format == "" && (v.hasAll || v.multi && s.concrete || len(values) > 1)):
			for i, value := range values {
				values[i] = "'" + strings.ReplaceAll(value, "'", "''") + "'"
			}
		}
		value, _ := s.substitute(strings.Join(values, ",")) // what is left of it fails where the query is parsed
		out.WriteString(text[done:at[0]] + value)
		done = at[1]
	}
	return out.String() + text[done:]
}

// arguments splits a macro's arguments, and returns the length up to its closing parenthesis, or -1.
func arguments(text string) (args []string, length int) {
	depth, start, inString := 0, 0, false
	for i, c := range text {
		switch {
		case c == '\'':
			inString = !inString
		case inString:
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case depth == 0 && (c == ',' || c == ')'):
			if args, start = append(args, strings.TrimSpace(text[start:i])), i+1; c == ')' {
				return args, i + 1
			}
		}
	}
	return []string{""}, -1
}

func (s *scope) ends() map[string]string {
	return map[string]string{"__from": "(now() - interval '" + seconds(s.span) + " seconds')", "__to": "now()"}
}

func (s *scope) expand(name string, args []string) (string, error) {
	from, to, column := s.ends()["__from"], s.ends()["__to"], args[0]
	epoch := func(t string) string { return "extract(epoch from " + t + ")" }
	name, aliased := strings.CutSuffix(name, "Alias")
	scale := map[bool]string{true: " * 1000000000"}[strings.Contains(name, "Nano")]
	switch strings.Replace(name, "Nano", "", 1) {
	case "time":
		return column + ` AS "time"`, nil
	case "timeEpoch":
		return epoch(column) + ` AS "time"`, nil
	case "timeFilter":
		return column + " BETWEEN " + from + " AND " + to, nil
	case "timeFrom":
		return from, nil
	case "timeTo":
		return to, nil
	case "unixEpochFilter":
		return column + " >= " + epoch(from) + scale + " AND " + column + " <= " + epoch(to) + scale, nil
	case "unixEpochFrom":
		return epoch(from) + scale, nil
	case "unixEpochTo":
		return epoch(to) + scale, nil
	case "timeGroup", "unixEpochGroup":
		if name == "timeGroup" {
			column = epoch(column)
		}
		if len(args) < 2 || duration(strings.Trim(args[1], `'"`)) == 0 {
			return "", fmt.Errorf("the macro $__%s needs a column and an interval", name)
		}
		width := duration(strings.Trim(args[1], `'"`)).Seconds()
		return fmt.Sprintf("floor(%s/%v)*%[2]v", column, width) + map[bool]string{true: ` AS "time"`}[aliased], nil
	}
	return "", fmt.Errorf("$__%s is no macro of Grafana's PostgreSQL data source", name)
}
