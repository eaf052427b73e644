// Package ui is the page that shows a plan: one document, which needs nothing from outside.
//
// The plan goes into it as JSON, and the script puts every user's text into the page as a text
// node. A content security policy allows that one script and that one style sheet, and nothing else.
package ui

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/asapd/asapd/internal/planner"
)

//go:embed assets
var assets embed.FS

// scripts are joined in this order.
var scripts = []string{
	"plan.js", "place.js", "dom.js", "charts.js", "terms.js", "health.js",
	"measured.js", "overview.js", "workload.js", "detail.js", "compare.js", "try.js", "main.js",
}

func asset(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		content, _ := assets.ReadFile("assets/" + name) // it is compiled in
		all.Write(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
	}
	return all.String()
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func write(out io.Writer, d document) error {
	data, err := json.Marshal(d) // it escapes <, > and &, so no text can end the script element
	if err != nil {
		return err
	}
	style := asset("page.css")
	script := "'use strict';\n" + asset(scripts...)
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'", hash(script), hash(style))
	_, err = strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script, "{{data}}", string(data)).WriteString(out, asset("page.html"))
	return err
}

// Write writes a plan's page as a file that works offline.
func Write(ctx context.Context, out io.Writer, p *planner.Plan) (err error) {
	d := documentOf(p)
	if d.Curve, err = p.Curve(ctx); err != nil {
		return err
	}
	if d.Details, err = packDetails(p); err != nil {
		return err
	}
	return write(out, d)
}
