package plan

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/internal/display"
)

// row is one line of a report, in any format. It stands out where it needs a reviewer's attention.
type row struct {
	subject, what string
	standsOut     bool
}

type section struct {
	title, subject string
	rows           []row
}

func (p *Plan) sections() []section {
	access := section{title: "Access", subject: "Who"}
	for _, caller := range p.Access {
		for _, grant := range caller.Gains {
			access.rows = append(access.rows, row{caller.Who, "gains " + grant.String(), true})
		}
		for _, grant := range caller.Loses {
			access.rows = append(access.rows, row{caller.Who, "loses " + grant.String(), false})
		}
	}
	var all []section
	for _, s := range []section{
		components("Tool", p.Tools), components("Resource", p.Resources), components("Prompt", p.Prompts),
		access, changes("Rules", p.Rules), changes("Egress", p.Egress),
	} {
		if len(s.rows) > 0 {
			all = append(all, s)
		}
	}
	return all
}

func components(subject string, list []Tool) section {
	s := section{title: subject + "s", subject: subject}
	for _, c := range list {
		if c.Action != Changed {
			s.rows = append(s.rows, row{c.Name, fmt.Sprintf("%s (%s)", c.Action, c.Grade), c.Grade == versions.Major})
		}
		for _, change := range c.Changes {
			s.rows = append(s.rows, row{c.Name, fmt.Sprintf("%s (%s)", change.What, change.Grade), change.Grade == versions.Major})
		}
	}
	return s
}

func changes(title string, list []Change) section {
	s := section{title: title, subject: "Server"}
	for _, change := range list {
		s.rows = append(s.rows, row{cmp.Or(change.Server, "this file"), change.What, change.Opens})
	}
	return s
}

func (p *Plan) summary() string {
	tokens := fmt.Sprintf("The tool list takes about %d tokens (%+d).", p.Tokens.After, p.Tokens.After-p.Tokens.Before)
	if len(p.sections()) == 0 {
		return "No change to tools, access or egress. " + tokens
	}
	return tokens
}

// WriteText writes the plan for a terminal.
func (p *Plan) WriteText(out io.Writer, palette display.Palette) {
	const width = 300
	for _, s := range p.sections() {
		fmt.Fprintln(out, palette.Paint(display.Bold, s.title))
		for _, r := range s.rows {
			line := display.Line(r.subject+": "+r.what, width)
			if r.standsOut {
				fmt.Fprintln(out, palette.Paint(display.Yellow, "! "+line))
			} else {
				fmt.Fprintln(out, " ", line)
			}
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out, display.Text(strings.Join(append(p.Unknown, p.summary()), "\n")))
}

// WriteMarkdown writes the plan for a pull request.
func (p *Plan) WriteMarkdown(out io.Writer) {
	for _, s := range p.sections() {
		fmt.Fprintf(out, "### %s\n\n| %s | Change |\n|---|---|\n", s.title, s.subject)
		for _, r := range s.rows {
			what := display.Markdown(r.what)
			if r.standsOut {
				what = "**" + what + "**"
			}
			fmt.Fprintf(out, "| %s | %s |\n", display.Markdown(r.subject), what)
		}
		fmt.Fprintln(out)
	}
	for _, unknown := range p.Unknown {
		fmt.Fprintf(out, "%s\n\n", display.Markdown(unknown))
	}
	fmt.Fprintln(out, p.summary())
}
