package report

import (
	_ "embed"
	"html/template"
	"io"
)

//go:embed report.html
var pageSource string

var page = template.Must(template.New("").Parse(pageSource))

// WriteHTML writes the report as a page that needs no other file.
func (r Report) WriteHTML(out io.Writer) error {
	return page.Execute(out, struct {
		Report
		Setting []string
		Table   *Table
		Charts  []chart
	}{r, r.setting(), r.table(), r.charts()})
}
