package main

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/trail"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
)

type auditCommand struct {
	Files      []string `arg:"" name:"file" help:"Audit logs, in any order. One that ends in .gz is unpacked, and - is standard input."`
	Caller     []string `placeholder:"GLOB" sep:"none" help:"A caller's subject, mTLS peer, client id or recorded claim."`
	Tool       []string `placeholder:"GLOB" help:"A tool, resource or prompt, by the name that was called."`
	Verdict    []string `placeholder:"VERDICT" enum:"allow,warn,deny" help:"What was decided: ${enum}."`
	Outcome    []string `placeholder:"OUTCOME" enum:"ok,invalid,denied,error,timeout,cancelled" help:"How the call ended, under audit.outcomes: ${enum}."`
	Since      moment   `placeholder:"TIME" help:"From this moment: 2026-03-04, 2026-03-04T10:00:00Z, or how long ago, such as 24h."`
	Until      moment   `placeholder:"TIME" help:"Up to this moment."`
	FailOnGaps bool     `help:"Exit with 1 if any record is missing, lost or unreadable."`
	jsonFlag
}

// moment is a flag that holds a time. One without a zone is in UTC, as the log is.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if at, err := time.Parse(layout, string(text)); err == nil {
			m.at = at
			return nil
		}
	}
	ago, err := config.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("expected a time such as 2026-03-04 or 2026-03-04T10:00:00Z, or how long ago, such as 24h, found %q", text)
	}
	m.at = time.Now().Add(-ago)
	return nil
}

func (*auditCommand) Help() string {
	return "A flag that is given twice selects either value.\n\n" +
		example("attache audit audit.ndjson* --caller ann@example.com --tool 'billing_*' --verdict deny --since 24h")
}

func (c *auditCommand) Run() error {
	log := trail.New(trail.Query{Callers: c.Caller, Tools: c.Tool, Verdicts: c.Verdict, Outcomes: c.Outcome, Since: c.Since.at, Until: c.Until.at})
	for _, name := range c.Files {
		if err := readLog(log, name); err != nil {
			return err
		}
	}
	show, gaps := printTrail, log.Gaps()
	if c.JSON {
		show = printTrailAsJSON
	}
	if err := show(log.Records(), gaps); err != nil || !c.FailOnGaps || gaps == nil {
		return err
	}
	return errReported
}

func readLog(log *trail.Trail, name string) error {
	if name == "-" {
		return log.Read("standard input", os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if !strings.HasSuffix(name, ".gz") {
		return log.Read(name, file)
	}
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return log.Read(name, unpacked)
}

// pageWidth cuts the id off a page's path, which would otherwise widen every row.
const pageWidth = 30

func printTrail(records []*trail.Record, gaps []trail.Gap) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TIME\tCALLER\tTOOL\tVERDICT\tOUTCOME\tDETAIL")
	for _, record := range records {
		outcome := record.Outcome
		if outcome != "" {
			outcome += fmt.Sprintf(" in %.0fms", record.Duration)
		}
		what := cmp.Or(record.Tool, display.Line(record.Method, pageWidth))
		cells := []string{record.Time.UTC().Format(time.RFC3339), record.Caller.String(), what, record.Verdict, outcome, detailOf(record)}
		for i, cell := range cells {
			cells[i] = cmp.Or(display.Line(cell, 2*lineWidth), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Printf("\nRecords: %d. Gaps: %d.\n", len(records), len(gaps))
	for _, gap := range gaps {
		fmt.Println("gap:", display.Line(gap.String(), 4*lineWidth))
	}
	return nil
}

func detailOf(record *trail.Record) string {
	var details []string
	if record.Step != "" {
		details = append(details, "in step "+record.Step)
	}
	var deciders []string
	for _, decider := range record.Deciders {
		deciders = append(deciders, decider.String())
	}
	if deciders != nil {
		details = append(details, "decided by "+strings.Join(deciders, " and "))
	}
	if record.Filter != "" {
		details = append(details, strings.TrimSpace(record.Filter+" "+record.Rule))
	}
	if record.Reason != "" {
		details = append(details, record.Reason)
	}
	return strings.Join(details, ": ")
}

func printTrailAsJSON(records []*trail.Record, gaps []trail.Gap) error {
	report := struct {
		Records []jsontext.Value `json:"records"`
		Gaps    []trail.Gap      `json:"gaps"`
	}{Gaps: gaps}
	for _, record := range records {
		report.Records = append(report.Records, record.JSON)
	}
	return printJSON(report)
}
